//! Sees every server's state and all that clients were told, and holds each to the other.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, CsiVolume, Index, JobKey, NodeId, VariableKey};
use drover_rpc::methods::node::Update;
use drover_storage::{Position, State};

use super::gates::Gates;
use super::health::{Departures, lists_follow_health};
use super::placements::Placements;
use super::state::{
    live_allocs, nodes_have_room, replicas_agree, reverts_go_on, services_are_live,
};
use super::step::Step;
use super::stops::Stops;
use super::volumes::Volumes;
use super::{Check, moves, quotas, require, trace};
use crate::world::now;

/// Rows are compared at one index in this many, and at the end.
const COMPARED_EVERY: Index = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum WriteOutcome {
    Acknowledged,
    /// The caller was told that nothing was done.
    Refused,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Of operators, on jobs and nodes.
    pub actions: usize,
    /// Variables that were created.
    pub acknowledged: usize,
    pub nodes_down: usize,
    /// Of CSI claims.
    pub releases: usize,
    /// Before rollouts.
    pub steps: usize,
    /// That rebalances made.
    pub moves: usize,
}

pub struct Witness {
    grace: Duration,
    record: RefCell<Record>,
}

#[derive(Default)]
struct Record {
    newest: Arc<State>,
    /// The first state that was seen at each index.
    history: BTreeMap<Index, Arc<State>>,
    last_seen: BTreeMap<IpAddr, Index>,
    ended: BTreeSet<AllocId>,
    stops: Stops,
    departures: Departures,
    placements: Placements,
    gates: Gates,
    volumes: Volumes,
    tally: Tally,
    leases: BTreeMap<NodeId, Duration>,
    services: BTreeMap<AllocId, Index>,
    writes: Vec<(VariableKey, WriteOutcome)>,
    /// Of the variable that all operators write.
    versions: BTreeMap<Index, String>,
    jobs: BTreeMap<JobKey, Index>,
    forgettable: BTreeSet<JobKey>,
}

impl Witness {
    /// `grace` is what a node has beyond its TTL.
    pub fn new(grace: Duration) -> Self {
        Self { grace, record: RefCell::default() }
    }

    pub fn newest(&self) -> Arc<State> {
        self.record.borrow().newest.clone()
    }

    pub fn newest_index(&self) -> Index {
        self.record.borrow().newest.index()
    }

    /// The first state that was seen with the write at `index` in it.
    pub fn state_with(&self, index: Index) -> Arc<State> {
        let record = self.record.borrow();
        record.history.range(index..).next().map_or(&record.newest, |(_, state)| state).clone()
    }

    pub fn tally(&self) -> Tally {
        let record = self.record.borrow();
        Tally {
            releases: record.volumes.releases,
            steps: record.gates.completed_steps(),
            ..record.tally
        }
    }

    pub fn acted(&self) {
        self.record.borrow_mut().tally.actions += 1;
    }

    pub fn observe(&self, server: IpAddr, state: Arc<State>) {
        let (mut record, index) = (self.record.borrow_mut(), state.index());
        if state.position().applied.is_none()
            || record.last_seen.insert(server, index) == Some(index)
        {
            return;
        }
        let first = record.history.entry(index).or_insert_with(|| state.clone());
        let (was, is) = (first.position(), state.position());
        require!(was == is, Check::ReplicasAgree, "one server is at {was:?}, another at {is:?}");
        if index.is_multiple_of(COMPARED_EVERY) {
            replicas_agree(first, &state);
        }
        if index > record.newest.index() {
            nodes_have_room(&state);
            services_are_live(&state);
            lists_follow_health(&state);
            reverts_go_on(&state);
            if state.position().restores.count == record.newest.position().restores.count {
                record.follow_nodes(&state);
                record.follow_allocs(&state);
            } else {
                record.follow_restore(&state);
            }
            record.services_stand(&state);
            let before = std::mem::replace(&mut record.newest, state.clone());
            record.volumes.follow(&before, &state);
        }
    }

    /// A lease counts if the server that granted it is still the last to have committed anything.
    pub fn leased(&self, node: NodeId, asked: Duration, lease: &Update) {
        let mut record = self.record.borrow_mut();
        let Position { applied, membership, .. } = record.newest.position();
        let leader = applied.and_then(|id| membership.get_node(&id.leader_id.node_id)?.address);
        if leader.is_some_and(|address| address.to_string() == lease.leader_rpc_addr) {
            record.leases.insert(node, asked + lease.heartbeat_ttl.to_std() + self.grace);
        }
    }

    /// A client destroys whatever it runs that a list leaves out.
    pub fn listed(
        &self,
        node: NodeId,
        running: impl Iterator<Item = AllocId>,
        list: &BTreeMap<AllocId, Index>,
    ) {
        let record = self.record.borrow();
        for id in running.filter(|id| !list.contains_key(id)) {
            let has_ended = record.ended.contains(&id);
            require!(has_ended, Check::WorkIsKept, "the list for {node} leaves out {id}");
        }
    }

