//! What a scheduler proposes for one evaluation.

use serde::{Deserialize, Serialize};

use crate::{AllocId, Allocation, Deployment, EvalId, Evaluation, Index, JobKey};

/// It is committed in one command, together with the evaluation's outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub job: JobKey,
    /// The job version that was planned for, or zero if the job is purged. The plan is void once
    /// the job has changed.
    pub job_modify_index: Index,
    pub stops: Vec<Stop>,
    pub placements: Vec<Placement>,
    /// Allocations that move to the planned version without a restart.
    pub in_place: Vec<AllocId>,
    /// Allocations that are back from a disconnection, and stay.
    pub reconnected: Vec<AllocId>,
    /// The deployment that the plan starts or advances. The plan is void once that is not running.
    pub deployment: Option<Deployment>,
    /// Allocations, each with the delayed evaluation that will replace it or give it up.
    pub followups: Vec<(AllocId, EvalId)>,
    /// The evaluation with its outcome, and any that it creates or cancels.
    pub evals: Vec<Evaluation>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.stops.is_empty()
            && self.placements.is_empty()
            && self.in_place.is_empty()
            && self.reconnected.is_empty()
            && self.deployment.is_none()
            && self.followups.is_empty()
            && self.evals.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    pub alloc: AllocId,
    pub description: String,
    /// Its node cannot report the end, so the servers record it.
    pub lost: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// It gets its indexes when it is stored, and its `previous_allocation` is linked to it.
    pub alloc: Allocation,
    /// Happens only if the placement does, so that an update which finds no room stops nothing.
    pub replaces: Option<Stop>,
}

/// How many of a group's allocations a change to its job would affect, and in which way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupUpdates {
    pub ignore: u32,
    pub place: u32,
    pub migrate: u32,
    pub stop: u32,
    pub in_place_update: u32,
    pub destructive_update: u32,
    pub canary: u32,
    /// Allocations of other jobs that would make way.
    pub preemptions: u32,
}
