//! An allocation as the servers hand it to a node.

use std::collections::BTreeMap;

use drover_model::{
    AllocId, AllocName, AllocatedResources, ClientStatus, DeploymentId, DesiredStatus,
    DesiredTransition, GroupName, Index, JobId, JobType, Namespace, Network, RUN_JOB_META, Span,
    Task, TaskGroup,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;

/// It holds only the fields that the worker uses, so that no other can make a reply unreadable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Assignment {
    #[serde(rename = "ID")]
    pub id: AllocId,
    pub name: AllocName,
    pub namespace: Namespace,
    #[serde(deserialize_with = "or_empty")]
    pub job: Job,
    pub task_group: GroupName,
    #[serde(deserialize_with = "or_empty")]
    pub allocated_resources: AllocatedResources,
    pub desired_status: DesiredStatus,
    pub desired_transition: DesiredTransition,
    /// What the servers believe, which is `lost` or `unknown` if they missed this node.
    pub client_status: ClientStatus,
    #[serde(rename = "DeploymentID")]
    pub deployment_id: DeploymentId,
    pub deployment_status: DeploymentStatus,
    pub previous_allocation: AllocId,
    pub preempted_allocations: Vec<AllocId>,
    pub alloc_modify_index: Index,
    /// Each task's default identity.
    pub signed_identities: BTreeMap<String, String>,
    /// Authorizes fetching the previous allocation's disk. The servers send it with the list of
    /// allocations.
    pub migrate_token: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DeploymentStatus {
    pub canary: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Job {
    #[serde(rename = "ID")]
    pub id: JobId,
    #[serde(rename = "ParentID")]
    pub parent_id: JobId,
    pub name: String,
    #[serde(rename = "Type")]
    pub kind: JobType,
    pub meta: BTreeMap<String, String>,
    pub task_groups: Vec<TaskGroup>,
    /// What it was dispatched with, in Snappy's block format.
    pub payload: ByteBuf,
}

impl Job {
    /// Whether it is the step before a rollout, whose tasks must not be started twice.
    pub fn is_step_run(&self) -> bool {
        self.meta.contains_key(RUN_JOB_META)
    }
}

/// Reads an unreadable field as its default, so that one bad allocation does not fail the whole
/// reply.
fn or_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Part<T> {
        Readable(T),
        Unreadable(IgnoredAny),
    }
    Ok(match Part::deserialize(deserializer)? {
        Part::Readable(part) => part,
        Part::Unreadable(_) => T::default(),
    })
}

impl Assignment {
    pub fn group(&self) -> Option<&TaskGroup> {
        self.job.task_groups.iter().find(|group| group.name == self.task_group)
    }

    pub fn tasks(&self) -> &[Task] {
        self.group().map_or(&[], |group| &group.tasks)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks().iter().find(|task| task.name == name)
    }

    pub fn network(&self) -> Option<&Network> {
        self.group()?.networks.first()
    }

    /// The group's network, unless that is the host's.
    pub fn own_network(&self) -> Option<&Network> {
        self.network().filter(|network| !matches!(&*network.mode, "" | "host"))
    }

    pub fn should_run(&self) -> bool {
        self.desired_status == DesiredStatus::Run && !self.client_status.is_terminal()
    }

    pub fn previous(&self) -> Option<AllocId> {
        self.previous_allocation.get().filter(|id| *id != self.id)
    }

    /// Whether it takes over the disk of a previous allocation on the same node.
    pub fn is_sticky(&self) -> bool {
        self.migrates() || self.group().is_some_and(|group| group.ephemeral_disk.sticky)
    }

    /// Whether it fetches the disk of a previous allocation on another node.
    pub fn migrates(&self) -> bool {
        self.group().is_some_and(|group| group.ephemeral_disk.migrate)
    }

    pub fn preempted(&self) -> impl Iterator<Item = AllocId> {
        self.preempted_allocations.iter().copied().filter(|id| *id != self.id)
    }

    /// The allocations that have to stop before this one starts.
    pub fn predecessors(&self) -> impl Iterator<Item = AllocId> {
        self.preempted().chain(self.previous())
    }

    /// How long its tasks may run on a node that is cut off, if the job sets a limit.
    pub fn stop_on_client_after(&self) -> Option<Span> {
        let group = self.group()?;
        let older = || group.stop_after_client_disconnect;
        let given = group.disconnect.and_then(|block| block.stop_on_client_after).or_else(older);
        given.filter(|limit| *limit > Span::ZERO)
    }

    /// Merges this version over `old`. The old job is kept if this one lacks any of its tasks or
    /// cannot be read, because running tasks still need their settings in order to be stopped.
    pub fn replacing(mut self, old: &Self) -> Self {
        let kept = old.tasks().iter().all(|task| self.task(&task.name).is_some());
        if !kept {
            self.job = old.job.clone();
        }
        // Nomad's servers send none once it is stopped, and it may still have a disk to pass on.
        if self.migrate_token.is_empty() {
            self.migrate_token.clone_from(&old.migrate_token);
        }
        self
    }

    /// Drops the job's other groups, which would otherwise be kept once for each allocation.
    pub fn trimmed(mut self) -> Self {
        self.job.task_groups.retain(|group| group.name == self.task_group);
        self
    }
}

#[cfg(test)]
mod tests {
    use drover_rpc::Body;
    use serde_json::json;

    use super::*;
    use crate::testing::assignment;

    #[test]
    fn an_unreadable_job_can_still_be_stopped() {
        let sent =
            json!([{"TaskGroup": "g", "DesiredStatus": "stop", "Job": {"Type": "unheard of"}}]);
        let read = Body::encode(&sent).decode::<Vec<Assignment>>().unwrap().remove(0);
        assert_eq!(read.group(), None);
        let merged = read.replacing(&assignment(json!({"Tasks": [{"Name": "t"}]})));
        assert!(!merged.should_run() && merged.task("t").is_some());
    }

    #[test]
    fn a_dispatched_jobs_payload_need_not_be_text() {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct Dispatched {
            #[serde(serialize_with = "as_bytes")]
            payload: (),
        }
        fn as_bytes<S: serde::Serializer>((): &(), serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_bytes(b"\xff\xfe")
        }
        let sent = BTreeMap::from([("Job", Dispatched { payload: () })]);
        assert_eq!(Body::encode(&sent).decode::<Assignment>().unwrap().job.payload, b"\xff\xfe");
    }
}
