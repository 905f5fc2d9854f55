//! `Job.*` and `Periodic.*`

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    ChildSummary, Dependencies, EvalId, Explanation, GroupName, GroupSummary, Index, Job, JobId,
    JobProblems, JobSource, JobStatus, JobType, Namespace, Payload, RunOutcome, Timestamp,
};

use super::alloc::AllocStubs;
use super::eval::Evals;
use super::{messages, methods};

methods! {
    Write "Job.Register": Register => Submitted;
    Write "Job.Deregister": Deregister => Submitted;
    Write "Job.Evaluate": Evaluate => Submitted;
    Write "Job.Dispatch": Dispatch => Dispatched;
    Write "Periodic.Force": ForceLaunch => Submitted;
    Read "Job.Explain": Explain => OneExplanation;
    Read "Job.Dependencies": GetDependencies => OneDependencies;
    Status "Job.Validate": Validate => Validation;
    Read "Job.GetJob": GetJob => OneJob;
    Read "Job.List": List => JobStubs;
    Read "Job.Summary": GetSummary => OneSummary;
    Read "Job.Allocations": Allocations => AllocStubs;
    Read "Job.Evaluations": Evaluations => Evals;
    Read "Job.GetJobSubmission": GetSubmission => OneSubmission;
    Read "Job.GetActions": GetActions => Actions;
}

messages! {
    Register {
        job: Option<Job>,
        submission: Option<Arc<JobSource>>,
        enforce_index: bool,
        job_modify_index: Index,
        eval_priority: i32,
        preserve_counts: bool,
        preserve_resources: bool,
    }

    Deregister {
        #[serde(rename = "JobID")] job_id: JobId,
        purge: bool,
        no_shutdown_delay: bool,
        eval_priority: i32,
        /// Drover's own. With it, the call fails unless this is still the `JobModifyIndex`.
        #[serde(skip_serializing_if = "Option::is_none")] enforce_index: Option<Index>,
    }

    Evaluate { #[serde(rename = "JobID")] job_id: JobId, eval_options: EvalOptions }

    EvalOptions { force_reschedule: bool }

    Submitted {
        #[serde(rename = "EvalID")] eval_id: EvalId,
        eval_create_index: Index,
        job_modify_index: Index,
        warnings: String,
    }

    Dispatch {
        #[serde(rename = "JobID")] job_id: JobId,
        payload: Payload,
        meta: BTreeMap<String, String>,
        priority: i32,
        id_prefix_template: String,
        idempotency_token: String,
        /// As in [`Deregister`].
        #[serde(skip_serializing_if = "Option::is_none")] enforce_index: Option<Index>,
    }

    Dispatched {
        #[serde(rename = "DispatchedJobID")] job_id: JobId,
        #[serde(rename = "EvalID")] eval_id: EvalId,
        eval_create_index: Index,
        job_create_index: Index,
    }

    ForceLaunch {
        #[serde(rename = "JobID")] job_id: JobId,
        /// As in [`Deregister`].
        #[serde(skip_serializing_if = "Option::is_none")] enforce_index: Option<Index>,
    }

    /// Drover's own: why allocations are not placed.
    Explain { #[serde(rename = "JobID")] job_id: JobId }

    OneExplanation { explanation: Option<Explanation> }

    /// Drover's own: what the current version waits for.
    GetDependencies { #[serde(rename = "JobID")] job_id: JobId }

    OneDependencies { dependencies: Option<Dependencies> }

    Validate { job: Option<Job> }

    Validation {
        validation_errors: Vec<String>,
        error: String,
        warnings: String,
        /// Without it the stock CLI says that it reached no agent. Nomad's servers set it too, and
        /// leave a driver's `config` to the client as well.
        driver_config_validated: bool,
    }

    GetJob { #[serde(rename = "JobID")] job_id: JobId }

    OneJob { job: Option<Job> }

    List { fields: StubFields }

    StubFields { meta: bool }

    JobStubs { jobs: Vec<JobStub> }

    JobStub {
        #[serde(rename = "ID")] id: JobId,
        #[serde(rename = "ParentID")] parent_id: JobId,
        name: String,
        namespace: Namespace,
        datacenters: Vec<String>,
        node_pool: String,
        #[serde(rename = "Type")] kind: JobType,
        priority: i32,
        periodic: bool,
        parameterized_job: bool,
        stop: bool,
        status: JobStatus,
        job_summary: Summary,
        #[serde(skip_serializing_if = "Option::is_none")] meta: Option<BTreeMap<String, String>>,
        create_index: Index,
        modify_index: Index,
        job_modify_index: Index,
        submit_time: Timestamp,
    }

    GetSummary { #[serde(rename = "JobID")] job_id: JobId }

    OneSummary { job_summary: Option<Summary> }

    Summary {
        #[serde(rename = "JobID")] job_id: JobId,
        namespace: Namespace,
        summary: BTreeMap<GroupName, GroupSummary>,
        children: ChildSummary,
        /// Drover's addition: how a batch job has ended.
        #[serde(skip_serializing_if = "Option::is_none")] outcome: Option<RunOutcome>,
        create_index: Index,
        modify_index: Index,
    }

    Allocations {
        #[serde(rename = "JobID")] job_id: JobId,
        /// Includes those of a purged job of the same name.
        all: bool,
    }

    Evaluations { #[serde(rename = "JobID")] job_id: JobId }

    GetSubmission { #[serde(rename = "JobID")] job_id: JobId, version: u64 }

    OneSubmission { submission: Option<Submission> }

    Submission {
        #[serde(flatten)] source: Arc<JobSource>,
        #[serde(rename = "JobID")] job_id: JobId,
        namespace: Namespace,
        version: u64,
        job_modify_index: Index,
    }

    GetActions { #[serde(rename = "JobID")] job_id: JobId }

    Actions { actions: Vec<Action> }

    Action {
        name: String,
        command: String,
        args: Vec<String>,
        task_group_name: GroupName,
        task_name: String,
    }
}

impl Validation {
    pub fn passed(warnings: String) -> Self {
        Self { warnings, driver_config_validated: true, ..Self::default() }
    }
}

impl From<&JobProblems> for Validation {
    fn from(problems: &JobProblems) -> Self {
        let (validation_errors, error) = (problems.list().to_vec(), problems.to_string());
        Self { validation_errors, error, ..Self::passed(String::new()) }
    }
}
