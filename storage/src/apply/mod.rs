//! Applies a command to the state.
//!
//! A command checks first and writes after, so a refusal changes nothing. Whatever follows from it
//! (evaluations, a job's status, the end of services) happens in the same command.

mod acl;
mod alloc;
mod children;
mod collect;
mod deployment;
mod disconnect;
mod health;
mod job;
mod keyring;
mod node;
mod plan;
mod pool;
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
    AllocId, Allocation, Deployment, DeploymentId, EvalId, Evaluation, Id, Index, Job, JobKey,
    Timestamp, Trigger,
};

use crate::row::Key;
use crate::state::Changes;
use crate::{Applied, Command, EntryVersion, Outcome, Proposal, Refusal, Row, State};

/// One command being applied.
struct Txn<'a> {
    state: &'a mut State,
    changes: &'a mut Changes,
    index: Index,
    /// What a command does under a released version never changes, so a new rule checks this.
    version: EntryVersion,
    now: Timestamp,
    seed: EvalId,
    /// A command makes at most one evaluation for each job.
    evals: BTreeMap<JobKey, Evaluation>,
    /// The jobs whose status has to be worked out again.
    touched: BTreeSet<JobKey>,
    /// The deployments whose counts have changed. Stored for each allocation, one of many groups
    /// would cost their square.
    recounted: BTreeMap<DeploymentId, Deployment>,
    /// The deployments that may have a step to take.
    progressed: BTreeSet<DeploymentId>,
    void_plans: Vec<usize>,
    reverted_to: Option<u64>,
    dispatched: Option<(JobKey, Index)>,
}

impl State {
    /// Applies a command at the next index, with no log or disk: for what-if runs and tests.
    pub fn apply_next(&mut self, proposal: Proposal) -> Outcome {
        self.position.index_offset += 1;
        self.apply(proposal, &mut Changes::default())
    }

    /// Applies a command at the index that the position already names.
    pub(crate) fn apply(&mut self, proposal: Proposal, changes: &mut Changes) -> Outcome {
        let mut txn = Txn {
            index: self.index(),
            version: self.version(),
            state: self,
            changes,
            now: proposal.at,
            seed: proposal.seed,
            evals: BTreeMap::new(),
            touched: BTreeSet::new(),
            recounted: BTreeMap::new(),
            progressed: BTreeSet::new(),
            void_plans: Vec::new(),
            reverted_to: None,
            dispatched: None,
        };
        txn.run(proposal.command)?;
        Ok(txn.finish())
    }
}

