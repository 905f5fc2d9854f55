//! An allocation as the servers hand it to a node.

use drover_model::{
    AllocId, AllocatedResources, ClientStatus, DeploymentId, DesiredStatus, DesiredTransition,
    GroupName, Index, Job, Namespace, Task, TaskGroup,
};
use serde::{Deserialize, Serialize};

/// Only what the worker acts on, so that no other field can make a reply unreadable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Assignment {
    #[serde(rename = "ID")]
    pub id: AllocId,
    pub name: String,
    pub namespace: Namespace,
    pub job: Job,
    pub task_group: GroupName,
    pub allocated_resources: AllocatedResources,
    pub desired_status: DesiredStatus,
    pub desired_transition: DesiredTransition,
    /// What the servers believe, which is `lost` or `unknown` if they missed this node.
    pub client_status: ClientStatus,
    #[serde(rename = "DeploymentID")]
    pub deployment_id: DeploymentId,
    pub previous_allocation: AllocId,
    pub preempted_allocations: Vec<AllocId>,
    pub alloc_modify_index: Index,
}

impl Assignment {
    pub fn group(&self) -> Option<&TaskGroup> {
        self.job.group(&self.task_group).map(|group| &**group)
    }

    pub fn tasks(&self) -> &[Task] {
        self.group().map_or(&[], |group| &group.tasks)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks().iter().find(|task| task.name == name)
    }

    pub fn should_run(&self) -> bool {
        self.desired_status == DesiredStatus::Run && !self.client_status.is_terminal()
    }

    /// The allocations that have to stop before this one starts.
    pub fn predecessors(&self) -> impl Iterator<Item = AllocId> {
        let all = self.preempted_allocations.iter().copied().chain(self.previous_allocation.get());
        all.filter(|id| *id != self.id)
    }

    /// Drops the job's other groups, which would otherwise be kept once for each allocation.
    pub fn trimmed(mut self) -> Self {
        self.job.task_groups.retain(|group| group.name == self.task_group);
        self
    }
}
