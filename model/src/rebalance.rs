//! Rebalancing: moving running allocations to the nodes that the scheduler would choose now.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    AllocId, AllocName, GroupName, Index, Job, JobId, JobKey, MIGRATE_META, MigrateOrder,
    Namespace, NodeId, Span, TaskGroup, Timestamp,
};

keywords! {
    RebalanceStatus "invalid rebalance status" {
        /// It is only shown, and is not stored.
        Planned = "planned",
        Running = "running",
        Complete = "complete",
        Failed = "failed",
        Cancelled = "cancelled",
    }

    MoveStatus "invalid move status" {
        Waiting = "waiting",
        /// The replacement is being placed or started, and the original runs on.
        Starting = "starting",
        /// The replacement is healthy, and the original is told to stop.
        Stopping = "stopping",
        Done = "done",
        /// The cluster has changed since the plan. The other moves go on.
        Skipped = "skipped",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

/// The moves of one job. Only a job's latest rebalance is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Rebalance {
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    /// The version that it was planned for. Any other ends it.
    pub job_modify_index: Index,
    pub status: RebalanceStatus,
    pub status_description: String,
    /// In the order of their stages.
    pub moves: Vec<Move>,
    /// The rebalances that were planned together have the same.
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    /// When a move last changed its status.
    pub progress_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Move {
    /// After a detour it is the first move's replacement, and is unset until that is healthy.
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    pub name: AllocName,
    pub task_group: GroupName,
    #[serde(rename = "FromNodeID")]
    pub from_node_id: NodeId,
    pub from_node_name: String,
    #[serde(rename = "ToNodeID")]
    pub to_node_id: NodeId,
    pub to_node_name: String,
    /// The name of the score that gains most, or `detour` for a move that only makes room.
    pub reason: String,
    /// A move of a later stage needs room that one of an earlier stage frees.
    pub stage: u32,
    pub status: MoveStatus,
    /// What it waits for, or why it was not made.
    pub description: String,
    #[serde(rename = "ReplacementID")]
    pub replacement_id: AllocId,
    pub start_index: Index,
    pub start_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RebalancePlan {
    /// The jobs that have something to move.
    pub jobs: Vec<Rebalance>,
    pub kept: Vec<KeptInPlace>,
    /// It has reached the most moves that one plan may hold, and the next will have more.
    pub truncated: bool,
}

/// Work that a plan leaves where it is, however it is placed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct KeptInPlace {
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    /// Empty if it is the whole job.
    pub task_group: GroupName,
    pub reason: String,
}

/// Why a group's allocations cannot be replaced by ones that start beside them on another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Immovable<'a> {
    #[error("Its ephemeral disk is sticky, or migrates.")]
    Disk,
    #[error("Its volume {0:?} is tied to one node or one allocation.")]
    Volume(&'a str),
    #[error("It runs a CSI plugin, which its node's volumes depend on.")]
    Plugin,
    #[error("Its disconnect block asks that two of an allocation never run at once.")]
    AtMostOne,
    #[error("It has {MIGRATE_META} = \"stop-first\".")]
    StopsFirst,
}

impl Rebalance {
    pub fn job_key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.job_id.clone() }
    }

    pub fn is_running(&self) -> bool {
        self.status == RebalanceStatus::Running
    }
}

impl Move {
    /// Whether its allocation takes up room on two nodes, or is about to.
    pub fn is_under_way(&self) -> bool {
        matches!(self.status, MoveStatus::Starting | MoveStatus::Stopping)
    }

    pub fn is_over(&self) -> bool {
        self.status != MoveStatus::Waiting && !self.is_under_way()
    }
}

impl Job {
    pub fn check_movable<'a>(&self, group: &'a TaskGroup) -> Result<(), Immovable<'a>> {
        let tied = group.volumes.iter().find(|(_, volume)| {
            let is_exclusive =
                if volume.is_csi() { volume.sole_user().is_some() } else { !volume.read_only };
            is_exclusive || volume.sticky || volume.per_alloc
        });
        let runs_alone = group.disconnect.is_some_and(|disconnect| {
            !disconnect.replace || disconnect.stop_on_client_after > Some(Span::ZERO)
        });
        // Stopping first is also a drain's default, which says nothing about the group.
        let names_order = [&group.meta, &self.meta].iter().any(|it| it.contains_key(MIGRATE_META));
        let stops_first = names_order && self.migrate_order(group) != Ok(MigrateOrder::StartFirst);
        match tied {
            Some((name, _)) => Err(Immovable::Volume(name)),
            _ if group.ephemeral_disk.sticky || group.ephemeral_disk.migrate => {
                Err(Immovable::Disk)
            }
            _ if self.runs_csi_plugin() => Err(Immovable::Plugin),
            _ if runs_alone => Err(Immovable::AtMostOne),
            _ if stops_first => Err(Immovable::StopsFirst),
            _ => Ok(()),
        }
    }
}
