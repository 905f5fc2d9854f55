//! A state as one file, for backups.
//!
//! | Part | Holds |
//! |---|---|
//! | 16 bytes | `drover snapshot` and a line break |
//! | 4 bytes | The format version, which is the state's, big-endian |
//! | Snappy frames | Records, each after its length in 4 bytes: the header, the rows, an empty one |
//! | 32 bytes | The SHA-256 of all that is before them |
//!
//! With a key file, the rows that may hold secrets are encrypted as they are in the database.
//! The rows of the history come after those of the state.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Take, Write};

use drover_model::{ClusterId, Index, Region, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snap::read::FrameDecoder;
use snap::write::FrameEncoder;

use super::{DiskError, History, encode};
use crate::key_file::is_encrypted;
use crate::{EntryVersion, KeyFile, MissingKey, Row, State};

const MAGIC: &[u8] = b"drover snapshot\n";
/// Nomad's snapshots are compressed with gzip.
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const PREAMBLE_BYTES: u64 = MAGIC.len() as u64 + 4;
const CHECKSUM_BYTES: usize = 32;
/// Twice the largest request, and so more than any row.
const MAX_RECORD_BYTES: u32 = 64 << 20;
/// No cluster gets this far, and indexes have to go on from it.
const MAX_INDEX: Index = 1 << 62;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("this is not a Drover snapshot")]
    Foreign,
    #[error(
        "this is a gzip file, as Nomad's snapshots are, and not a Drover snapshot; \
         to move from Nomad, use `drover operator import`"
    )]
    OfNomad,
    #[error(
        "the snapshot has format version {0}, and this build reads up to {latest}: \
         run a newer Drover",
        latest = EntryVersion::LATEST
    )]
    TooNew(u32),
    #[error("the snapshot is damaged or cut off: {0}")]
    Damaged(String),
    #[error(
        "cannot read the snapshot: {0}; give every server the key_file of the cluster that saved \
         it, in `keyring \"aead\"`"
    )]
    Encrypted(MissingKey),
    #[error("cannot read the snapshot: {0}")]
    Io(#[from] io::Error),
}

fn damaged(cause: impl ToString) -> SnapshotError {
    SnapshotError::Damaged(cause.to_string())
}

/// Where a snapshot comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotHeader {
    pub index: Index,
    pub taken_at: Timestamp,
    pub region: Region,
    pub cluster: ClusterId,
    pub server: String,
    pub build: String,
    /// It has no secrets, and so cannot be restored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// How many rows of each kind are encrypted. [`write_snapshot`] fills it in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub encrypted: BTreeMap<String, u64>,
}

/// The length and hash of a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotChecksum {
    pub length: u64,
    pub sha256: [u8; CHECKSUM_BYTES],
}

impl History<'_> {
    /// Writes it with its state. The same header always gives the same bytes.
    pub fn write_snapshot(
        &self,
        header: &SnapshotHeader,
        keys: &KeyFile,
        out: impl Write,
    ) -> io::Result<SnapshotChecksum> {
        write_rows(self.state, Some(self), header, keys, out)
    }
}

/// The same for a state that has no disk.
pub fn write_snapshot(
    state: &State,
    header: &SnapshotHeader,
    keys: &KeyFile,
    out: impl Write,
) -> io::Result<SnapshotChecksum> {
    write_rows(state, None, header, keys, out)
}

fn write_rows(
    state: &State,
    history: Option<&History>,
    header: &SnapshotHeader,
    keys: &KeyFile,
    out: impl Write,
) -> io::Result<SnapshotChecksum> {
    // Until version 2 is in force, a build that cannot decrypt must be able to restore it.
    let encrypts = !keys.is_empty() && !header.redacted && !state.version().is_first();
    let rows = || state.rows().map(Ok).chain(history.into_iter().flat_map(History::rows));
    let mut encrypted = BTreeMap::new();
    for row in rows().take_while(|_| encrypts) {
        if let Some(row) = Some(row?).filter(Row::may_hold_secrets) {
            *encrypted.entry(row.kind().to_owned()).or_default() += 1;
        }
    }
    let header = SnapshotHeader { encrypted, ..header.clone() };

    let mut out = HashingWriter::new(BufWriter::with_capacity(BUFFER_BYTES, out));
    out.write_all(MAGIC)?;
    out.write_all(&u32::from(state.version()).to_be_bytes())?;

    let mut records = FrameEncoder::new(&mut out);
    write_record(&mut records, &encode(&header)?)?;
    for row in rows() {
        let Some(row) = (if header.redacted { row?.redacted() } else { Some(row?) }) else {
            continue;
        };
        write_record(&mut records, &keys.encode(&row, encrypts && row.may_hold_secrets())?)?;
    }
    write_record(&mut records, &[])?;
    records.flush()?;
    drop(records);

    out.write_all(&out.so_far().sha256)?;
    out.flush()?;
    Ok(out.so_far())
}

