//! Streams a file, or a log across its files, and follows it as it grows.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_rpc::methods::client::{StreamFile, StreamLogs};
use drover_rpc::{Error, StreamFrame, Wire};
use serde_json::json;
use tokio::time::Instant;

use super::files::failure;
use crate::alloc_dir::AllocDir;
use crate::process::{Stream, log_files};
use crate::runtime::blocking;

const MAX_FRAME: u64 = 64 << 10;
const POLL: Duration = Duration::from_millis(100);
/// An idle stream sends an empty frame this often, which lets the server see its reader leave.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub struct Tail {
    dir: AllocDir,
    path: String,
    file: File,
    position: u64,
    /// How much more the caller wants.
    remaining: u64,
    /// For a log, the prefix of its files and the number of the open one.
    log: Option<(String, u64)>,
}

#[derive(Debug, PartialEq, Eq)]
enum Piece {
    Data(Vec<u8>),
    Truncated,
    CaughtUp,
    Deleted,
}

impl Tail {
    pub fn of_file(dir: AllocDir, args: &StreamFile) -> Result<Self, Error> {
        let opened = open(&dir, &args.path).map_err(|error| match failure(&args.path, error) {
            // A stock client calls a missing file a bad request here, though not in a `stat`.
            missing if missing.kind == drover_rpc::ErrorKind::NotFound => Error::invalid(missing),
            other => other,
        });
        let (file, size) = opened?;
        let position = start(&args.origin, args.offset, size)?;
        let remaining = if args.limit > 0 { args.limit.unsigned_abs() } else { u64::MAX };
        Ok(Self { dir, path: args.path.clone(), file, position, remaining, log: None })
    }

    /// The offset counts through all the files that the log still has.
    pub fn of_log(dir: AllocDir, stream: Stream, args: &StreamLogs) -> Result<Self, Error> {
        let prefix = stream.prefix(&args.task);
        let numbers = numbers(&dir, &prefix).map_err(|error| failure(AllocDir::LOGS, error))?;
        let size = |number| Some((number, open(&dir, &log_path(&prefix, number)).ok()?.1));
        let sizes: Vec<_> = numbers.into_iter().filter_map(size).collect();
        let total = sizes.iter().fold(0_u64, |total, (_, size)| total.saturating_add(*size));
        let mut position = start(&args.origin, args.offset, total)?;
        let mut number = 0;
        for (index, &(candidate, size)) in sizes.iter().enumerate() {
            number = candidate;
            if position < size || index + 1 == sizes.len() {
                break;
            }
            position -= size;
        }
        let path = log_path(&prefix, number);
        let (file, _) = open(&dir, &path).map_err(|error| failure(&path, error))?;
        Ok(Self { dir, path, file, position, remaining: u64::MAX, log: Some((prefix, number)) })
    }

    pub async fn send(mut self, wire: &mut Wire, follow: bool, plain: bool) -> Result<(), Error> {
        let mut last_sent = Instant::now();
        while self.remaining > 0 {
            let piece;
            (piece, self) = blocking(move || (self.next(), self)).await;
            let piece = piece.map_err(|error| failure(&self.path, error))?;
            let is_over = piece == Piece::Deleted;
            let event =
                |what: &str| json!({"File": self.path, "FileEvent": what}).to_string().into();
            let payload = match piece {
                Piece::CaughtUp | Piece::Deleted if !follow => break,
                Piece::Data(data) if plain => Some(data),
                Piece::Data(data) => {
                    let data = BASE64_STANDARD.encode(data);
                    Some(
                        json!({"File": self.path, "Offset": self.position, "Data": data})
                            .to_string()
                            .into(),
                    )
                }
                Piece::Truncated => (!plain).then(|| event("file truncated")),
                Piece::Deleted => (!plain).then(|| event("file deleted")),
                Piece::CaughtUp => {
                    if tokio::time::timeout(POLL, wire.hung_up()).await.is_ok() {
                        break;
                    }
                    (!plain && last_sent.elapsed() >= KEEP_ALIVE).then(|| b"{}".to_vec())
                }
            };
            if let Some(payload) = payload {
                wire.write(&StreamFrame::encode(Ok(payload))).await?;
                last_sent = Instant::now();
            }
            if is_over {
                break;
            }
        }
        Ok(())
    }

