//! What a job's current version waits for, as the API shows it.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{JobId, Namespace};

keywords! {
    ReleaseStatus "invalid release status" {
        /// Nothing holds the version back.
        Released = "released",
        Waiting = "waiting",
        /// It will never be rolled out.
        Failed = "failed",
        Stopped = "stopped",
    }

    StepStatus "invalid step status" {
        /// Its run has yet to be launched or placed.
        Due = "due",
        Running = "running",
        Complete = "complete",
        Failed = "failed",
        /// This version needs no run, as after a scaling or a revert.
        Skipped = "skipped",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Dependencies {
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub namespace: Namespace,
    pub version: u64,
    pub status: ReleaseStatus,
    /// Why the version is held back, if it is.
    pub description: String,
    /// The version that is kept running.
    pub serving_version: Option<u64>,
    pub after: Vec<Dependency>,
    pub step: Option<RolloutStep>,
    /// Some of the jobs that wait for this one, or have it as their step.
    pub dependents: Vec<JobId>,
}

/// A dependency as it is now, which is of no account once the version is released.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Dependency {
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub met: bool,
    /// It follows the job's name, as "is healthy" does.
    pub description: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RolloutStep {
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    /// The child job that runs it for this version, once there is one.
    #[serde(rename = "RunID")]
    pub run_id: JobId,
    pub status: StepStatus,
}
