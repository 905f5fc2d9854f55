//! A job's work comes after its dependency and its step, and a step runs once. What this remembers
//! outlasts a restore, as the work of a step does.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{
    AllocId, Allocation, ClientStatus, Health, Index, Job, JobId, RUN_JOB_META, RUN_VERSION_META,
};
use drover_storage::State;

use super::state::live_allocs;
use super::step::Step;
use super::{Check, require};
use crate::workload::{DEPENDENCY, RELEASE_META};

#[derive(Default)]
pub struct Gates {
    /// By the index of the version that each is for.
    runs: BTreeMap<(String, Index), JobId>,
    allocs: BTreeMap<JobId, AllocId>,
    /// The jobs and releases for which a step has completed.
    migrated: BTreeSet<(String, String)>,
    was_dependency_healthy: bool,
}

pub fn live_step_allocs(state: &State) -> impl Iterator<Item = &Allocation> {
    live_allocs(state).filter(|alloc| state.job_of(alloc).is_some_and(|job| job.is_step_run()))
}

impl Gates {
    pub fn completed_steps(&self) -> usize {
        self.migrated.len()
    }

    pub fn follow(&mut self, step: &Step) {
        let state = step.after;
        let changed = || step.changed().filter_map(|alloc| Some((alloc, state.job_of(alloc)?)));
        for (alloc, job) in changed() {
            let verdict = alloc.deployment_status.as_ref().and_then(Health::last_reported);
            self.was_dependency_healthy |= *job.id == *DEPENDENCY && verdict == Some(true);
            if job.is_step_run() {
                self.follow_run(state, alloc, job);
            }
        }
        for (alloc, job) in changed().filter(|(_, job)| job.names_jobs()) {
            let (name, release) = (&alloc.name, job.meta[RELEASE_META].clone());
            let is_migrated = self.migrated.contains(&(job.id.to_string(), release));
            require!(
                is_migrated,
                Check::JobsKeepOrder,
                "{name} comes before its step: {}",
                alloc.id
            );
            let is_due = self.was_dependency_healthy;
            require!(is_due, Check::JobsKeepOrder, "{name} comes before {DEPENDENCY}");
        }
        let running = live_step_allocs(state).filter(|it| state.job(&it.job_key()).is_some());
        require!(running.count() <= 1, Check::JobsKeepOrder, "two runs of the step overlap");
    }

    fn follow_run(&mut self, state: &State, alloc: &Allocation, run: &Job) {
        let first = *self.allocs.entry(run.id.clone()).or_insert(alloc.id);
        require!(
            first == alloc.id,
            Check::StepsRunOnce,
            "{} is placed again: {}",
            run.id,
            alloc.id
        );

        let owner = &run.meta[RUN_JOB_META];
        let version = state.job_history(&run.sibling(owner)).find(|job| {
            job.version.to_string() == run.meta[RUN_VERSION_META]
                && job.job_modify_index <= run.create_index
        });
        if let Some(version) = version {
            let key = (owner.clone(), version.job_modify_index);
            let first = self.runs.entry(key).or_insert_with(|| run.id.clone());
            require!(*first == run.id, Check::StepsRunOnce, "{} repeats {first}", run.id);
        }
        if alloc.client_status == ClientStatus::Complete {
            self.migrated.insert((owner.clone(), run.meta[RELEASE_META].clone()));
        }
    }
}
