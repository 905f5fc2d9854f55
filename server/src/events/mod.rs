//! The event stream, as lines of JSON for HTTP and RPC alike.
//!
//! Nothing is pushed to a reader. It has a position in the journal, and events are rendered as it
//! takes them, so one that stops reading holds a page and a few lines, and delays nobody.

mod cursor;
mod event;
mod filter;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drover_actors::MemberHistory;
use drover_model::{Index, Span, Timestamp};
use drover_rpc::methods::event::{EventFrame, FROM_NOW, Subscribe};
use drover_rpc::{Body, Error, Limits, Wire};
use drover_storage::EventTopic;
use futures::future::select_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep_until, timeout};

use self::cursor::{Cursor, Start};
use self::filter::Filter;
use crate::Core;
use crate::blocking::run_blocking;
use crate::pipeline::{Call, Grant};

const MAX_STREAMS: usize = 1024;
/// A stream starts with an empty object, and has one whenever it has been idle for this long.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
const HEARTBEAT: &[u8] = b"{}";
/// The last line of a stream that has reached its `until`.
const END: &[u8] = br#"{"End":true}"#;
/// How long after `until` a stream waits for commands that were on their way by then.
const LATE_COMMANDS: Span = Span::secs(1);
/// How long the server of another region may be silent.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Lines without their ends. It goes on until there is an error or an [`END`].
pub type Lines = BoxStream<'static, Result<Vec<u8>, Error>>;

pub struct Opened {
    pub lines: Lines,
    /// The index before the first one in the stream. Unknown for another region's.
    pub after: Option<Index>,
}

/// What all of a server's streams share.
pub struct Streams {
    permits: Arc<Semaphore>,
    /// However many read, rendering leaves half of the cores to other work.
    renderers: Arc<Semaphore>,
}

impl Streams {
    pub fn new(cores: usize) -> Self {
        let [permits, renderers] = [MAX_STREAMS, cores.div_ceil(2)].map(Semaphore::new);
        Self { permits: permits.into(), renderers: renderers.into() }
    }

    pub fn count(&self) -> usize {
        MAX_STREAMS - self.permits.available_permits()
    }

    fn acquire(&self) -> Result<OwnedSemaphorePermit, Error> {
        let full = |_| Error::unavailable(format_args!("this server has {MAX_STREAMS} streams"));
        self.permits.clone().try_acquire_owned().map_err(full)
    }
}

/// Fails at once for a request that is mistaken or not allowed.
pub async fn open(core: &Arc<Core>, call: &Call<'_>, request: Subscribe) -> Result<Opened, Error> {
    let filter = Filter::new(&request, call.options.namespace.clone())?;
    let (lines, after) = if call.is_for_this_region() {
        let reader = Reader::new(core, call, filter, &request).await?;
        let after = reader.cursor.next_index() - 1;
        let lines = stream::try_unfold(reader, async |reader| reader.next().await.map(Some));
        (lines.boxed(), Some(after))
    } else {
        (from_other_region(call, &request).await?, None)
    };
    let lines = stream::unfold(Some(lines), async |lines: Option<Lines>| {
        let mut lines = lines?;
        let line = lines.next().await?;
        let goes_on = !line.as_ref().is_ok_and(|line| line == END);
        Some((line, goes_on.then_some(lines)))
    });
    Ok(Opened { lines: stream::iter([Ok(HEARTBEAT.to_vec())]).chain(lines).boxed(), after })
}

/// Answers `Event.Stream`.
pub async fn send(mut wire: Wire, opened: Result<Opened, Error>) {
    let mut lines = opened.map_or_else(|error| stream::iter([Err(error)]).boxed(), |it| it.lines);
    loop {
        let line = tokio::select! {
            line = lines.next() => line,
            () = wire.hung_up() => None,
        };
        let Some(line) = line else { break };
        if wire.write(&EventFrame::encode(line)).await.is_err() {
            break;
        }
    }
    wire.close().await;
}

async fn from_other_region(call: &Call<'_>, request: &Subscribe) -> Result<Lines, Error> {
    let permit = call.core.streams.acquire()?;
    let request = Body::encode(request).merged(&Body::encode(&call.options));
    let silent = |_| Error::unavailable("the server of that region has fallen silent");
    let session = call.region_session().await?;
    let wire = timeout(REPLY_TIMEOUT, session.stream(Subscribe::NAME, &request))
        .await
        .map_err(silent)??;
    let next = move |(mut wire, permit): (Wire, OwnedSemaphorePermit)| async move {
        let frame =
            timeout(REPLY_TIMEOUT, wire.expect(Limits::REQUEST)).await.map_err(silent)??;
        Ok::<_, Error>(Some((EventFrame::decode(&frame)?, (wire, permit))))
    };
    let mut lines = stream::try_unfold((wire, permit), next).boxed();
    // Its first heartbeat, or its refusal.
    lines.try_next().await?;
    Ok(lines)
}

