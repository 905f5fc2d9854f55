//! Reads that walk a table. None holds up the heartbeats that share its thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_filter::{Fields, Filter};
use drover_model::{Caller, Namespace};
use drover_rpc::{Answer, Error, Options};
use drover_storage::{State, Topic};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;

use crate::blocking::in_turn;
use crate::pipeline::{Call, Pass};

/// How long a scan may run on the caller's thread. Most end well within it.
const INLINE: Duration = Duration::from_millis(1);
/// Then it starts again on a thread of its own, for this long. The short have turns of their own,
/// so that they never wait for the long.
static LANES: [(Duration, Semaphore); 2] =
    [(Duration::from_millis(100), Semaphore::const_new(4)), (LONGEST, Semaphore::const_new(2))];
/// Less than a server waits for a call that it has forwarded.
const LONGEST: Duration = Duration::from_secs(25);

/// What a walk needs of its call.
pub struct Scan {
    pub state: State,
    pub options: Options,
    pass: Arc<Pass>,
    filter: Option<Filter>,
    deadline: Instant,
    /// Closed once the caller has gone.
    waiter: oneshot::Sender<()>,
}

impl Call<'_> {
    /// A blocking read. `look` may be started more than once, and calls [`Scan::step`] for each row.
    pub async fn scan<T: Send + 'static>(
        &self,
        topic: Topic,
        mut look: impl Fn(&Scan) -> Result<T, Error> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        let filter = compile(&self.options.filter).await?;
        let Answer { meta, value: state } = self.read(topic, |state| Ok(state.clone())).await?;
        let (waiter, _waiting) = oneshot::channel();
        let (options, pass) = (self.options.clone(), self.pass().ok_or_else(Error::denied)?);
        let mut scan = Scan { state, options, pass, filter, waiter, deadline: Instant::now() };
        let mut outcome = scan.attempt(&look, INLINE);
        for (time, turns) in &LANES {
            if outcome.is_some() {
                break;
            }
            let attempt = move || (scan.attempt(&look, *time), scan, look);
            (outcome, scan, look) = in_turn(turns.acquire().await, attempt).await?;
        }
        Ok(Answer { meta, value: outcome.ok_or_else(too_long)?? })
    }
}

/// A pattern can take long to compile.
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
        look: &impl Fn(&Self) -> Result<T, Error>,
        time: Duration,
    ) -> Option<Result<T, Error>> {
        self.deadline = Instant::now() + time;
        Some(look(self)).filter(|outcome| outcome.is_ok() || self.may_go_on())
    }

    fn may_go_on(&self) -> bool {
        Instant::now() < self.deadline && !self.waiter.is_closed()
    }

    pub fn step(&self) -> Result<(), Error> {
        if self.may_go_on() { Ok(()) } else { Err(too_long()) }
    }

    /// Ends early if the time runs out, so a [`Self::step`] must follow it.
    pub fn walk<R>(&self, rows: impl Iterator<Item = R>) -> impl Iterator<Item = R> {
        rows.take_while(move |_| self.may_go_on())
    }

    /// Whether the caller's filter keeps a row. Its parts must hold nothing that the caller may
    /// not read, since a filter can spell out any field.
    pub fn keeps(&self, row: &[&dyn Fields]) -> Result<bool, Error> {
        let Some(filter) = &self.filter else { return Ok(true) };
        filter.matches(row, &|| self.may_go_on()).map_err(Error::invalid)
    }

    pub fn caller(&self) -> &Caller {
        &self.pass.caller
    }

    pub fn asks_for(&self, namespace: &Namespace) -> bool {
        let asked = &self.options.namespace;
        &**asked == Namespace::ALL || asked == namespace
    }

    /// Whether a list should hold what is in `namespace`: it is asked for, and the caller may see it.
    pub fn covers(&self, namespace: &Namespace) -> bool {
        self.asks_for(namespace) && self.pass.covers(namespace)
    }

    pub fn has_prefix(&self, name: &str) -> bool {
        name.starts_with(&self.options.prefix)
    }
}
