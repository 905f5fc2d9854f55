//! Why a job's allocations are not placed.

use serde::{Deserialize, Serialize};

use crate::{GroupName, JobId, Namespace, NodeId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Explanation {
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub namespace: Namespace,
    /// What holds for the whole job, such as that it is stopped.
    pub notes: Vec<String>,
    /// Whether a dependency or a step holds the current version back. The groups are then those of
    /// the version that stays.
    pub held: bool,
    pub groups: Vec<GroupExplanation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupExplanation {
    pub name: GroupName,
    /// Allocations that are starting or running.
    pub placed: u32,
    /// Allocations that wait for a node.
    pub queued: u32,
    /// What holds allocations back other than nodes, such as a reschedule delay.
    pub notes: Vec<String>,
    /// How many nodes were asked to take one more allocation. Zero if none is wanted.
    pub nodes: u32,
    /// How many of them could.
    pub fitting: u32,
    /// Commonest first. A node counts under every reason that applies to it.
    pub reasons: Vec<Reason>,
    /// Closest first.
    pub closest: Vec<NearMiss>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Reason {
    pub reason: String,
    pub nodes: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NearMiss {
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub node_name: String,
    pub lacks: Vec<String>,
}