struct Reader {
    core: Arc<Core>,
    /// One for each permission that the topics need.
    grants: Vec<Arc<Grant>>,
    cursor: Cursor,
    members: watch::Receiver<MemberHistory>,
    rendered: VecDeque<Vec<u8>>,
    until: Option<Timestamp>,
    _permit: OwnedSemaphorePermit,
}

impl Reader {
    async fn new(
        core: &Arc<Core>,
        call: &Call<'_>,
        filter: Filter,
        request: &Subscribe,
    ) -> Result<Self, Error> {
        let Subscribe { mut index, since, until, .. } = *request;
        let mut grants = Vec::new();
        for permission in filter.permissions() {
            grants.push(call.authorize(Subscribe::NAME, *permission, Vec::new(), false).await?);
        }
        // Any caller passes for `Variable`, so one with no rights at all is turned away here.
        let caller = &grants[0].caller;
        let has_rights =
            caller.is_management() || caller.workload().is_some() || !caller.policies().is_empty();
        if filter.has(EventTopic::Variable) && !has_rights {
            return Err(Error::denied());
        }
        let next = || core.index() + 1;
        // Only the leader can tell an index that this server lacks from one that is yet to come.
        if (next() + 1..FROM_NOW).contains(&index) || until.is_some() {
            call.catch_up_with_leader().await?;
        }
        if let Some(since) = since {
            let (disk, last) = (core.identity.disk.clone(), core.index());
            let turn = core.streams.renderers.clone().acquire_owned().await;
            let first = run_blocking(turn, move || disk.first_index_since(since, last)).await?;
            index = index.max(first.map_err(Error::failed)?);
        }
        let members = core.network.members.history();
        let history = members.borrow().clone();
        let start = match next() {
            next if index == 0 && until.is_some() => Start::Recent { next, indexes: next },
            next if index == 0 => {
                Start::Recent { next, indexes: core.config.server.event_buffer_size }
            }
            next if index > next => Start::Now { next },
            _ => Start::At(index),
        };
        let cursor = Cursor::new(core.identity.disk.clone(), filter, start, &history);
        let (rendered, _permit) = (VecDeque::new(), core.streams.acquire()?);
        Ok(Self { core: core.clone(), grants, cursor, members, rendered, until, _permit })
    }

    async fn next(mut self) -> Result<(Vec<u8>, Self), Error> {
        let heartbeat_at = Instant::now() + HEARTBEAT_INTERVAL;
        loop {
            if let Some(line) = self.rendered.pop_front() {
                return Ok((line, self));
            }
            if Instant::now() >= heartbeat_at {
                return Ok((HEARTBEAT.to_vec(), self));
            }
            let is_caught_up;
            (self, is_caught_up) = self.render().await?;
            if is_caught_up && self.rendered.is_empty() {
                if self.cursor.end.is_some() {
                    return Ok((END.to_vec(), self));
                }
                let left = self.time_left().unwrap_or(HEARTBEAT_INTERVAL).min(HEARTBEAT_INTERVAL);
                self.wait(heartbeat_at.min(Instant::now() + left)).await;
            }
        }
    }

    fn time_left(&self) -> Option<Duration> {
        self.until.map(|until| (until + LATE_COMMANDS - Timestamp::now()).to_std())
    }

    /// Reads the disk, so it has a thread of its own. Says whether it has reached the end.
    async fn render(mut self) -> Result<(Self, bool), Error> {
        let turn = self.core.streams.renderers.clone().acquire_owned().await;
        let render = move || {
            // In this order, so that no member's event is ahead of the state.
            let history = self.members.borrow_and_update().clone();
            let state = self.core.ungated_state();
            let renewed = self.grants.iter().map(|grant| grant.renewed(&state).map(Arc::new));
            self.grants = renewed.collect::<Option<_>>().ok_or_else(Error::denied)?;
            if let Some(until) = self.until
                && self.cursor.end.is_none()
                && self.time_left() == Some(Duration::ZERO)
            {
                let after =
                    self.core.identity.disk.first_index_since(until + Span(1), state.index());
                self.cursor.end = Some(after.map_err(Error::failed)? - 1);
            }
            let caller = &self.grants[0].caller;
            let is_caught_up = self.cursor.advance(&state, &history, caller, &mut self.rendered)?;
            Ok((self, is_caught_up))
        };
        run_blocking(turn, render).await?
    }

    async fn wait(&mut self, until: Instant) {
        let (store, filter) = (self.core.consensus.store(), self.cursor.filter());
        let revoked =
            self.grants.iter().map(|grant| Box::pin(grant.clone().revoked(store.clone())));
        let revoked = select_all(revoked);
        // A state without entries has the index 1 too.
        let next = self.cursor.next_index().max(2);
        tokio::select! {
            () = store.reaches(next), if filter.needs_journal() => {}
            Ok(()) = self.members.changed(), if filter.has(EventTopic::Member) => {}
            _ = revoked => {}
            () = sleep_until(until) => {}
        }
    }
}
