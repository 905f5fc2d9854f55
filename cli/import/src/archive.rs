//! The file: a gzipped tar of `meta.json`, `state.bin` and their `SHA256SUMS`.
//!
//! The state is a header and then records, each a byte for its kind and one MessagePack value.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::digest::{self, SHA256};
use drover_model::Index;
use drover_rpc::{Body, Limits};
use flate2::bufread::GzDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

const META: &str = "meta.json";
const STATE: &str = "state.bin";
const SUMS: &str = "SHA256SUMS";

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const FORMAT_VERSION: u32 = 1;
/// The size limit of `meta.json` and `SHA256SUMS`.
const MAX_TEXT_BYTES: u64 = 1 << 20;
/// The highest index accepted. Later indexes must still fit in a JavaScript number.
const MAX_INDEX: Index = 1 << 52;

const FOREIGN: &str = "it is not a file from `nomad operator snapshot save`";
const TOO_NEW: &str =
    "it is from a Nomad that is newer than 1.11, whose format this build cannot read";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Meta {
    version: u32,
    index: Index,
}

#[derive(Default)]
struct Parts {
    meta: Vec<u8>,
    sums: Vec<u8>,
    /// Each part's digest as it was read, in hex.
    digests: BTreeMap<String, String>,
    /// The checksums come last, so read on to learn whether damage caused this error.
    state_failure: Option<anyhow::Error>,
}

/// Gives each record to `take`, and returns the snapshot's index if the whole file is sound.
pub fn read(file: impl Read, take: impl FnMut(u8, &Body) -> Result<()>) -> Result<Index> {
    let mut file = BufReader::new(file);
    ensure!(file.fill_buf()?.starts_with(&GZIP_MAGIC), FOREIGN);
    let parts = unpack(file, take).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("it is cut off; copy it or save it again"),
        _ => anyhow!("it is damaged: {error}"),
    })?;
    ensure!(parts.digests.keys().eq([SUMS, META, STATE]), FOREIGN);
    let sums = String::from_utf8_lossy(&parts.sums);
    for name in [META, STATE] {
        let line = format!("{}  {name}", parts.digests[name]);
        ensure!(sums.lines().any(|sum| sum == line), "it is damaged: {name} fails its checksum");
    }
    let meta: Meta = serde_json::from_slice(&parts.meta).context(FOREIGN)?;
    ensure!(meta.version <= FORMAT_VERSION, TOO_NEW);
    ensure!(meta.index <= MAX_INDEX, "its index, {}, is too high to go on from", meta.index);
    parts.state_failure.map_or(Ok(meta.index), Err)
}

fn unpack(file: impl BufRead, mut take: impl FnMut(u8, &Body) -> Result<()>) -> io::Result<Parts> {
    let mut archive = tar::Archive::new(GzDecoder::new(file));
    let mut parts = Parts::default();
    for entry in archive.entries()? {
        let entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let mut part = BufReader::new(HashingReader(entry, digest::Context::new(&SHA256)));
        match name.as_str() {
            META => _ = part.by_ref().take(MAX_TEXT_BYTES).read_to_end(&mut parts.meta)?,
            SUMS => _ = part.by_ref().take(MAX_TEXT_BYTES).read_to_end(&mut parts.sums)?,
            STATE => parts.state_failure = read_state(&mut part, &mut take).err(),
            _ => return Ok(Parts::default()),
        }
        io::copy(&mut part, &mut io::sink())?;
        let digest = part.into_inner().1.finish();
        let hex = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        if parts.digests.insert(name, hex).is_some() {
            return Ok(Parts::default());
        }
    }
    // gzip's own checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(parts)
}

fn read_state(
    state: &mut impl BufRead,
    take: &mut impl FnMut(u8, &Body) -> Result<()>,
) -> Result<()> {
    let header = Body::read(state, Limits::HEADER).context(FOREIGN)?;
    match header.decode_exact::<BTreeMap<String, IgnoredAny>>() {
        Ok(fields) if fields.is_empty() => {}
        Ok(_) => bail!(TOO_NEW),
        Err(_) => bail!(FOREIGN),
    }
    while let Some(&kind) = state.fill_buf()?.first() {
        state.consume(1);
        take(kind, &Body::read(state, Limits::FROM_SERVER).context("a record is damaged")?)?;
    }
    Ok(())
}

struct HashingReader<R>(R, digest::Context);

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.update(&buffer[..count]);
        Ok(count)
    }
}
