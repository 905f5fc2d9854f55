//! `Job.Runs`, which is Drover's own: the history of a job's allocations.

use drover_model::{JobId, Run, Timestamp};

use super::{messages, methods};

methods! {
    Read "Job.Runs": List => Runs;
}

messages! {
    List {
        #[serde(rename = "JobID")] job_id: JobId,
        /// Only those that failed or were lost.
        failed: bool,
        /// Only those that ended at this time or later.
        since: Option<Timestamp>,
        /// Asks for the end of each failed task's standard error.
        stderr: bool,
    }

    Runs { runs: Vec<Run> }
}
