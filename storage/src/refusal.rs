//! Why a command changed nothing.

use drover_model::{AllocId, DeploymentId, GroupName, Index, JobKey, MAX_JOB_COUNT, Namespace};
use serde::{Deserialize, Serialize};

use crate::AclRefusal;

/// The texts are Nomad's, since clients and scripts match on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("node not found")]
    NodeNotFound,
    #[error("node secret ID does not match. Not registering node.")]
    NodeSecretMismatch,
    #[error("can not set node's scheduling eligibility to eligible while it is draining")]
    NodeIsDraining,
    #[error("job not found")]
    JobNotFound,
    #[error("Enforcing job modify index 0: job already exists")]
    JobExists,
    #[error("Enforcing job modify index {0}: job does not exist")]
    JobMissing(Index),
    #[error(
        "Enforcing job modify index {asked}: job exists with conflicting job modify index: {found}"
    )]
    JobChanged { asked: Index, found: Index },
    #[error("cannot update job from type {from:?} to {to:?}")]
    JobTypeChanged { from: String, to: String },
    #[error("job {:?} is in nonexistent namespace {:?}", &*.0.id, &*.0.namespace)]
    JobOutsideNamespaces(JobKey),
    #[error("job {:?} is in nonexistent node pool {pool:?}", &*.job.id)]
    JobOutsidePools { job: JobKey, pool: String },
    #[error("can't evaluate {0} job")]
    JobIsParent(String),
    #[error("cannot update {from} job to being {to}")]
    JobRoleChanged { from: String, to: String },
    #[error("parameterized job not found")]
    ParameterizedJobNotFound,
    #[error("{0}")]
    BadDispatch(String),
    #[error("can't force launch non-periodic job")]
    NotPeriodic,
    #[error("can't force launch a periodic job that is stopped, disabled or parameterized")]
    NotScheduled,
    #[error("node pool {0} not found")]
    PoolNotFound(String),
    #[error("deleting node pool {0:?} is not allowed")]
    PoolIsBuiltin(String),
    #[error("node pool {0:?} has nodes")]
    PoolHasNodes(String),
    #[error("node pool {0:?} has non-terminal jobs")]
    PoolHasJobs(String),
    #[error("job {:?} in namespace {:?} at version {version} not found", &*job.id, &*job.namespace)]
    VersionNotFound { job: JobKey, version: u64 },
    #[error("Current job has version {found}; enforcing version {asked}")]
    VersionChanged { asked: u64, found: u64 },
    #[error("the job's version has just changed")]
    VersionOutdated,
    #[error("can't revert to current version")]
    RevertsToCurrent,
    #[error("tag {tag:?} already exists on a different version of job {:?}", &*job.id)]
    TagTaken { job: JobKey, tag: String },
    #[error("task group {:?} specified for scaling does not exist in job", &**.0)]
    GroupNotFound(GroupName),
    #[error("group count was less than scaling policy minimum: {count} < {min}")]
    CountBelowPolicy { count: u32, min: i64 },
    #[error("group count was greater than scaling policy maximum: {count} > {max}")]
    CountAbovePolicy { count: u32, max: i64 },
    #[error("cannot preserve the count of group {:?}: {why}", &**group)]
    CountNotPreserved { group: GroupName, why: Box<Self> },
    #[error("jobs of type \"system\" can only be scaled between 0 and 1")]
    SystemCount,
    #[error("total count was greater than configured job_max_count: {0} > {max}", max = MAX_JOB_COUNT)]
    JobTooLarge(u64),
    #[error("job scaling blocked due to active deployment")]
    ScalingBlocked,
    #[error("deployment not found")]
    DeploymentNotFound,
    #[error("can't {0} terminal deployment")]
    DeploymentOver(String),
    #[error("no canaries to promote")]
    NoCanaries,
    #[error("Task group {:?} has {healthy}/{desired} healthy allocations", &**group)]
    CanariesNotHealthy { group: GroupName, healthy: u32, desired: u32 },
    #[error("alloc \"{alloc}\" is not part of deployment \"{deployment}\"")]
    OutsideDeployment { alloc: AllocId, deployment: DeploymentId },
    #[error("Unknown allocation \"{0}\"")]
    AllocNotFound(AllocId),
    #[error("allocation {0} has finished and cannot register services")]
    AllocFinished(AllocId),
    #[error("service registration not found")]
    ServiceNotFound,
    #[error("Permission denied: that service registration is another node's")]
    ServiceOfAnotherNode,
    #[error(transparent)]
    Acl(#[from] AclRefusal),
    #[error("root key not found")]
    KeyNotFound,
    #[error("active root key cannot be deleted - call rotate first")]
    KeyIsActive,
    #[error("root key in use, cannot delete: it encrypts variables; rotate with -full first")]
    KeySealsVariables,
    #[error("root key in use, cannot delete: allocations that have not ended hold its identities")]
    KeySignedLiveWork,
    #[error("the root key has just been rotated")]
    KeyRotated,
    #[error("the variable has changed since it was read")]
    VariableChanged,
    #[error("attempting to modify locked variable")]
    VariableLocked,
    #[error("namespace {:?} contains at least one variable", &**.0)]
    NamespaceHasVariables(Namespace),
    #[error("namespace not found")]
    NamespaceNotFound,
    #[error("can not delete default namespace")]
    NamespaceIsDefault,
    #[error("namespace {:?} contains at least one non-terminal job {:?}", &*.0.namespace, &*.0.id)]
    NamespaceInUse(JobKey),
    #[error("the scheduler configuration has changed since it was read")]
    ConfigChanged,
    #[error("no restore is under way")]
    NoRestore,
}