fn write_record(out: &mut impl Write, record: &[u8]) -> io::Result<()> {
    let length = u32::try_from(record.len()).ok().filter(|length| *length <= MAX_RECORD_BYTES);
    let length = length.ok_or_else(|| io::Error::other("a row is too large for a snapshot"))?;
    out.write_all(&length.to_be_bytes())?;
    out.write_all(record)
}

/// A snapshot whose checksum is right, ready to give its rows.
pub struct Snapshot<R: Read> {
    pub version: EntryVersion,
    pub header: SnapshotHeader,
    pub checksum: SnapshotChecksum,
    records: FrameDecoder<Take<R>>,
    has_ended: bool,
    /// With `None`, encrypted rows are skipped.
    keys: Option<KeyFile>,
}

impl<R: Read + Seek> Snapshot<R> {
    /// Reads the file through once, so that nothing is decoded from a damaged one.
    pub fn open(mut file: R) -> Result<Self, SnapshotError> {
        let length = file.seek(SeekFrom::End(0))?;
        file.rewind()?;
        let version = read_version(&mut file)?;
        let body = length.checked_sub(PREAMBLE_BYTES + CHECKSUM_BYTES as u64);
        let body = body.ok_or_else(|| damaged("it has no checksum"))?;

        file.rewind()?;
        let mut sum = HashingWriter::new(io::sink());
        io::copy(&mut file.by_ref().take(PREAMBLE_BYTES + body), &mut sum)?;
        let mut checksum = [0; CHECKSUM_BYTES];
        file.read_exact(&mut checksum)?;
        if checksum != sum.so_far().sha256 {
            return Err(damaged("its checksum does not match"));
        }
        sum.write_all(&checksum)?;

        file.seek(SeekFrom::Start(PREAMBLE_BYTES))?;
        let mut records = FrameDecoder::new(file.take(body));
        let header: SnapshotHeader =
            decode_record(&KeyFile::default(), &read_record(&mut records)?)?;
        if header.index > MAX_INDEX {
            return Err(damaged("its index is out of range"));
        }
        Ok(Self { version, header, checksum: sum.so_far(), records, has_ended: false, keys: None })
    }

    /// Gives the encrypted rows too, which are otherwise skipped.
    pub fn with_key_file(self, keys: KeyFile) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// The next rows, which took about `bytes` in the file before compression. None is the end.
    pub fn next_rows(&mut self, bytes: usize) -> Result<Vec<Row>, SnapshotError> {
        let (mut rows, mut taken, keys) = (Vec::new(), 0, self.keys.clone().unwrap_or_default());
        while taken < bytes && !self.has_ended {
            let record = read_record(&mut self.records)?;
            self.has_ended = record.is_empty();
            if !self.has_ended && (self.keys.is_some() || !is_encrypted(&record)) {
                taken += record.len();
                rows.push(decode_record(&keys, &record)?);
            }
        }
        Ok(rows)
    }
}

fn read_version(file: &mut impl Read) -> Result<EntryVersion, SnapshotError> {
    let mut preamble = Vec::new();
    file.take(PREAMBLE_BYTES).read_to_end(&mut preamble)?;
    match preamble.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).map(u32::from_be_bytes)
    {
        Some(0) => Err(damaged("it has no version")),
        Some(version) => version.try_into().map_err(|_| SnapshotError::TooNew(version)),
        None if preamble.is_empty() => Err(damaged("it is empty")),
        None if preamble.iter().zip(MAGIC).all(|(a, b)| a == b) => Err(damaged("it ends early")),
        None if preamble.starts_with(GZIP_MAGIC) => Err(SnapshotError::OfNomad),
        None => Err(SnapshotError::Foreign),
    }
}

fn read_record(records: &mut impl Read) -> Result<Vec<u8>, SnapshotError> {
    let mut length = [0; 4];
    records.read_exact(&mut length).map_err(damaged)?;
    let length = u32::from_be_bytes(length);
    if length > MAX_RECORD_BYTES {
        return Err(damaged(format_args!("it has a record of {length} bytes")));
    }
    let mut record = vec![0; length as usize];
    records.read_exact(&mut record).map_err(damaged)?;
    Ok(record)
}

