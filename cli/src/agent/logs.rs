//! The agent's log: one line an event, on the standard error.

use std::env;
use std::io::{self, Write};

use anyhow::Result;
use drover_jobspec::config::LogLevel;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::terminal::escape;

pub struct Logs {
    filter: reload::Handle<Targets, Registry>,
    /// Whether a program reads the log, and not a person at a terminal.
    pub collected: bool,
}

impl Logs {
    pub fn start(level: LogLevel, json: bool) -> Result<Self> {
        let journal = stderr_is_journal();
        let format = fmt::layer().with_writer(Stderr { journal });
        let format = match (json, journal) {
            (true, true) => format.json().flatten_event(true).without_time().boxed(),
            (true, false) => format.json().flatten_event(true).boxed(),
            (false, true) => format.without_time().with_level(false).with_target(false).boxed(),
            (false, false) => format.with_target(false).boxed(),
        };
        let (layer, filter) = reload::Layer::new(targets(level));
        tracing::subscriber::set_global_default(Registry::default().with(layer).with(format))?;
        Ok(Self { filter, collected: json || journal })
    }

    pub fn set_level(&self, level: LogLevel) -> Result<()> {
        Ok(self.filter.reload(targets(level))?)
    }
}

fn targets(level: LogLevel) -> Targets {
    use LevelFilter as Is;
    // openraft logs an error for each heartbeat that a dead peer misses.
    let (own, libraries, openraft) = match level {
        LogLevel::Trace => (Is::TRACE, Is::DEBUG, Is::DEBUG),
        LogLevel::Debug => (Is::DEBUG, Is::INFO, Is::INFO),
        LogLevel::Info => (Is::INFO, Is::ERROR, Is::OFF),
        LogLevel::Warn => (Is::WARN, Is::ERROR, Is::OFF),
        LogLevel::Error => (Is::ERROR, Is::ERROR, Is::OFF),
        LogLevel::Off => (Is::OFF, Is::OFF, Is::OFF),
    };
    Targets::new()
        .with_default(own)
        .with_targets([("actix", libraries), ("foca", libraries)])
        // These take every peer that hangs up, or sends nonsense, for an error.
        .with_targets([("openraft", openraft), ("yamux", openraft), ("actix_http", openraft)])
}

/// systemd names the journal's stream by device and inode, since a process may inherit the variable
/// and yet have its standard error sent elsewhere.
fn stderr_is_journal() -> bool {
    let stream = nix::sys::stat::fstat(io::stderr()).map(|s| format!("{}:{}", s.st_dev, s.st_ino));
    stream.is_ok_and(|stream| env::var("JOURNAL_STREAM") == Ok(stream))
}

struct Stderr {
    journal: bool,
}

impl MakeWriter<'_> for Stderr {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line { prefix: "" }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        let prefix = match *event.level() {
            _ if !self.journal => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        };
        Line { prefix }
    }
}

/// Takes a whole event in one write. Text from a job or a peer cannot start a line of its own.
struct Line {
    prefix: &'static str,
}

impl Line {
    fn render(&self, event: &[u8]) -> String {
        format!("{}{}\n", self.prefix, escape(String::from_utf8_lossy(event).trim(), &[]))
    }
}

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // An agent outlives the reader of its log.
        let _ = io::stderr().write_all(self.render(event).as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_quiet_until_debug() {
        for (level, target, event, shown) in [
            (LogLevel::Info, "drover_actors::fsm", Level::INFO, true),
            (LogLevel::Info, "drover_actors::fsm", Level::DEBUG, false),
            (LogLevel::Info, "openraft::replication", Level::ERROR, false),
            (LogLevel::Info, "actix_server::builder", Level::INFO, false),
            (LogLevel::Info, "actix_server::accept", Level::ERROR, true),
            (LogLevel::Debug, "openraft::replication", Level::WARN, true),
            (LogLevel::Off, "drover", Level::ERROR, false),
        ] {
            assert_eq!(targets(level).would_enable(target, &event), shown, "{level:?} {target}");
        }
    }

    #[test]
    fn an_event_is_one_line() {
        assert_eq!(Line { prefix: "<6>" }.render(b"job a\n<0>b\n"), "<6>job a\\n<0>b\n");
    }
}
