//! Each job's scaling policies and events.

use std::sync::Arc;

use drover_model::{JobKey, JobScaling, ScalingPolicy, ScalingPolicyId};

use super::{RowChange, State, Topic, Topics};

impl State {
    pub fn job_scaling(&self, key: &JobKey) -> Option<&Arc<JobScaling>> {
        self.scaling.get(key)
    }

    pub fn scaling_policies(&self) -> impl Iterator<Item = (&JobKey, &ScalingPolicy)> {
        let jobs = self.scaling.values();
        jobs.flat_map(|scaling| scaling.policies.iter().map(|policy| (&scaling.job, policy)))
    }

    pub fn scaling_policy(&self, id: ScalingPolicyId) -> Option<(&JobKey, &ScalingPolicy)> {
        self.scaling_policies().find(|(_, policy)| policy.id == id)
    }

    pub(super) fn scaling_changed(
        &mut self,
        change: RowChange<Arc<JobScaling>>,
        topics: &mut Topics,
    ) {
        let [old, new] = [change.old, change.new].map(|row| row.map_or(&[][..], |it| &it.policies));
        if old != new {
            self.touch(Topic::ScalingPolicies, topics);
        }
        self.change_job(&change.row.job, topics, |_| {});
    }
}
