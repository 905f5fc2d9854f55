//! `drover alloc logs` and `fs`

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_rpc::methods::client::FileInfo;
use serde::Deserialize;
use ureq::http::Method;

use super::choose::{AllocSelector, ChosenAlloc, Task};
use crate::api::{Api, Request};
use crate::commands::job;
use crate::table::{Table, date_if_set, short, size};
use crate::terminal::{self, OutputStream};

const TAIL_LINES: usize = 10;
/// How much of a file's end is searched for the starts of lines: at first, and at most.
const FIRST_WINDOW: usize = 16 << 10;
const MAX_WINDOW: usize = 64 << 20;

#[derive(clap::Args, Clone, Copy)]
struct TailFlags {
    /// Go on printing as more is written
    #[arg(short, long)]
    follow: bool,
    /// Start near the end: ten lines before it, unless -n or -c says otherwise
    #[arg(long)]
    tail: bool,
    /// Start this many lines before the end
    #[arg(short = 'n')]
    lines: Option<usize>,
    /// Start this many bytes before the end
    #[arg(short = 'c', conflicts_with = "lines")]
    bytes: Option<usize>,
}

impl TailFlags {
    fn is_whole(self) -> bool {
        !self.tail && self.lines.is_none() && self.bytes.is_none()
    }

    fn print(self, file: Request, outlet: OutputStream) -> Result<()> {
        let (origin, offset) = match self.bytes {
            _ if self.is_whole() => ("start", 0),
            Some(bytes) => ("end", bytes),
            None => ("end", measure(&file, self.lines.unwrap_or(TAIL_LINES))?),
        };
        let part = file.with("origin", origin).with("offset", offset).with("follow", self.follow);
        print_frames(part, outlet)
    }
}

/// How many bytes the last lines of a file take.
fn measure(file: &Request, lines: usize) -> Result<usize> {
    let mut window = FIRST_WINDOW;
    loop {
        let request = file.clone().with("origin", "end").with("offset", window);
        let end =
            frames(request.with("follow", false), None)?.collect::<Result<Vec<_>>>()?.concat();
        match last_lines(&end, lines) {
            Some(bytes) => return Ok(bytes),
            None if end.len() < window || window >= MAX_WINDOW => return Ok(end.len()),
            None => window *= 8,
        }
    }
}

/// `None` if the first of them may start before `text` does.
pub(super) fn last_lines(text: &[u8], lines: usize) -> Option<usize> {
    let Some(skipped) = lines.checked_sub(1) else { return Some(0) };
    let body = text.strip_suffix(b"\n").unwrap_or(text);
    let mut breaks = body.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n');
    breaks.nth(skipped).map(|(position, _)| text.len() - position - 1)
}

/// A piece of a file. One without data keeps the stream alive.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Frame {
    /// In base64.
    data: String,
}

pub fn frames(
    request: Request,
    idle_timeout: Option<Duration>,
) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<>> {
    let frames = request.stream(idle_timeout)?;
    Ok(frames.map(|frame| Ok(BASE64_STANDARD.decode(frame?.decode::<Frame>()?.data)?)))
}

pub fn print_frames(request: Request, mut outlet: OutputStream) -> Result<()> {
    frames(request, None)?.try_for_each(|data| outlet.write(&data?))
}

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    choice: AllocSelector,
    #[command(flatten)]
    task: Task,
    /// Print the standard output. That is the default, but -f alone follows both
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Print the standard error
    #[arg(long)]
    stderr: bool,
    #[command(flatten)]
    extent: TailFlags,
}

#[derive(Clone)]
struct Log {
    api: Api,
    alloc: String,
    task: String,
    extent: TailFlags,
}

impl Log {
    fn print(&self, kind: &str, outlet: OutputStream) -> Result<()> {
        let log = self.api.at(&["client", "fs", "logs", &self.alloc]);
        self.extent.print(log.with("task", &self.task).with("type", kind), outlet)
    }

