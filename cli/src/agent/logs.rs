//! The agent's log: one line an event, on the standard error.

use std::env;
use std::fmt::Debug;
use std::io::{self, Write};
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;
use drover_config::LogLevel;
use drover_model::Timestamp;
use drover_rpc::monitor;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::OptionalWriter;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::terminal::escape;

pub struct Logs {
    level: Configured,
    /// Whether a program reads the log, and not a person at a terminal.
    pub collected: bool,
}

impl Logs {
    pub fn start(level: LogLevel, json: bool) -> Result<Self> {
        let level = Configured(Arc::new(RwLock::new(targets(level))));
        let journal = stderr_is_journal();
        let format = fmt::layer().with_writer(Stderr { journal, level: level.clone() });
        let format = match (json, journal) {
            (true, true) => format.json().flatten_event(true).without_time().boxed(),
            (true, false) => format.json().flatten_event(true).boxed(),
            (false, true) => format.without_time().with_level(false).with_target(false).boxed(),
            (false, false) => format.with_target(false).boxed(),
        };
        let gate = LogFilter(level.clone());
        tracing::subscriber::set_global_default(Registry::default().with(gate).with(format))?;
        Ok(Self { level, collected: json || journal })
    }

    pub fn set_level(&self, level: LogLevel) {
        *self.level.0.write().unwrap_or_else(PoisonError::into_inner) = targets(level);
        tracing::callsite::rebuild_interest_cache();
    }
}

/// What the configuration says to log.
#[derive(Clone)]
struct Configured(Arc<RwLock<Targets>>);

impl Configured {
    fn read<T>(&self, look: impl FnOnce(&Targets) -> T) -> T {
        look(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn includes(&self, event: &Metadata<'_>) -> bool {
        self.read(|targets| targets.would_enable(event.target(), event.level()))
    }
}

/// Lets through what is configured or what `monitor` asks for, and feeds the latter.
struct LogFilter(Configured);

impl LogFilter {
    /// A monitor turns up no library, which would log the sending of its own lines.
    fn is_enabled(&self, event: &Metadata<'_>) -> bool {
        self.0.includes(event)
            || (event.target().starts_with("drover") && *event.level() <= monitor::max_level())
    }
}

impl Layer<Registry> for LogFilter {
    fn register_callsite(&self, event: &'static Metadata<'static>) -> Interest {
        if self.is_enabled(event) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, event: &Metadata<'_>, _: Context<'_, Registry>) -> bool {
        self.is_enabled(event)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.read(Layer::<Registry>::max_level_hint).max(Some(monitor::max_level()))
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, Registry>) {
        let about = event.metadata();
        if *about.level() > monitor::max_level() {
            return;
        }
        let (mut message, mut fields) = (String::new(), Vec::new());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let text = escape(&format!("{value:?}"), &[]);
            match field.name() {
                "message" => message = text,
                name => fields.push((name, text.trim_matches('"').to_owned())),
            }
        });
        monitor::publish(monitor::Line {
            time: Timestamp::now(),
            level: *about.level(),
            module: about.target(),
            location: about.file().zip(about.line()),
            message,
            fields,
        });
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
    level: Configured,
}

impl MakeWriter<'_> for Stderr {
    type Writer = OptionalWriter<Line>;

    fn make_writer(&self) -> Self::Writer {
        OptionalWriter::some(Line { prefix: "" })
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Self::Writer {
        let prefix = match *event.level() {
            _ if !self.journal => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        };
        self.level.includes(event).then_some(Line { prefix }).into()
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
