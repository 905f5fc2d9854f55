//! Applies a command to the state.
//!
//! A command checks first and writes after, so a refusal changes nothing. Whatever follows from it
//! (evaluations, a job's status, the end of services) happens in the same command.

mod alloc;
mod children;
mod collect;
mod commands;
mod csi;
mod deployment;
mod disconnect;
mod gate;
mod health;
mod held_stops;
mod history;
mod host_volume;
mod job;
mod keyring;
mod node;
mod options;
mod plan;
mod pool;
mod rebalance;
mod restore;
mod scaling;
mod service;
mod settings;
#[cfg(test)]
mod tests;
mod variable;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, ClientStatus, Deployment, DeploymentId, EvalId, Evaluation, Id, Index,
    Job, JobKey, Namespace, ServiceName, Timestamp, Trigger,
};

pub use self::commands::Command;
pub use self::csi::{CsiCommand, CsiRefusal};
use self::gate::GateWork;
pub use self::host_volume::{HostVolumeCommand, HostVolumeRefusal};
pub use self::keyring::KeyChange;
pub use self::rebalance::{MoveAction, MoveStep};
use crate::state::Changes;
use crate::{Applied, CommandResult, EntryVersion, EventType, Key, Proposal, Row, State};

/// One command being applied.
pub(crate) struct Txn<'a> {
    pub state: &'a mut State,
    changes: &'a mut Changes,
    pub index: Index,
    /// What a command does under a released version never changes, so a new rule checks this.
    pub version: EntryVersion,
    pub now: Timestamp,
    seed: EvalId,
    cause: Option<EventType>,
    /// A command makes at most one evaluation for each job.
    evals: BTreeMap<JobKey, Evaluation>,
    /// How many it has derived, those that are stored already included.
    eval_count: u128,
    gates: GateWork,
    /// The jobs whose status has to be worked out again.
    touched: BTreeSet<JobKey>,
    /// The deployments whose counts have changed. Each is stored once, since storing it for every
    /// allocation would take time quadratic in its groups.
    recounted: BTreeMap<DeploymentId, Deployment>,
    /// The deployments that may have a step to take.
    progressed: BTreeSet<DeploymentId>,
    /// The services in which other instances may have to be handed out.
    changed_services: BTreeSet<(Namespace, ServiceName)>,
    void_plans: Vec<usize>,
    reverted_to: Option<u64>,
    dispatched: Option<(JobKey, Index)>,
}

impl State {
    /// Applies a command at the next index, with no log or disk: for what-if runs and tests.
    pub fn apply_next(&mut self, proposal: Proposal) -> CommandResult {
        self.position.index_offset += 1;
        self.apply(proposal, &mut Changes::default())
    }

    /// Applies a command at the index that the position already names.
    pub(crate) fn apply(&mut self, proposal: Proposal, changes: &mut Changes) -> CommandResult {
        let version = self.version();
        let mut txn = Txn {
            index: self.index(),
            version,
            state: self,
            changes,
            now: proposal.at,
            seed: proposal.seed,
            cause: proposal.command.cause_under(version),
            evals: BTreeMap::new(),
            eval_count: 0,
            gates: GateWork::default(),
            touched: BTreeSet::new(),
            recounted: BTreeMap::new(),
            progressed: BTreeSet::new(),
            changed_services: BTreeSet::new(),
            void_plans: Vec::new(),
            reverted_to: None,
            dispatched: None,
        };
        let written = txn.changes.rows.len();
        if let Err(refusal) = proposal.command.apply(&mut txn) {
            debug_assert_eq!(txn.changes.rows.len(), written, "a refused command wrote: {refusal}");
            return Err(refusal);
        }
        Ok(txn.finish())
    }
}

