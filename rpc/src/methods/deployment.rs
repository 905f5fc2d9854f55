//! `Deployment.*`

use std::sync::Arc;

use drover_model::{AllocId, Deployment, DeploymentId, EvalId, GroupName, Index, JobId};

use super::alloc::AllocStubs;
use super::{messages, methods};

methods! {
    Read "Deployment.GetDeployment": GetDeployment => OneDeployment;
    Read "Deployment.List": List => Deployments;
    Read "Deployment.Allocations": Allocations => AllocStubs;
    Read "Job.Deployments": OfJob => Deployments;
    Read "Job.LatestDeployment": LatestOfJob => OneDeployment;
    Write "Deployment.Promote": Promote => DeploymentUpdate;
    Write "Deployment.Pause": Pause => DeploymentUpdate;
    Write "Deployment.Fail": Fail => DeploymentUpdate;
    Write "Deployment.SetAllocHealth": SetAllocHealth => DeploymentUpdate;
    Write "Deployment.Unblock": Unblock => DeploymentUpdate;
}

messages! {
    GetDeployment { #[serde(rename = "DeploymentID")] deployment_id: DeploymentId }

    OneDeployment { deployment: Option<Arc<Deployment>> }

    List {}

    Deployments { deployments: Vec<Arc<Deployment>> }

    Allocations { #[serde(rename = "DeploymentID")] deployment_id: DeploymentId }

    OfJob { #[serde(rename = "JobID")] job_id: JobId }

    LatestOfJob { #[serde(rename = "JobID")] job_id: JobId }

    Promote {
        #[serde(rename = "DeploymentID")] deployment_id: DeploymentId,
        all: bool,
        groups: Vec<GroupName>,
    }

    /// Or resume, if `pause` is false.
    Pause { #[serde(rename = "DeploymentID")] deployment_id: DeploymentId, pause: bool }

    Fail { #[serde(rename = "DeploymentID")] deployment_id: DeploymentId }

    SetAllocHealth {
        #[serde(rename = "DeploymentID")] deployment_id: DeploymentId,
        #[serde(rename = "HealthyAllocationIDs")] healthy: Vec<AllocId>,
        #[serde(rename = "UnhealthyAllocationIDs")] unhealthy: Vec<AllocId>,
    }

    Unblock { #[serde(rename = "DeploymentID")] deployment_id: DeploymentId }

    DeploymentUpdate {
        #[serde(rename = "EvalID")] eval_id: EvalId,
        eval_create_index: Index,
        deployment_modify_index: Index,
        reverted_job_version: Option<u64>,
    }
}
