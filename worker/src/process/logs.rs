//! A task's output, in numbered files: `alloc/logs/TASK.stdout.N`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use drover_model::LogConfig;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::alloc_dir::AllocDir;
use crate::files::{entry_names, open_entry_with};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// What the names of its files start with.
    pub fn prefix(self, task: &str) -> String {
        format!("{task}.{}.", if self == Self::Stdout { "stdout" } else { "stderr" })
    }
}

/// The numbers of the files in `dir` that have this prefix, oldest first.
pub fn log_files(dir: &File, prefix: &str) -> io::Result<Vec<u64>> {
    let number = |name: std::ffi::OsString| name.to_str()?.strip_prefix(prefix)?.parse().ok();
    let mut numbers: Vec<u64> = entry_names(dir)?.filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

pub struct LogWriter {
    /// Tasks can write here, so it is held open and no link in it is followed.
    dir: File,
    prefix: String,
    max_files: u64,
    max_bytes: u64,
    number: u64,
    file: File,
    size: u64,
}

impl LogWriter {
    /// Continues in the newest file.
    pub fn open(
        alloc_dir: &Path,
        task: &str,
        stream: Stream,
        config: LogConfig,
    ) -> io::Result<Self> {
        let dir = AllocDir::at(alloc_dir.to_owned()).open(AllocDir::LOGS)?;
        let prefix = stream.prefix(task);
        let number = log_files(&dir, &prefix)?.pop().unwrap_or(0);
        let (file, size) = append_to(&dir, &format!("{prefix}{number}"))?;
        let max_files = config.max_files.max(1).into();
        let max_bytes = u64::from(config.max_file_size_mb.max(1)) << 20;
        Ok(Self { dir, prefix, max_files, max_bytes, number, file, size })
    }

    pub fn write(&mut self, mut output: &[u8]) -> io::Result<()> {
        loop {
            let room = self.max_bytes.saturating_sub(self.size).try_into().unwrap_or(usize::MAX);
            if output.len() <= room {
                return self.append(output);
            }
            // A file ends with a whole line where it can.
            let line_end = output[..room].iter().rposition(|byte| *byte == b'\n');
            let (fitting, rest) = output.split_at(line_end.map_or(room, |at| at + 1));
            self.append(fitting)?;
            self.rotate()?;
            output = rest;
        }
    }

    fn append(&mut self, output: &[u8]) -> io::Result<()> {
        self.file.write_all(output)?;
        self.size += output.len() as u64;
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        let next = self.number.checked_add(1).ok_or(io::ErrorKind::StorageFull)?;
        (self.file, self.size) = append_to(&self.dir, &format!("{}{next}", self.prefix))?;
        // Count the file only once it exists, or repeated failures would push out real logs.
        self.number = next;
        for old in log_files(&self.dir, &self.prefix)? {
            if self.number.saturating_sub(old) >= self.max_files {
                let name = format!("{}{old}", self.prefix);
                // Failing to delete an old file is no reason to lose output.
                let _ = unlinkat(&self.dir, name.as_str(), UnlinkatFlags::NoRemoveDir);
            }
        }
        Ok(())
    }
}

fn append_to(dir: &File, name: &str) -> io::Result<(File, u64)> {
    let access = OFlag::O_WRONLY | OFlag::O_APPEND;
    let create = access | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file = match openat(dir, name, create, Mode::from_bits_truncate(0o644)) {
        Err(Errno::EEXIST) => open_entry_with(dir, name.as_ref(), access)?,
        created => File::from(created?),
    };
    let size = file.metadata()?.len();
    Ok((file, size))
}
