//! A version that changes only Drover's options takes over the work of the one before.
//!
//! An ordinary update in place would run finished batch work again, replace canaries, and take up a
//! rollout that has failed.

use drover_model::{Deployment, DeploymentStatus, Job};

use super::Txn;
use crate::EntryVersion;

impl Txn<'_> {
    /// Whether `job`, which is about to become the current version, needs to take over.
    pub(super) fn takes_over(&self, job: &Job) -> bool {
        let (state, key) = (&*self.state, job.key());
        // A revert has the index of the version that it copies, and needs a deployment of its own.
        let meets_rollout = || {
            job.job_modify_index == 0
                && state.current_deployment(&key).is_some_and(|deployment| {
                    deployment.status != DeploymentStatus::Successful
                        && !deployment.task_groups.is_empty()
                })
        };
        self.version >= EntryVersion::V2
            && !job.stop
            && (job.kind.runs_to_completion() || meets_rollout())
            && !state.is_held(&key)
            && state.job(&key).is_some_and(|current| current.differs_only_in_options(job))
    }

    /// Call it once `job` is stored, and before it becomes the current version.
    pub(super) fn take_over(&mut self, job: &Job) {
        let (key, job_modify_index) = (job.key(), job.job_modify_index);
        let earlier = self.state.job_record(&key).map(|record| record.job_modify_index);
        for mut alloc in self.job_allocs_where(&key, |it| Some(it.job_modify_index) == earlier) {
            alloc.job_modify_index = job_modify_index;
            if !alloc.is_terminal() {
                alloc.alloc_modify_index = self.index;
            }
            self.put_alloc(alloc);
        }
        if let Some(deployment) = self.state.current_deployment(&key) {
            self.put_deployment(Deployment {
                job_version: job.version,
                job_modify_index,
                job_spec_modify_index: job_modify_index,
                ..Deployment::clone(deployment)
            });
        }
    }
}
