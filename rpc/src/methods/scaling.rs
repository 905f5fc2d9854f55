//! `Scaling.*`, and the `Job` methods that scale.

use std::collections::BTreeMap;

use drover_model::{
    Extra, GroupName, Index, JobId, Namespace, ScalingEvent, ScalingPolicy, ScalingPolicyId,
};

use super::job::Submitted;
use super::{messages, methods};

methods! {
    Write "Job.Scale": Scale => Submitted;
    Read "Job.ScaleStatus": GetStatus => OneStatus;
    Read "Scaling.ListPolicies": ListPolicies => PolicyStubs;
    Read "Scaling.GetPolicy": GetPolicy => OnePolicy;
}

messages! {
    Scale {
        #[serde(rename = "JobID")] job_id: JobId,
        target: BTreeMap<String, String>,
        /// `None` only records the event.
        count: Option<i64>,
        message: String,
        error: bool,
        meta: Extra,
        /// Enforced, unless it is zero.
        job_modify_index: Index,
    }

    GetStatus { #[serde(rename = "JobID")] job_id: JobId }

    OneStatus { job_scale_status: Option<Status> }

    Status {
        #[serde(rename = "JobID")] job_id: JobId,
        namespace: Namespace,
        job_create_index: Index,
        job_modify_index: Index,
        job_stopped: bool,
        task_groups: BTreeMap<GroupName, GroupStatus>,
    }

    GroupStatus {
        desired: u32,
        placed: u32,
        running: u32,
        healthy: u32,
        unhealthy: u32,
        /// The stock CLI tells none from an empty list.
        #[serde(skip_serializing_if = "Vec::is_empty")] events: Vec<ScalingEvent>,
    }

    ListPolicies { job: JobId, #[serde(rename = "Type")] kind: String }

    PolicyStubs { policies: Vec<PolicyStub> }

    PolicyStub {
        #[serde(rename = "ID")] id: ScalingPolicyId,
        enabled: bool,
        #[serde(rename = "Type")] kind: String,
        target: BTreeMap<String, String>,
        create_index: Index,
        modify_index: Index,
    }

    GetPolicy { #[serde(rename = "ID")] id: ScalingPolicyId }

    OnePolicy { policy: Option<ScalingPolicy> }
}
