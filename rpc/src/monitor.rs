//! The process's log as a streaming call, which a server and a worker both answer.
//!
//! The feed is global, as the log is.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use drover_model::{Payload, Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self, Receiver, Sender};
use tokio::time::timeout;
use tracing::Level;
use tracing::level_filters::LevelFilter;

use crate::methods::client::Monitor;
use crate::{Error, StreamFrame, Wire};

const MAX_READERS: usize = 32;
/// A reader that is further behind misses lines, and is told how many.
const MAX_BACKLOG: usize = 1024;
/// An idle stream carries an empty frame this often.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const EMPTY_FRAME: &[u8] = b"{}";

static FEED: LazyLock<Sender<Arc<Line>>> = LazyLock::new(|| broadcast::channel(MAX_BACKLOG).0);
/// What each reader wants.
static LEVELS: Mutex<Vec<LevelFilter>> = Mutex::new(Vec::new());

/// One event. Its texts have no control characters.
#[derive(Debug)]
pub struct Line {
    pub time: Timestamp,
    pub level: Level,
    pub module: &'static str,
    /// The file and the line.
    pub location: Option<(&'static str, u32)>,
    pub message: String,
    pub fields: Vec<(&'static str, String)>,
}

/// The most verbose level that any reader wants. `tracing` is told to ask again whenever it changes.
pub fn max_level() -> LevelFilter {
    LEVELS.lock().iter().copied().max().unwrap_or(LevelFilter::OFF)
}

pub fn publish(line: Line) {
    // The last reader may just have gone.
    let _ = FEED.send(Arc::new(line));
}

pub struct Reader {
    asked: Monitor,
    level: LevelFilter,
    lines: Receiver<Arc<Line>>,
}

impl Reader {
    /// It gets the lines from now on.
    pub fn new(asked: Monitor) -> Result<Self, Error> {
        let name = if asked.log_level.is_empty() { "info" } else { &asked.log_level };
        let level =
            name.parse().map_err(|_| Error::invalid(format!("Unknown log level: {name}")))?;
        let lines = FEED.subscribe();
        change_levels(|levels| (levels.len() < MAX_READERS).then(|| levels.push(level)))
            .ok_or_else(|| Error::unavailable(format_args!("the log has {MAX_READERS} readers")))?;
        Ok(Self { asked, level, lines })
    }

    /// Sends lines until the caller hangs up.
    pub async fn send(mut self, wire: &mut Wire) -> Result<(), Error> {
        let mut text = None;
        loop {
            let payload = match (text, self.asked.plain_text) {
                (text, true) => text.map(String::into_bytes),
                (None, false) => Some(EMPTY_FRAME.to_vec()),
                (Some(text), false) => {
                    let frame = json!({"Data": Payload(text.into()), "FileEvent": "log"});
                    Some(frame.to_string().into())
                }
            };
            if let Some(payload) = payload {
                wire.write(&StreamFrame::encode(Ok(payload))).await?;
            }
            text = tokio::select! {
                text = timeout(KEEP_ALIVE, self.next()) => text.ok(),
                () = wire.hung_up() => return Ok(()),
            };
        }
    }

    async fn next(&mut self) -> String {
        loop {
            match self.lines.recv().await {
                Ok(line) if line.level <= self.level => return self.format(&line),
                Err(RecvError::Lagged(count)) => return self.format(&Line::missed(count)),
                Ok(_) => {}
                Err(RecvError::Closed) => unreachable!("the feed is static"),
            }
        }
    }

    fn format(&self, line: &Line) -> String {
        let Line { time, level, module, location, message, fields } = line;
        let location = location.filter(|_| self.asked.log_include_location);
        let location = location.map(|(file, number)| format!("{file}:{number}"));
        if self.asked.log_json {
            let mut object = json!({
                "@timestamp": time.to_string(),
                "@level": level.as_str().to_lowercase(),
                "@module": module,
                "@message": message,
            });
            let caller = location.map(|location| ("@caller", location));
            for (name, value) in fields.iter().chain(&caller) {
                object[*name] = value.as_str().into();
            }
            return format!("{object}\n");
        }
        let location = location.map(|location| location + ": ").unwrap_or_default();
        let mut text = format!("{time} [{level}] {location}{module}: {message}");
        for (name, value) in fields {
            let _ = write!(text, " {name}={value}");
        }
        text + "\n"
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        change_levels(|levels| {
            levels.iter().position(|level| *level == self.level).map(|at| levels.swap_remove(at))
        });
    }
}

impl Line {
    fn missed(count: u64) -> Self {
        Self {
            time: Timestamp::now(),
            level: Level::WARN,
            module: module_path!(),
            location: None,
            message: format!("this reader is too slow, and missed up to {count} lines"),
            fields: Vec::new(),
        }
    }
}

fn change_levels<T>(change: impl FnOnce(&mut Vec<LevelFilter>) -> T) -> T {
    /// Without this, an earlier change could rebuild the cache after a later one.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let result = change(&mut LEVELS.lock());
    tracing::callsite::rebuild_interest_cache();
    result
}