fn decode_record<T: DeserializeOwned>(keys: &KeyFile, record: &[u8]) -> Result<T, SnapshotError> {
    keys.decode(record).map_err(|error| match error {
        DiskError::Encrypted(cause) => SnapshotError::Encrypted(cause),
        DiskError::Unreadable(cause) => damaged(cause),
        other => damaged(other),
    })
}

/// Hashes and counts what it passes on.
struct HashingWriter<W> {
    out: W,
    hasher: Sha256,
    length: u64,
}

impl<W> HashingWriter<W> {
    fn new(out: W) -> Self {
        Self { out, hasher: Sha256::new(), length: 0 }
    }

    fn so_far(&self) -> SnapshotChecksum {
        SnapshotChecksum { length: self.length, sha256: self.hasher.clone().finalize().into() }
    }
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::Position;
    use crate::disk::golden::rows;

    fn sample(header: &SnapshotHeader) -> (State, Vec<u8>) {
        let mut state = State::at(Position::default());
        rows(EntryVersion::LATEST).into_iter().for_each(|row| state.load(row));
        let mut file = Vec::new();
        let written = write_snapshot(&state, header, &KeyFile::default(), &mut file).unwrap();
        assert_eq!(written.sha256[..], Sha256::digest(&file)[..]);
        assert_eq!(written.length, file.len() as u64);
        (state, file)
    }

    fn refusal(file: &[u8]) -> String {
        Snapshot::open(Cursor::new(file)).err().expect("a refusal").to_string()
    }

    #[test]
    fn every_kind_of_row_comes_back_in_batches() {
        let header = SnapshotHeader { index: 7, region: "west".into(), ..Default::default() };
        let (state, file) = sample(&header);
        let mut snapshot = Snapshot::open(Cursor::new(&file)).unwrap();
        assert_eq!(snapshot.header, header);
        assert_eq!(
            snapshot.checksum,
            write_snapshot(&state, &header, &KeyFile::default(), io::sink()).unwrap()
        );
        for row in state.rows() {
            assert_eq!(snapshot.next_rows(1).unwrap(), [row]);
        }
        assert_eq!([(); 2].map(|()| snapshot.next_rows(1).unwrap()), [[], []]);
    }

    #[test]
    fn with_a_key_file_it_opens_whole_only_with_that_file() {
        let (mut state, _) = sample(&SnapshotHeader::default());
        state.position.version = EntryVersion::V2;
        let (keys, mut file) = (KeyFile::from_iter([[1; 32]]), Vec::new());
        let sum = write_snapshot(&state, &SnapshotHeader::default(), &keys, &mut file).unwrap();
        let again = write_snapshot(&state, &SnapshotHeader::default(), &keys, io::sink());
        assert_eq!(again.unwrap(), sum);

        let open = || Snapshot::open(Cursor::new(&file)).unwrap();
        let all = open().with_key_file(keys).next_rows(usize::MAX).unwrap();
        assert_eq!(all, Vec::from_iter(state.rows()));
        let plain = open().next_rows(usize::MAX).unwrap();
        let secretless = all.iter().filter(|row| !row.may_hold_secrets());
        assert_eq!(plain, Vec::from_iter(secretless.cloned()));
        assert!(plain.iter().any(|row| matches!(row, Row::Alloc(_))));
        assert!(!plain.iter().any(|row| matches!(row, Row::JobVersion(_) | Row::Acl(_))));
        assert_eq!(open().header.encrypted.values().sum::<u64>(), (all.len() - plain.len()) as u64);
        let other = open().with_key_file(KeyFile::from_iter([[2; 32]])).next_rows(1);
        assert!(matches!(other, Err(SnapshotError::Encrypted(MissingKey::OtherFile))));
    }

    #[test]
    fn any_cut_change_or_addition_is_refused() {
        let (_, file) = sample(&SnapshotHeader::default());
        for at in (0..64).chain((64..file.len()).rev().step_by(31)) {
            assert!(refusal(&file[..at]).contains("damaged or cut off"), "cut at {at}");
            let mut changed = file.clone();
            changed[at] ^= 1;
            refusal(&changed);
        }
        assert!(refusal(&[&file[..], b"\n"].concat()).contains("checksum"));
        let (_, file) = sample(&SnapshotHeader { index: Index::MAX, ..Default::default() });
        assert!(refusal(&file).contains("out of range"));
    }
}
