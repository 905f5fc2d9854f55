//! Each job's scaling policies and events.

use std::collections::HashSet;
use std::sync::Arc;

use drover_model::{JobKey, JobScaling, ScalingPolicy, ScalingPolicyId};

use super::State;
use crate::Topic;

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

    pub(super) fn set_scaling(
        &mut self,
        key: &JobKey,
        new: Option<Arc<JobScaling>>,
        topics: &mut HashSet<Topic>,
    ) {
        let old = match &new {
            Some(scaling) => self.scaling.insert(key.clone(), scaling.clone()),
            None => self.scaling.remove(key),
        };
        let [before, after] = [&old, &new].map(|row| row.as_ref().map_or(&[][..], |s| &s.policies));
        if before != after {
            self.touch(Topic::ScalingPolicies, topics);
        }
        self.change_job(key, topics, |_| {});
    }
}