    fn next(&mut self) -> io::Result<Piece> {
        loop {
            if let Some(data) = self.read()? {
                return Ok(Piece::Data(data));
            }
            let Some((number, path, file)) = self.later_file() else { break };
            // The writer may have added to this file just before it began the next.
            if let Some(data) = self.read()? {
                return Ok(Piece::Data(data));
            }
            self.log = self.log.take().map(|(prefix, _)| (prefix, number));
            (self.path, self.file, self.position) = (path, file, 0);
        }
        let metadata = self.file.metadata()?;
        // A log's file also goes when it is rotated away, and then there is a later one.
        if metadata.nlink() == 0 && self.later_file().is_none() {
            return Ok(Piece::Deleted);
        }
        if metadata.len() < self.position {
            self.position = 0;
            return Ok(Piece::Truncated);
        }
        Ok(Piece::CaughtUp)
    }

    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let unread = self.file.metadata()?.len().saturating_sub(self.position);
        let mut data = vec![0; unread.min(self.remaining).min(MAX_FRAME) as usize];
        let length = self.file.read_at(&mut data, self.position)?;
        data.truncate(length);
        self.position += length as u64;
        self.remaining -= length as u64;
        Ok((length > 0).then_some(data))
    }

    fn later_file(&self) -> Option<(u64, String, File)> {
        let (prefix, current) = self.log.as_ref()?;
        let mut later = numbers(&self.dir, prefix).ok()?.into_iter().filter(|n| n > current);
        later.find_map(|number| {
            let path = log_path(prefix, number);
            open(&self.dir, &path).ok().map(|(file, _)| (number, path, file))
        })
    }
}

fn numbers(dir: &AllocDir, prefix: &str) -> io::Result<Vec<u64>> {
    log_files(&dir.open(AllocDir::LOGS)?, prefix)
}

fn log_path(prefix: &str, number: u64) -> String {
    format!("{}/{prefix}{number}", AllocDir::LOGS)
}

fn open(dir: &AllocDir, path: &str) -> io::Result<(File, u64)> {
    let file = dir.open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok((file, metadata.len()))
    } else {
        Err(io::Error::other("not a regular file"))
    }
}

fn start(origin: &str, offset: i64, size: u64) -> Result<u64, Error> {
    let offset = offset.max(0).unsigned_abs().min(size);
    match origin {
        "" | "start" => Ok(offset),
        "end" => Ok(size - offset),
        _ => Err(Error::invalid("origin must be start or end")),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn drain(tail: &mut Tail) -> (String, Piece) {
        let mut text = String::new();
        loop {
            match tail.next().unwrap() {
                Piece::Data(data) => text += str::from_utf8(&data).unwrap(),
                other => return (text, other),
            }
        }
    }

    #[test]
    fn a_log_reads_as_one_across_its_files() {
        let root = tempfile::tempdir().unwrap();
        let dir = AllocDir::at(root.path().canonicalize().unwrap());
        let logs = dir.path().join(AllocDir::LOGS);
        fs::create_dir_all(&logs).unwrap();
        let write = |name: &str, text: &str| fs::write(logs.join(name), text).unwrap();
        write("t.stdout.9", "abc");
        write("t.stdout.10", "def");
        write("t.stderr.0", "other");
        let tail = |origin: &str, offset| {
            let args = StreamLogs {
                task: "t".into(),
                origin: origin.into(),
                offset,
                ..Default::default()
            };
            Tail::of_log(dir.clone(), Stream::Stdout, &args).unwrap()
        };
        for (origin, offset, expected) in [
            ("start", 0, "abcdef"),
            ("start", 3, "def"),
            ("start", 99, ""),
            ("end", 4, "cdef"),
            ("end", 99, "abcdef"),
        ] {
            assert_eq!(drain(&mut tail(origin, offset)).0, expected, "{origin} {offset}");
        }

        let mut following = tail("end", 0);
        write("t.stdout.10", "defg");
        write("t.stdout.12", "h");
        fs::remove_file(logs.join("t.stdout.10")).unwrap();
        assert_eq!(drain(&mut following), ("gh".into(), Piece::CaughtUp));
        write("t.stdout.12", "");
        assert_eq!(drain(&mut following).1, Piece::Truncated);
        fs::remove_dir_all(&logs).unwrap();
        assert_eq!(drain(&mut following).1, Piece::Deleted);
    }
}
