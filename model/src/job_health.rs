//! How a job is doing, beyond whether anything of it runs.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;

keywords! {
    /// From the worst to the least remarkable.
    JobCondition "unknown job condition" {
        /// It should run, and nothing of it runs steadily.
        Failing = "failing",
        /// A batch job that has ended badly.
        Failed = "failed",
        /// Some of it runs, and something is wrong.
        Degraded = "degraded",
        /// It gets no further until there is room, or somebody acts.
        Waiting = "waiting",
        Deploying = "deploying",
        Starting = "starting",
        Running = "running",
        /// It has nothing to run at present.
        Idle = "idle",
        Complete = "complete",
        Stopped = "stopped",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobHealth {
    pub condition: JobCondition,
    /// How many allocations it should have. For a parent, the counts are of its kept children.
    pub wanted: u64,
    /// Those that run steadily.
    pub up: u64,
    /// Those that have done their work.
    pub done: u64,
    /// Those that keep failing, or were found unhealthy.
    pub unsteady: u64,
    /// Those that have failed or are lost, and are not replaced.
    pub failed: u64,
    /// Those on a node that is out of reach.
    pub unknown: u64,
    /// Those that wait for a node.
    pub queued: u64,
    /// Of the tasks of its live allocations.
    pub restarts: u64,
    pub rollout: Option<RolloutTrouble>,
}

keywords! {
    /// Why the current version's deployment does not advance.
    RolloutTrouble "unknown rollout trouble" {
        Failed = "failed",
        Paused = "paused",
        AwaitsPromotion = "promotion",
        /// It has not begun, because of another job.
        Held = "held",
        /// It was held, and will never begin. The job may have no deployment to say so.
        Abandoned = "abandoned",
    }
}
