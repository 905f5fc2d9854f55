//! `Job.Statuses`: jobs with what a dashboard shows of each.

use drover_model::{
    AllocId, ClientStatus, DeploymentId, DeploymentStatus, EvalId, GroupName, Index, JobId,
    JobStatus, JobType, Namespace, NodeId, Timestamp,
};

use super::{messages, methods};

methods! {
    Read "Job.Statuses": List => Statuses;
}

messages! {
    /// With no jobs named, it is about all.
    List { jobs: Vec<JobRef>, include_children: bool }

    JobRef { #[serde(rename = "ID")] id: JobId, namespace: Namespace }

    Statuses { jobs: Vec<Status> }

    Status {
        #[serde(rename = "ID")] id: JobId,
        namespace: Namespace,
        name: String,
        #[serde(rename = "Type")] kind: JobType,
        node_pool: String,
        datacenters: Vec<String>,
        priority: i32,
        version: u64,
        submit_time: Timestamp,
        modify_index: Index,
        allocs: Vec<Alloc>,
        group_count_sum: u64,
        /// `None` unless the job is periodic or parameterized.
        child_statuses: Option<Vec<JobStatus>>,
        #[serde(rename = "ParentID")] parent_id: JobId,
        latest_deployment: Option<Deployment>,
        stop: bool,
        is_pack: bool,
        status: JobStatus,
    }

    Alloc {
        #[serde(rename = "ID")] id: AllocId,
        group: GroupName,
        client_status: ClientStatus,
        #[serde(rename = "NodeID")] node_id: NodeId,
        deployment_status: Health,
        job_version: u64,
        #[serde(rename = "FollowupEvalID")] followup_eval_id: EvalId,
    }

    Health { canary: bool, healthy: Option<bool> }

    Deployment {
        #[serde(rename = "ID")] id: DeploymentId,
        is_active: bool,
        job_version: u64,
        status: DeploymentStatus,
        status_description: String,
        all_auto_promote: bool,
        requires_promotion: bool,
    }
}
