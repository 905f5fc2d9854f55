//! Holds a new version back, launches its step, and lets it go.
//!
//! Each of these happens in the command that causes it, so no leader has anything to repeat.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Deployment, EvalStatus, Evaluation, Job, JobKey, Trigger};

use super::Txn;
use crate::{EntryVersion, Gate, GateStage, JobRecord};

/// Where the IDs of these deployments begin among those that a command derives.
const FIRST_DEPLOYMENT: u128 = 1 << 64;

/// What a command has to remember about gates.
#[derive(Default)]
pub(super) struct GateWork {
    /// The runs that no version waits for any more.
    abandoned: BTreeSet<JobKey>,
    deployments_made: u128,
}

impl Txn<'_> {
    /// The gate for `job`, which is about to become the current version. It still has the index of
    /// the version that it copies, if any.
    pub(super) fn next_gate(&mut self, job: &Job) -> Option<Gate> {
        let gate = self.gate_for(job);
        if job.stop || gate.as_ref().is_none_or(|gate| gate.run.is_empty()) {
            self.abandon_run(&job.key());
        }
        gate
    }

    fn gate_for(&self, job: &Job) -> Option<Gate> {
        if self.version < EntryVersion::V2 || !job.names_jobs() || job.is_parent() {
            return None;
        }
        let (state, key) = (&*self.state, job.key());
        let (current, serving) = (state.job(&key), state.serving_version(&key));
        let is_revert = current.is_some_and(|it| it.job_modify_index > job.job_modify_index)
            && (state.job_at(&key, job.job_modify_index))
                .is_some_and(|old| old.stable || state.version_is_in_use(old));
        let has_run = is_revert || serving.is_some_and(|serving| serving.same_release(job));

        let mut gate = Gate {
            serving: serving.filter(|_| !job.stop).map_or(0, |serving| serving.job_modify_index),
            needs_step: job.step().is_some() && !has_run,
            ..Gate::default()
        };
        if gate.needs_step && current.is_some_and(|current| current.same_release(job)) {
            let earlier = state.gate(&key).filter(|it| it.stage != GateStage::Passed);
            gate.needs_step = earlier.is_some_and(|it| it.needs_step);
            if let Some(earlier) = earlier {
                let run = state.readiness(&job.sibling(&earlier.run));
                if run.is_met() || run.is_under_way() {
                    gate.run = earlier.run.clone();
                }
            }
        }
        if job.stop {
            return gate.needs_step.then_some(Gate { stage: GateStage::Stopped, ..gate });
        }
        let goes_on = has_run && serving.is_some() && !job.kind.runs_to_completion();
        (!goes_on).then_some(gate)
    }

    pub(super) fn abandon_run(&mut self, key: &JobKey) {
        if let Some(gate) = self.state.gate(key).filter(|gate| !gate.run.is_empty()) {
            self.gates.abandoned.insert(JobKey::new(key.namespace.clone(), gate.run.clone()));
        }
    }

    /// Call it once the changed jobs have their status. Returns whether it wrote anything.
    pub(super) fn advance_gates(&mut self, changed: &BTreeSet<JobKey>) -> bool {
        let mut wrote = false;
        if self.state.has_waiting_jobs() {
            let mut met = BTreeMap::new();
            for key in self.gates_to_review(changed, &mut met) {
                wrote |= self.advance_gate(&key, &mut met);
            }
        }
        // One that has started is left to end, since half a migration is worse than a whole one.
        for run in std::mem::take(&mut self.gates.abandoned) {
            if !self.state.has_started(&run) && self.state.readiness(&run).is_under_way() {
                wrote |= self.stop_job(&run, false, false, None).is_ok();
            }
        }
        wrote
    }

    /// Only those that may now get further, in the order of their submission.
    fn gates_to_review(
        &self,
        changed: &BTreeSet<JobKey>,
        met: &mut BTreeMap<JobKey, bool>,
    ) -> Vec<JobKey> {
        let state = &*self.state;
        let (mut due, mut steps) = (BTreeSet::new(), changed.clone());
        for key in changed {
            if let Some(record) = state.job_record(key) {
                let waits = record.gate.as_ref().is_some_and(|gate| gate.is_waiting());
                due.extend(waits.then(|| (record.job_modify_index, key.clone())));
                steps.extend(record.parent_key());
            }
            due.extend(state.waiters(key, GateStage::Run));
            let mut dependents = state.waiters(key, GateStage::Dependency).peekable();
            if dependents.peek().is_some() && self.is_met(key, met) {
                due.extend(dependents);
            }
        }
        for step in &steps {
            let mut queue = state.waiters(step, GateStage::Turn).peekable();
            if queue.peek().is_some() && !state.is_step_busy(step) {
                due.extend(queue);
            }
        }
        due.into_iter().map(|(_, key)| key).collect()
    }

    /// Many jobs may wait for one, so `met` keeps the answers.
    fn is_met(&self, dependency: &JobKey, met: &mut BTreeMap<JobKey, bool>) -> bool {
        *met.entry(dependency.clone()).or_insert_with(|| self.state.readiness(dependency).is_met())
    }

    /// Returns whether it wrote anything.
    fn advance_gate(&mut self, key: &JobKey, met: &mut BTreeMap<JobKey, bool>) -> bool {
        let old = self.state.gate(key).filter(|gate| gate.is_waiting()).cloned();
        let Some((job, old)) = self.state.job(key).cloned().zip(old) else { return false };
        let mut gate = old.clone();
        let unmet =
            job.dependencies().find(|it| old.stage != GateStage::Run && !self.is_met(it, met));
        let outcome = match (unmet, job.step().filter(|_| gate.needs_step)) {
            (Some(dependency), _) => Ok((GateStage::Dependency, dependency)),
            (None, Some(step)) => self.advance_step(&job, step, &mut gate),
            (None, None) => Ok((GateStage::Passed, JobKey::default())),
        };
        match outcome {
            Ok((stage, awaited)) => (gate.stage, gate.awaits) = (stage, awaited.id),
            Err(why) => {
                self.fail_gate(key, &why, true);
                return true;
            }
        }
        if gate == old {
            return false;
        }
        let has_passed = gate.stage == GateStage::Passed;
        self.put_gate(&job, gate);
        if has_passed && self.new_eval(key).is_none() {
            self.evaluate(&job, Trigger::JobRegister);
        }
        true
    }

    /// Gives the gate's next stage with the job that it awaits, or why it fails.
    fn advance_step(
        &mut self,
        job: &Job,
        step: JobKey,
        gate: &mut Gate,
    ) -> Result<(GateStage, JobKey), String> {
        let failure = |id: &str, why: &str| format!("Failed due to step {id:?}, which {why}");
        if !gate.run.is_empty() {
            let run = job.sibling(&gate.run);
            return match self.state.readiness(&run) {
                found if found.is_met() => Ok((GateStage::Passed, JobKey::default())),
                found if found.is_under_way() => Ok((GateStage::Run, run)),
                found => Err(failure(&run.id, &found.to_string())),
            };
        }
        if self.state.is_step_busy(&step) || self.state.is_paused_at_gate(&job.key()) {
            return Ok((GateStage::Turn, step));
        }
        let run = self.state.step_run(&step, job).map_err(|why| failure(&step.id, &why))?;
        if self.state.job(&run.key()).is_some() {
            return Err(failure(&run.id, "is the name of another job"));
        }
        let run = self.add_child(&step, run, Trigger::JobRegister);
        gate.run = run.id.clone();
        Ok((GateStage::Run, run.key()))
    }

    /// With `may_revert`, a job that asks for an automatic revert gets one.
    pub(super) fn fail_gate(&mut self, key: &JobKey, why: &str, may_revert: bool) {
        let gate = self.state.gate(key).cloned();
        let Some((job, gate)) = self.state.job(key).cloned().zip(gate) else { return };
        self.abandon_run(key);
        self.put_gate(&job, Gate { stage: GateStage::Failed, failure: why.to_owned(), ..gate });
        if let Some(deployment) = self.state.unplanned_deployment(key) {
            let mut updates = job.task_groups.iter().filter_map(|group| group.update);
            let revert = may_revert && updates.any(|update| update.auto_revert);
            self.fail(Deployment::clone(deployment), why, revert);
        }
    }

    /// After a restore, nothing says whether a step that had yet to start has run since.
    pub(super) fn fail_steps_in_doubt(&mut self) {
        for key in Vec::from_iter(self.state.waiting_jobs()) {
            let Some(gate) = self.state.gate(&key).filter(|gate| gate.needs_step) else { continue };
            if !self.state.has_started(&JobKey::new(key.namespace.clone(), gate.run.clone())) {
                let why = "Failed due to a restore, since the step may have run after the snapshot";
                self.fail_gate(&key, why, false);
            }
        }
    }

    /// Stores the gate, and has the version's deployment say what it waits for.
    fn put_gate(&mut self, job: &Job, gate: Gate) {
        let (key, has_passed) = (job.key(), gate.stage == GateStage::Passed);
        let Some(record) = self.state.job_record(&key) else { return };
        self.put_job_record(JobRecord { gate: Some(Box::new(gate)), ..JobRecord::clone(record) });
        if let Some(deployment) = self.state.unplanned_deployment(&key) {
            self.put_deployment(Deployment::clone(deployment));
        } else if !has_passed && has_deployments(job) {
            let id = self.derive_id(FIRST_DEPLOYMENT + self.gates.deployments_made);
            self.gates.deployments_made += 1;
            let priority = self.new_eval(&key).map_or(job.priority, |eval| eval.priority);
            self.plan_deployment(Deployment::new(id, job, priority));
        }
    }

    /// The evaluation that this command has asked for already.
    fn new_eval(&self, key: &JobKey) -> Option<&Evaluation> {
        self.state.open_job_evals(key).map(|eval| &**eval).find(|eval| {
            (eval.create_index, eval.status) == (self.index, EvalStatus::Pending)
                && eval.wait_until.get().is_none()
        })
    }
}

fn has_deployments(job: &Job) -> bool {
    !job.kind.runs_to_completion()
        && job.task_groups.iter().any(|group| group.count > 0 && group.rolls())
}
