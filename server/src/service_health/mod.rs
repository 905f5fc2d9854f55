//! Asks the nodes that do not report it, such as stock clients, for the health of their instances.

mod instance;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use actix_rt::ArbiterHandle;
use drover_actors::{LeaderTask, Term, Wake};
use drover_model::{
    AllocId, Allocation, HealthDamper, Index, NodeId, ServiceHealth, ServiceId, Timestamp,
};
use drover_rpc::Error;
use drover_rpc::methods::client::Checks;
use drover_storage::{Command, EntryVersion, HealthChange, State, Topic};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::instance::Instance;
use crate::Core;
use crate::relay::{self, Path};

/// Beyond this many calls a second, each allocation is asked about less often than it is checked.
const CALLS_PER_SECOND: u32 = 2000;
/// Twice that rate, which leaves as much again for the instances that are starting.
const MAX_CALLS_PER_ROUND: usize = 400;
/// How often an instance that has yet to pass is asked about, and for how long.
const STARTING_INTERVAL: Duration = Duration::from_secs(1);
const STARTING_TIME: Duration = Duration::from_mins(5);
/// How long the way to a node is remembered, since finding it takes a call to each server.
const PATH_LIFETIME: Duration = Duration::from_mins(5);
const MAX_CHANGES_PER_COMMAND: usize = 1024;

/// Starts the task in each term that this server leads.
pub async fn run(core: Arc<Core>, thread: ArbiterHandle) {
    while let Some(leader) = core.leadership.established().await {
        leader.term().run_task(&thread, HealthPoller::new(core.clone()));
        leader.deposed().await;
    }
}

#[derive(Clone)]
struct HealthPoller {
    core: Arc<Core>,
    /// The state's index in the last round.
    seen: Option<Index>,
    watched: BTreeMap<AllocId, Watch>,
    queue: BTreeSet<(Instant, AllocId)>,
    paths: BTreeMap<NodeId, Path>,
    paths_since: Instant,
    /// The calls run apart, so a node that does not answer holds up no other.
    answers: Arc<Mutex<Vec<Answer>>>,
}

#[derive(Clone)]
struct Watch {
    /// When it last had a new instance.
    since: Instant,
    /// Its place in the queue. It has none while its node is being asked.
    due: Option<Instant>,
    /// With the index that made each, since a task that restarts registers anew.
    dampers: BTreeMap<(ServiceId, Index), HealthDamper>,
}

struct Answer {
    alloc: AllocId,
    node: NodeId,
    asked_at: Index,
    result: Result<(Path, Checks), Error>,
}

impl LeaderTask for HealthPoller {
    const NAME: &str = "health_poller";
    const PACE: Duration = Duration::from_millis(100);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (state, now) = (self.core.ungated_state(), Instant::now());
        if state.version() < EntryVersion::V2 {
            return Ok(Wake::after(STARTING_INTERVAL));
        }
        self.find_allocs(&state, now);
        let answers = std::mem::take(&mut *self.answers.lock());
        let changes = Vec::from_iter(answers.into_iter().flat_map(|it| self.take(&state, it, now)));
        self.ask_nodes(&state, now);
        // A change that is lost here is found again with the next answer.
        for changes in changes.chunks(MAX_CHANGES_PER_COMMAND) {
            term.commit(Command::SetServiceHealth(changes.to_vec())).await?;
        }
        Ok(if self.watched.is_empty() { Wake::on(Topic::Services) } else { Wake::NOW })
    }
}

impl HealthPoller {
    fn new(core: Arc<Core>) -> Self {
        let (seen, watched, queue, paths, answers) = Default::default();
        Self { core, seen, watched, queue, paths, paths_since: Instant::now(), answers }
    }