    /// Each goes to the stream of its own name. The first error ends both.
    fn print_both(self) -> Result<()> {
        let (report, outcomes) = mpsc::channel();
        let outlets: [fn() -> OutputStream; 2] = [OutputStream::stdout, OutputStream::stderr];
        for (kind, outlet) in ["stdout", "stderr"].into_iter().zip(outlets) {
            let (log, report) = (self.clone(), report.clone());
            thread::spawn(move || report.send(log.print(kind, outlet())));
        }
        drop(report);
        outcomes.into_iter().collect()
    }
}

impl Logs {
    pub fn run(self, api: &Api) -> Result<()> {
        let chosen = match self.choice.find(api) {
            Ok(chosen) => chosen,
            // The first error is the one that says what to do.
            Err(error) => return self.print_recorded(api).unwrap_or(Err(error)),
        };
        let task = chosen.task(self.task.name())?.to_owned();
        let log = Log { api: api.clone(), alloc: chosen.id, task, extent: self.extent };
        match self {
            Self { stderr: true, .. } => log.print("stderr", OutputStream::stdout()),
            Self { stdout: false, extent: TailFlags { follow: true, .. }, .. } => log.print_both(),
            _ => log.print("stdout", OutputStream::stdout()),
        }
        .with_context(|| format!("cannot read the logs on node {:?}", chosen.view.alloc.node_name))
    }

    /// Prints what the history has in place of a collected job's standard error, if it has any.
    fn print_recorded(&self, api: &Api) -> Option<Result<()>> {
        let (job, group) = self.choice.job().filter(|_| self.stderr && !self.extent.follow)?;
        let (alloc, text) = job::last_stderr(api, job, group, self.task.name()).ok()??;
        terminal::warn(format_args!(
            "Allocation {} is collected. This is the end of its standard error, from the history.",
            short(alloc)
        ));
        let lines = self.extent.lines.or(self.extent.tail.then_some(TAIL_LINES));
        let text = text.as_bytes();
        let wanted = self.extent.bytes.or_else(|| last_lines(text, lines?)).unwrap_or(text.len());
        Some(terminal::data(&text[text.len().saturating_sub(wanted)..]))
    }
}

#[derive(clap::Args)]
pub struct Fs {
    #[command(flatten)]
    choice: AllocSelector,
    /// A file or a directory, from the top of the allocation's own
    #[arg(default_value = "/")]
    path: String,
    /// Describe it, and do not print what it holds
    #[arg(long)]
    stat: bool,
    /// Print sizes in bytes
    #[arg(short = 'H')]
    exact_sizes: bool,
    #[command(flatten)]
    extent: TailFlags,
}

impl Fs {
    pub fn run(self, api: &Api) -> Result<()> {
        let ChosenAlloc { id, .. } = self.choice.find(api)?;
        let at = |verb| api.at(&["client", "fs", verb, &id]).with("path", &self.path);
        let info: FileInfo = at("stat").get().with_context(|| {
            format!("cannot use {:?}; without a path, this lists the top directory", self.path)
        })?;
        if self.stat {
            self.print_list(vec![info])
        } else if info.is_dir {
            self.print_list(at("ls").get()?)
        } else if self.extent.is_whole() && !self.extent.follow {
            OutputStream::stdout().copy(at("cat").open(Method::GET, ())?)
        } else {
            self.extent.print(at("stream"), OutputStream::stdout())
        }
    }

    fn print_list(&self, files: Vec<FileInfo>) -> Result<()> {
        let mut table = Table::new(["Mode", "Size", "Modified Time", "Name"]);
        for file in files {
            let size = if self.exact_sizes { file.size.to_string() } else { size(file.size) };
            let name = file.name + if file.is_dir { "/" } else { "" };
            table.row([&file.file_mode, &size, &date_if_set(file.mod_time), &name]);
        }
        table.print()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_starts_where_a_line_does() {
        for (text, lines, expected) in [
            ("a\nbb\nccc\n", 1, Some(4)),
            ("a\nbb\nccc", 2, Some(6)),
            ("a\n\n\n", 2, Some(2)),
            ("a\nbb\n", 0, Some(0)),
            ("a\nbb\n", 2, None),
            ("", 1, None),
        ] {
            assert_eq!(last_lines(text.as_bytes(), lines), expected, "{text:?} {lines}");
        }
    }
}
