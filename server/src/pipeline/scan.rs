//! Reads that walk a table. None holds up the heartbeats that share its thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_filter::{Fields, Filter};
use drover_model::{Caller, Namespace};
use drover_rpc::{Answer, Error, Options};
use drover_storage::{State, Topic};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;

use super::{Call, Grant, Listed, Page};
use crate::blocking::run_blocking;

/// How long a scan may run on the caller's thread. Most end well within it.
const INLINE: Duration = Duration::from_millis(1);
/// After that it starts again on a thread of its own, with each of these time limits in order.
/// Each tier has its own permits, so that short scans never wait for long ones.
static TIERS: [(Duration, Semaphore); 2] =
    [(Duration::from_millis(100), Semaphore::const_new(4)), (LONGEST, Semaphore::const_new(2))];
/// Less than a server waits for a call that it has forwarded.
const LONGEST: Duration = Duration::from_secs(25);

/// The state that a scan reads, and what it needs to know of its call.
pub struct Scan {
    pub state: State,
    pub options: Options,
    grant: Arc<Grant>,
    filter: Option<Filter>,
    deadline: Instant,
    /// Closed once the caller has gone.
    waiter: oneshot::Sender<()>,
}

impl Call<'_> {
    /// A blocking read. `query` may be started more than once, and calls [`Scan::check_time`] for each row.
    pub async fn scan<T: Send + 'static>(
        &self,
        topic: Topic,
        query: impl Fn(&Scan) -> Result<T, Error> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        self.scan_from(Some(INLINE), topic, query).await
    }

    /// The same for a query that reads the disk, and so never runs on the caller's thread.
    pub async fn scan_disk<T: Send + 'static>(
        &self,
        topic: Topic,
        query: impl Fn(&Scan) -> Result<T, Error> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        self.scan_from(None, topic, query).await
    }

    async fn scan_from<T: Send + 'static>(
        &self,
        inline: Option<Duration>,
        topic: Topic,
        mut query: impl Fn(&Scan) -> Result<T, Error> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        let filter = compile(&self.options.filter).await?;
        let Answer { meta, value: state } = self.read(topic, |state| Ok(state.clone())).await?;
        let (waiter, _waiting) = oneshot::channel();
        let (options, grant) = (self.options.clone(), self.grant().ok_or_else(Error::denied)?);
        let mut scan = Scan { state, options, grant, filter, waiter, deadline: Instant::now() };
        let mut outcome = inline.and_then(|time| scan.attempt(&query, time));
        for (time, permits) in &TIERS {
            if outcome.is_some() {
                break;
            }
            let attempt = move || (scan.attempt(&query, *time), scan, query);
            (outcome, scan, query) = run_blocking(permits.acquire().await, attempt).await?;
        }
        Ok(Answer { meta, value: outcome.ok_or_else(too_long)?? })
    }

    /// A blocking read of one page, which `wrap` makes into the reply.
    pub async fn list<T: Send + 'static, R>(
        &self,
        topic: Topic,
        page: impl Fn(&Scan) -> Result<Page<T>, Error> + Send + 'static,
        wrap: impl FnOnce(Vec<T>) -> R,
    ) -> Result<Answer<R>, Error> {
        let Answer { mut meta, value } = self.scan(topic, page).await?;
        meta.next_token = value.next_token;
        Ok(Answer { meta, value: wrap(value.items) })
    }
}

/// Runs on another thread, since a regular expression can take long to compile.
async fn compile(filter: &str) -> Result<Option<Filter>, Error> {
    if filter.is_empty() {
        return Ok(None);
    }
    let text = filter.to_owned();
    let parsed = spawn_blocking(move || text.parse::<Filter>()).await.map_err(Error::failed)?;
    parsed.map(Some).map_err(Error::invalid)
}

fn too_long() -> Error {
    Error::invalid(format_args!(
        "the list takes more than {} s: narrow it with prefix, per_page or a simpler filter",
        LONGEST.as_secs()
    ))
}

impl Scan {
    /// `None` if the time ran out.
    fn attempt<T>(
        &mut self,
        query: &impl Fn(&Self) -> Result<T, Error>,
        time: Duration,
    ) -> Option<Result<T, Error>> {
        self.deadline = Instant::now() + time;
        Some(query(self)).filter(|outcome| outcome.is_ok() || self.may_continue())
    }

    fn may_continue(&self) -> bool {
        Instant::now() < self.deadline && !self.waiter.is_closed()
    }

    pub fn check_time(&self) -> Result<(), Error> {
        if self.may_continue() { Ok(()) } else { Err(too_long()) }
    }

    /// Ends early if the time runs out, so a [`Self::check_time`] must follow it.
    pub fn walk<R>(&self, rows: impl Iterator<Item = R>) -> impl Iterator<Item = R> {
        rows.take_while(move |_| self.may_continue())
    }

    /// Whether a row passes the caller's filter. The row's parts must hold nothing that the caller
    /// may not read, since a series of filters can reveal any field.
    pub fn passes_filter(&self, row: &[&dyn Fields]) -> Result<bool, Error> {
        let Some(filter) = &self.filter else { return Ok(true) };
        filter.matches(row, &|| self.may_continue()).map_err(Error::invalid)
    }

    /// The whole row, if the list covers its namespace and it passes the filter.
    pub fn listed<R: Fields + Clone>(&self, namespace: &Namespace, row: &R) -> Listed<R> {
        Ok((self.covers(namespace) && self.passes_filter(&[row])?).then(|| row.clone()))
    }

    pub fn caller(&self) -> &Caller {
        &self.grant.caller
    }

    pub fn asks_for(&self, namespace: &Namespace) -> bool {
        let asked = &self.options.namespace;
        &**asked == Namespace::ALL || asked == namespace
    }

    /// Whether a list should hold what is in `namespace`: it is asked for, and the caller may see it.
    pub fn covers(&self, namespace: &Namespace) -> bool {
        self.asks_for(namespace) && self.grant.covers(namespace)
    }

    pub fn has_prefix(&self, name: &str) -> bool {
        name.starts_with(&self.options.prefix)
    }
}