impl Txn<'_> {
    fn run(&mut self, command: Command) -> Result<(), Refusal> {
        match command {
            Command::RegisterNode(node) => self.register_node(Arc::unwrap_or_clone(node))?,
            Command::SetNodeStatus { node, status } => self.set_node_status(node, status)?,
            Command::ExpireNode(node) => self.expire_node(node)?,
            Command::DeregisterNodes(nodes) => self.deregister_nodes(&nodes)?,
            Command::SetDrain(change) => self.set_drain(change)?,
            Command::FinishDrain { node, started_at, deadline_reached } => {
                self.finish_drain(node, started_at, deadline_reached)?;
            }
            Command::SetEligibility { node, eligibility } => {
                self.set_eligibility(node, eligibility)?;
            }
            Command::EvaluateNode(node) => self.evaluate_node(&self.node(node)?),
            Command::RecordNodeEvents(events) => self.record_node_events(events)?,

            Command::RegisterJob { job, source, enforce_index, eval_priority, preserve } => {
                let job = self.preserving(Arc::unwrap_or_clone(job), preserve)?;
                self.submit_job(job, source, enforce_index, eval_priority)?;
            }
            Command::StopJob { job, purge, no_shutdown_delay, eval_priority } => {
                self.stop_job(&job, purge, no_shutdown_delay, eval_priority)?;
            }
            Command::EvaluateJob { job, force_reschedule } => {
                self.evaluate_job(&job, force_reschedule)?;
            }
            Command::DispatchJob { job, arguments, suffix } => {
                self.dispatch_job(&job, arguments, &suffix)?;
            }
            Command::LaunchJobs(launches) => launches.into_iter().for_each(|it| self.launch(it)),
            Command::ForceLaunch(job) => self.force_launch(&job)?,
            Command::ChangeVersion { job, version, change, seen } => {
                self.change_version(&job, version, change, seen)?;
            }
            Command::ScaleJob { job, group, event, enforce_index } => {
                self.scale_job(&job, group, event, enforce_index)?;
            }

            Command::SteerDeployment(id, action) => self.steer_deployment(id, action)?,
            Command::ExpireDeployments(ids) => self.expire_deployments(ids),

            Command::ApplyPlans(plans) => self.apply_plans(plans),
            Command::ReportAllocs(reports) => reports.into_iter().for_each(|r| self.report(r)),
            Command::MigrateAllocs { allocs, trigger, no_shutdown_delay } => {
                self.migrate_allocs(&allocs, trigger, no_shutdown_delay);
            }
            Command::HandOverAllocs(allocs) => self.hand_over_allocs(&allocs),

            Command::RegisterServices(services) => self.register_services(services)?,
            Command::DeregisterService { namespace, id } => {
                self.deregister_service(namespace, id)?
            }

            Command::Acl(command) => self.change_acl(command)?,
            Command::ChangeKeyring(change) => self.change_keyring(change)?,
            Command::WriteVariable(write) => self.write_variable(write)?,
            Command::AddVaultAccessors(tokens) => {
                tokens.into_iter().for_each(|token| self.put(Row::VaultAccessor(token.into())));
            }
            Command::RemoveVaultAccessors(names) => {
                names.into_iter().for_each(|name| self.remove(Key::VaultAccessor(name)));
            }

            Command::PutNamespaces(namespaces) => self.put_namespaces(namespaces),
            Command::DeleteNamespaces(names) => self.delete_namespaces(names)?,
            Command::PutNodePools(pools) => pools.into_iter().for_each(|pool| self.put_pool(pool)),
            Command::DeleteNodePools(names) => self.delete_pools(names)?,
            Command::SetSchedulerConfig { config, enforce_index } => {
                self.set_scheduler_config(config, enforce_index)?;
            }
            Command::SetLongestTtl(ttl) => self.put(Row::LongestTtl(ttl)),
            Command::Collect(garbage) => self.collect(garbage),
            Command::Restore(step) => self.restore(step)?,
            Command::DeleteEvals(ids) => ids.into_iter().for_each(|id| self.delete_eval(id)),
            Command::Upgrade(version) => self.state.position.version = version.max(self.version),
        }
        Ok(())
    }

    fn finish(mut self) -> Applied {
        self.store_counts();
        for id in std::mem::take(&mut self.progressed) {
            self.settle_deployment(id);
            self.store_counts();
        }
        let mut derived = std::mem::take(&mut self.evals);
        // A periodic or parameterized job places nothing itself. One that has taken the name of a
        // purged job may have that job's allocations to stop.
        derived.retain(|key, _| {
            let is_parent = self.state.job(key).is_some_and(|job| job.is_parent());
            !is_parent || self.state.job_allocs(key).any(|alloc| alloc.holds_resources())
        });
        let evals = derived.values().map(|eval| eval.id).collect();
        derived.into_values().for_each(|eval| self.put_eval(eval));
        for key in std::mem::take(&mut self.touched) {
            self.settle_job(&key);
        }
        let Self { index, void_plans, reverted_to, dispatched, .. } = self;
        Applied { index, evals, void_plans, reverted_to, dispatched }
    }

    fn put(&mut self, row: Row) {
        self.set(row.key(), Some(row));
    }

    fn remove(&mut self, key: Key) {
        self.changes.removed.extend(self.state.parting_rows(&key));
        self.set(key, None);
    }

    fn set(&mut self, key: Key, row: Option<Row>) {
        self.state.set(&key, row.clone(), &mut self.changes.topics);
        self.changes.rows.insert(key, row);
    }

    /// The command's `nth` ID. Evaluations count up from zero, and scaling policies down.
    fn derive_id<T: Id>(&self, nth: u128) -> T {
        // An odd step visits every ID once, and a large one keeps their short forms apart.
        const STEP: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        T::from_bits(self.seed.bits().wrapping_add(STEP.wrapping_mul(nth)))
    }

    /// The command's evaluation of `job`. The first trigger names it.
    fn evaluate(&mut self, job: &Job, trigger: Trigger) -> &mut Evaluation {
        let id = self.derive_id(self.evals.len() as u128);
        let new = || Evaluation::new(id, job, trigger, self.now);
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
        if alloc.is_terminal() {
            self.drop_services(&alloc);
        }
        self.count_in_deployment(&alloc);
        self.touched.insert(alloc.job_key());
        self.put(Row::Alloc(Arc::new(alloc)));
    }
}
