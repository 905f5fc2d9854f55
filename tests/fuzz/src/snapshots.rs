//! Drover's snapshots, and Nomad's. No mutation would get past a checksum, so an input is read twice:
//! as a file, and as the contents of a file that is sound.

use std::io::{Cursor, Read, Write};

use drover_config::AgentConfig;
use drover_import::Settings;
use drover_storage::{Position, Snapshot, SnapshotError, State, write_snapshot};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::seeds;

const PREAMBLE: &[u8] = b"drover snapshot\n\0\0\0\x01";

pub fn own(bytes: &[u8]) {
    _ = restore(bytes);
    let mut records = snap::write::FrameEncoder::new(PREAMBLE.to_vec());
    records.write_all(bytes).expect("the output is in memory");
    let mut file = records.into_inner().expect("the output is in memory");
    file.extend(Sha256::digest(&file));
    _ = restore(&file);
}

/// Every server of a cluster loads the rows, so one that panics there would end them all.
fn restore(file: &[u8]) -> Result<(), SnapshotError> {
    let (mut snapshot, mut state) =
        (Snapshot::open(Cursor::new(file))?, State::at(Position::default()));
    snapshot.next_rows(usize::MAX)?.into_iter().for_each(|row| state.load(row));
    Ok(())
}

/// The fixture, and a short file for each of its rows.
pub fn own_seeds() -> Vec<Vec<u8>> {
    let fixture = seeds::file("tests/fixtures/0.1.0/state.snap");
    let mut snapshot = Snapshot::open(Cursor::new(&fixture)).expect("a sound fixture");
    let rows = snapshot.next_rows(usize::MAX).expect("a sound fixture");
    let alone = rows.into_iter().map(|row| {
        let (mut state, mut file) = (State::at(Position::default()), Vec::new());
        state.load(row);
        write_snapshot(&state, &snapshot.header, &Default::default(), &mut file)
            .expect("the output is in memory");
        file
    });
    let contents = |file: Vec<u8>| {
        let frames = &file[PREAMBLE.len()..file.len() - Sha256::output_size()];
        whole(snap::read::FrameDecoder::new(frames))
    };
    alone.chain([fixture.clone()]).map(contents).chain([fixture.clone()]).collect()
}

pub fn nomads(bytes: &[u8]) {
    let settings = Settings { config: &AgentConfig::default(), keystore: None, keep_paused: false };
    for file in [bytes, &archive(bytes)] {
        _ = drover_import::import(file, &settings);
    }
}

fn archive(state: &[u8]) -> Vec<u8> {
    let parts = [("meta.json", &br#"{"Version": 1, "Index": 100}"#[..]), ("state.bin", state)];
    let sums = parts.map(|(name, part)| format!("{:x}  {name}\n", Sha256::digest(part))).concat();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (name, part) in parts.into_iter().chain([("SHA256SUMS", sums.as_bytes())]) {
        let mut header = tar::Header::new_ustar();
        header.set_size(part.len() as u64);
        archive.append_data(&mut header, name, part).expect("the output is in memory");
    }
    archive.into_inner().and_then(GzEncoder::finish).expect("the output is in memory")
}

/// Nomad 1.11.3 saved it, with a node, a service, a periodic job, a variable and ACLs.
pub fn nomads_seeds() -> Vec<Vec<u8>> {
    let file = seeds::file("tests/fuzz/testdata/nomad-1.11.3.snap");
    let mut archive = tar::Archive::new(GzDecoder::new(&file[..]));
    let mut parts = archive.entries().expect("an archive").flatten();
    let state = whole(parts.find(|part| *part.path_bytes() == *b"state.bin").expect("the state"));
    vec![state, file.clone()]
}

fn whole(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).expect("a sound seed");
    bytes
}