impl Txn<'_> {
    fn finish(mut self) -> Applied {
        let mut evals = Vec::new();
        loop {
            let changed = self.settle(&mut evals);
            if !self.advance_gates(&changed) {
                break;
            }
        }
        let Self { index, void_plans, reverted_to, dispatched, .. } = self;
        Applied { index, evals, void_plans, reverted_to, dispatched }
    }

    /// Stores what follows from the writes so far, and returns the jobs that they touched.
    fn settle(&mut self, evals: &mut Vec<EvalId>) -> BTreeSet<JobKey> {
        self.store_counts();
        for id in std::mem::take(&mut self.progressed) {
            self.advance_deployment(id);
            self.store_counts();
        }
        self.advance_rebalances();
        self.update_listings();
        self.summarize_csi_plugins();
        let mut derived = std::mem::take(&mut self.evals);
        // A periodic or parameterized job places nothing itself. One that has taken the name of a
        // purged job may have that job's allocations to stop.
        derived.retain(|key, _| {
            let is_parent = self.state.job(key).is_some_and(|job| job.is_parent());
            !is_parent || self.state.job_allocs(key).any(|alloc| alloc.holds_resources())
        });
        evals.extend(derived.values().map(|eval| eval.id));
        derived.into_values().for_each(|eval| self.put_eval(eval));
        let touched = std::mem::take(&mut self.touched);
        touched.iter().for_each(|key| self.finalize_job(key));
        touched
    }

    pub fn put(&mut self, row: Row) {
        self.state.put(&row, &mut self.changes.topics);
        self.changes.rows.insert(row.key(), Some(row));
    }

    pub fn remove(&mut self, key: Key) {
        if let Some(row) = self.state.remove(&key, &mut self.changes.topics) {
            self.changes.removed.extend(row.removed_event(self.cause).map(|name| (name, row)));
        }
        self.changes.rows.insert(key, None);
    }

    /// The command's `nth` ID. Evaluations count up from zero, and scaling policies down.
    fn derive_id<T: Id>(&self, nth: u128) -> T {
        // An odd step visits every ID once, and a large one keeps their short forms apart.
        const STEP: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        T::from_bits(self.seed.bits().wrapping_add(STEP.wrapping_mul(nth)))
    }

    /// The command's evaluation of `job`. The first trigger names it.
    fn evaluate(&mut self, job: &Job, trigger: Trigger) -> &mut Evaluation {
        let id = self.derive_id(self.eval_count);
        let new = || {
            self.eval_count += 1;
            Evaluation::new(id, job, trigger, self.now)
        };
        self.evals.entry(job.key()).or_insert_with(new)
    }

    /// The current version of an allocation's job or, after a purge, the one that it runs.
    fn job_for(&self, alloc: &Allocation) -> Option<Arc<Job>> {
        self.state.job(&alloc.job_key()).or_else(|| self.state.job_of(alloc)).cloned()
    }

    fn put_eval(&mut self, mut eval: Evaluation) {
        eval.create_index = self.state.eval(eval.id).map_or(self.index, |old| old.create_index);
        eval.modify_index = self.index;
        eval.modify_time = self.now;
        self.touched.insert(eval.job_key());
        self.put(Row::Eval(Arc::new(eval)));
    }

    fn change_alloc(&mut self, id: AllocId, change: impl FnOnce(&mut Allocation)) {
        if let Some(mut alloc) = self.state.alloc(id).map(|alloc| Allocation::clone(alloc)) {
            change(&mut alloc);
            self.put_alloc(alloc);
        }
    }

    fn put_alloc(&mut self, mut alloc: Allocation) {
        alloc.modify_index = self.index;
        alloc.modify_time = self.now;
        if alloc.awaits_report && alloc.is_terminal() {
            restore::give_up(&mut alloc);
        }
        let is_hurried = alloc.desired_transition.no_shutdown_delay;
        if alloc.stop_held && (is_hurried || alloc.client_status != ClientStatus::Running) {
            (alloc.stop_held, alloc.alloc_modify_index) = (false, self.index);
        }
        if alloc.is_terminal() && !alloc.stop_held {
            self.drop_services(&alloc);
        }
        self.record_end(&mut alloc);
        self.count_in_deployment(&alloc);
        self.touched.insert(alloc.job_key());
        self.put(Row::Alloc(Arc::new(alloc)));
    }
}
