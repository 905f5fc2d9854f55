//! A server's metrics: what is recorded as it works, and what is worked out when it is asked.

mod gauges;
mod json;
mod methods;
mod process;
mod prometheus;
mod quotas;
mod recorded;

use std::sync::Arc;
use std::time::Instant;

use drover_actors::Liveness;
use drover_meters::{Counter, Timer};
use drover_model::{Caller, Timestamp};
use drover_rpc::Error;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::methods::Calls;
use crate::Core;
use crate::blocking::run_blocking;

/// What the server records beside its actors.
pub struct Telemetry {
    pub calls: Calls,
    started: Instant,
    /// When the last interval that has ended began.
    interval_start: Mutex<Timestamp>,
    /// Anyone may ask, so only one is answered at a time.
    scraping: Arc<Semaphore>,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            calls: Calls::default(),
            started: Instant::now(),
            interval_start: Mutex::new(Timestamp::now()),
            scraping: Arc::new(Semaphore::new(1)),
        }
    }
}

/// Ends the intervals that the JSON form reports on, one after another.
pub async fn keep_intervals(core: Arc<Core>) {
    loop {
        let start = Timestamp::now();
        tokio::time::sleep(core.config.telemetry.in_memory_collection_interval).await;
        for series in recorded::all(&core) {
            match series.value {
                Value::Counter(counter) => counter.end_interval(),
                Value::Timer(timer) => timer.end_interval(),
                Value::Gauge(_) => {}
            }
        }
        *core.telemetry.interval_start.lock() = start;
    }
}

struct Series<'a> {
    /// With dots, as the JSON form has it.
    name: &'a str,
    help: &'static str,
    labels: Vec<(&'static str, String)>,
    value: Value<'a>,
}

enum Value<'a> {
    Gauge(f64),
    Counter(&'a Counter),
    Timer(&'a Timer),
}

impl<'a> Series<'a> {
    fn new(name: &'a str, help: &'static str, value: Value<'a>) -> Self {
        Self { name, help, labels: Vec::new(), value }
    }

    fn gauge(name: &'a str, help: &'static str, value: f64) -> Self {
        Self::new(name, help, Value::Gauge(value))
    }

    fn with(mut self, label: &'static str, value: impl ToString) -> Self {
        self.labels.push((label, value.to_string()));
        self
    }
}

/// One look at the metrics, on one caller's behalf.
pub struct Scrape {
    core: Arc<Core>,
    caller: Caller,
    /// `None` unless this server leads.
    liveness: Option<Liveness>,
}

impl Scrape {
    pub async fn new(core: Arc<Core>, caller: Caller) -> Self {
        let liveness = match core.leadership.current() {
            Some(leader) => leader.liveness().await.ok(),
            None => None,
        };
        Self { core, caller, liveness }
    }

    pub async fn into_json(self) -> Result<impl serde::Serialize, Error> {
        self.render(|scrape| json::render(&scrape)).await
    }

    pub async fn into_prometheus(self) -> Result<String, Error> {
        self.render(prometheus::render).await?.map_err(Error::failed)
    }

    /// It walks the nodes and the jobs, so it has a thread of its own.
    async fn render<T: Send + 'static>(self, form: fn(Self) -> T) -> Result<T, Error> {
        let permit = self.core.telemetry.scraping.clone().acquire_owned().await;
        run_blocking(permit, move || form(self)).await
    }

    /// In order of name.
    fn series(&self) -> Vec<Series<'_>> {
        let Core { config, profile, .. } = &*self.core;
        let settings = &config.telemetry;
        let mut all = recorded::all(&self.core);
        all.extend(gauges::all(self));
        all.extend(process::all(self.core.telemetry.started));
        all.retain(|series| settings.shows(series.name));
        all.sort_by_key(|series| series.name);
        let host = match nix::unistd::gethostname() {
            _ if settings.disable_hostname => return all,
            Ok(name) if !settings.use_node_name => name.to_string_lossy().into_owned(),
            _ => profile.name.clone(),
        };
        all.into_iter().map(|series| series.with("host", &host)).collect()
    }
}