    /// The first round looks at every registration, which finds those from an older version or an
    /// import too. Later ones look only at what is new.
    fn find_allocs(&mut self, state: &State, now: Instant) {
        let ids: BTreeSet<_> = match self.seen.replace(state.index()) {
            Some(seen) => state.allocs_with_unproven_services(seen).collect(),
            None => state.services().map(|service| service.alloc_id).collect(),
        };
        let mut spread = now;
        for alloc in ids.into_iter().filter_map(|id| state.alloc(id)) {
            let instances = Instance::to_ask_about(state, alloc);
            if instances.is_empty() {
                continue;
            }
            spread += Duration::from_secs(1) / CALLS_PER_SECOND;
            let due = if instances.iter().any(Instance::is_pending) { now } else { spread };
            let new = || Watch { since: now, due: Some(due), dampers: BTreeMap::new() };
            let watch = self.watched.entry(alloc.id).or_insert_with(new);
            watch.since = now;
            if let Some(queued) = &mut watch.due {
                self.queue.remove(&(*queued, alloc.id));
                *queued = due.min(*queued);
                self.queue.insert((*queued, alloc.id));
            }
        }
    }

    fn ask_nodes(&mut self, state: &State, now: Instant) {
        if now - self.paths_since > PATH_LIFETIME {
            (self.paths, self.paths_since) = (BTreeMap::new(), now);
        }
        let due = self.queue.iter().take_while(|(at, _)| *at <= now).take(MAX_CALLS_PER_ROUND);
        for (at, id) in Vec::from_iter(due.copied()) {
            self.queue.remove(&(at, id));
            self.watched.entry(id).and_modify(|watch| watch.due = None);
            match state.alloc(id).filter(|alloc| !alloc.is_terminal() && !state.is_cut_off(alloc)) {
                Some(alloc) => self.ask(alloc.clone(), state.index()),
                None => self.ask_later(state, id, now),
            }
        }
    }

    fn ask(&self, alloc: Arc<Allocation>, asked_at: Index) {
        let (core, answers) = (self.core.clone(), self.answers.clone());
        let path = self.paths.get(&alloc.node_id).cloned();
        tokio::spawn(async move {
            let result = relay::read_checks(&core, path, &alloc).await;
            answers.lock().push(Answer { alloc: alloc.id, node: alloc.node_id, asked_at, result });
        });
    }

    /// Gives the changes that follow from an answer. Without one, the last known health stands.
    fn take(&mut self, state: &State, answer: Answer, now: Instant) -> Vec<HealthChange> {
        let Answer { alloc, node, asked_at, result } = answer;
        self.ask_later(state, alloc, now);
        let checks = match result {
            Ok((path, checks)) => {
                self.paths.insert(node, path);
                checks
            }
            Err(error) => {
                tracing::debug!(%node, %alloc, %error, "cannot read an allocation's checks");
                self.paths.remove(&node);
                return Vec::new();
            }
        };
        let Some((alloc, watch)) = state.alloc(alloc).zip(self.watched.get_mut(&alloc)) else {
            return Vec::new();
        };
        let (mut earlier, mut changes) = (std::mem::take(&mut watch.dampers), Vec::new());
        for instance in Instance::to_ask_about(state, alloc) {
            let row = instance.registration;
            let key = (row.id.clone(), row.create_index);
            let new = || HealthDamper::new(row.health.unwrap_or(ServiceHealth::Unknown));
            let mut damper = earlier.remove(&key).unwrap_or_else(new);
            // The answer may be older than the registration.
            if row.modify_index <= asked_at {
                instance.judge(alloc, &checks, &mut damper, Timestamp::now());
                if row.health != Some(damper.health()) {
                    changes.push(HealthChange::of(row, damper.health()));
                }
            }
            watch.dampers.insert(key, damper);
        }
        changes
    }

    /// Queues the allocation again, or forgets it if there is nothing more to ask.
    fn ask_later(&mut self, state: &State, id: AllocId, now: Instant) {
        let instances = state.alloc(id).map(|it| Instance::to_ask_about(state, it));
        let instances = instances.unwrap_or_default();
        let Some(checked_every) = instances.iter().filter_map(Instance::interval).min() else {
            self.watched.remove(&id);
            return;
        };
        let paced = Duration::from_secs(self.watched.len() as u64) / CALLS_PER_SECOND;
        let Some(watch) = self.watched.get_mut(&id).filter(|it| it.due.is_none()) else { return };
        let is_starting =
            now - watch.since < STARTING_TIME && instances.iter().any(Instance::is_pending);
        let due = now + if is_starting { STARTING_INTERVAL } else { checked_every.max(paced) };
        watch.due = Some(due);
        self.queue.insert((due, id));
    }
}
