//! The `Job` methods that compare, mark and return to versions.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    Evaluation, GroupName, GroupUpdates, Index, Job, JobDiff, JobId, PlacementMetrics, Time,
    VersionTag,
};

use super::alloc::AllocStub;
use super::job::Submitted;
use super::{messages, methods};
use crate::Empty;

methods! {
    Read "Job.GetJobVersions": GetVersions => Versions;
    Write "Job.Plan": Plan => Planned;
    Write "Job.Revert": Revert => Submitted;
    Write "Job.Stable": SetStable => Empty;
    Write "Job.TagVersion": Tag => VersionTag;
}

messages! {
    GetVersions {
        #[serde(rename = "JobID")] job_id: JobId,
        diffs: bool,
        /// Compares every version with this one, instead of with the one before it.
        diff_version: Option<u64>,
        diff_tag_name: String,
    }

    Versions { versions: Vec<Arc<Job>>, diffs: Vec<JobDiff> }

    Plan { job: Option<Job>, diff: bool }

    Planned {
        annotations: Annotations,
        #[serde(rename = "FailedTGAllocs")] failed_groups: BTreeMap<GroupName, PlacementMetrics>,
        /// What to enforce, so that exactly this change is made.
        job_modify_index: Index,
        created_evals: Vec<Evaluation>,
        diff: Option<JobDiff>,
        next_periodic_launch: Time,
        warnings: String,
    }

    Annotations {
        #[serde(rename = "DesiredTGUpdates")] updates: BTreeMap<GroupName, GroupUpdates>,
        preempted_allocs: Vec<AllocStub>,
    }

    Revert {
        #[serde(rename = "JobID")] job_id: JobId,
        job_version: u64,
        enforce_prior_version: Option<u64>,
        vault_token: String,
        /// As in [`Deregister`](super::job::Deregister).
        #[serde(skip_serializing_if = "Option::is_none")] enforce_index: Option<Index>,
    }

    SetStable { #[serde(rename = "JobID")] job_id: JobId, job_version: u64, stable: bool }

    Tag {
        #[serde(rename = "JobID")] job_id: JobId,
        name: String,
        /// `None` takes the name off whichever version has it.
        tag: Option<VersionTag>,
        version: u64,
        /// Tags the current version, whatever `version` says.
        latest: bool,
    }
}