    pub fn service_registered(&self, alloc: AllocId, at: Index) {
        let mut record = self.record.borrow_mut();
        // Nothing is stored for one that has ended, and a restore may have revived it since.
        if at >= record.newest.position().restores.last {
            record.services.insert(alloc, at);
        }
    }

    pub fn mounted(&self, volume: &CsiVolume) {
        let record = self.record.borrow();
        record.volumes.mounted(&record.newest, volume);
    }

    pub fn asked_to_stop(&self, alloc: AllocId) {
        self.record.borrow_mut().stops.asked_for.insert(alloc);
    }

    pub fn clock_jumped(&self) {
        self.record.borrow_mut().stops.has_clock_jumped = true;
    }

    pub fn wrote(&self, variable: VariableKey, outcome: WriteOutcome) {
        let mut record = self.record.borrow_mut();
        record.tally.acknowledged += usize::from(outcome == WriteOutcome::Acknowledged);
        record.writes.push((variable, outcome));
    }

    pub fn saw_version(&self, index: Index, value: &str) {
        let mut record = self.record.borrow_mut();
        let known = record.versions.entry(index).or_insert_with(|| value.to_owned());
        require!(known == value, Check::WritesLast, "version {index} was {known}, and is {value}");
    }

    pub fn latest_version(&self) -> Index {
        self.record.borrow().versions.last_key_value().map_or(0, |(index, _)| *index)
    }

    pub fn submitted(&self, job: JobKey, version: Index) {
        self.record.borrow_mut().jobs.insert(job, version);
    }

    /// The job may end, and be collected.
    pub fn may_forget(&self, job: JobKey) {
        self.record.borrow_mut().forgettable.insert(job);
    }

    /// Takes a server's last state.
    pub fn conclude(&self, state: &State) {
        let record = self.record.borrow();
        replicas_agree(&record.newest, state);
        for (key, outcome) in &record.writes {
            let (path, stands) = (&key.path, state.variable(key).is_some());
            match outcome {
                WriteOutcome::Acknowledged => require!(stands, Check::WritesLast, "{path} is gone"),
                WriteOutcome::Refused => {
                    require!(!stands, Check::WritesHappenOnce, "refused {path} stands")
                }
            }
        }
        let restored_at = state.position().restores.last;
        for (key, version) in record.jobs.iter().filter(|(_, version)| **version > restored_at) {
            let stands = match state.job(key) {
                Some(job) => job.job_modify_index >= *version,
                None => record.forgettable.contains(key),
            };
            require!(stands, Check::WritesLast, "version {version} of {key} is gone");
        }
    }
}

impl Record {
    fn follow_nodes(&mut self, state: &State) {
        for id in state.nodes(..).filter(|node| node.status.is_silent()).map(|node| node.id) {
            if self.newest.node(id).is_some_and(|before| !before.status.is_silent()) {
                self.tally.nodes_down += 1;
                let until = self.leases.get(&id).copied().unwrap_or_default();
                require!(
                    now() >= until,
                    Check::LeasesHold,
                    "{id} is down, and had until {until:?}"
                );
            }
        }
    }

    fn follow_allocs(&mut self, state: &State) {
        let step = Step { before: &self.newest, after: state, history: &self.history };
        trace::log(&step);
        let moved = moves::keep_to_the_budget(&step);
        moves::limit_drains(&step, &self.stops.asked_for);
        self.tally.moves += moved.len();
        self.stops.asked_for.extend(moved.into_iter().chain(moves::abandoned(state)));
        self.stops.follow(&step);
        self.departures.follow(&step);
        self.placements.follow(&step);
        self.gates.follow(&step);
        quotas::is_not_exceeded(&step);
        self.ended.extend(step.changed().filter(|alloc| alloc.is_terminal()).map(|alloc| alloc.id));
    }

    fn services_stand(&self, state: &State) {
        for alloc in live_allocs(state) {
            let is_due = self.services.get(&alloc.id).is_some_and(|at| *at <= state.index());
            let stands = !is_due || state.alloc_services(alloc).next().is_some();
            require!(stands, Check::ServicesMatch, "{} lives, and its service is gone", alloc.id);
        }
    }

    /// A restore undoes what happened since its snapshot, but for the services that stand.
    fn follow_restore(&mut self, state: &State) {
        tracing::warn!("a snapshot is restored");
        trace::log(&Step { before: &State::default(), after: state, history: &self.history });
        // Entries that were applied together with the restore were not seen, and may have ended any.
        let entry = |state: &State| state.position().applied.map_or(0, |id| id.index);
        let saw_all = entry(state) == entry(&self.newest) + 1;
        self.services.retain(|id, _| saw_all && !self.ended.contains(id));
        let forgotten = self.newest.allocs(..).filter(|alloc| state.alloc(alloc.id).is_none());
        self.ended.extend(forgotten.map(|alloc| alloc.id));
        self.placements = Placements::default();
    }
}
