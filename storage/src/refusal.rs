//! Why a command changed nothing. The texts are Nomad's, since clients and scripts match on them.

use drover_model::{
    AllocId, DeploymentId, GroupName, Index, JobId, JobKey, LimitBreach, MAX_JOB_COUNT,
    MAX_SYSBATCH_COUNT, Namespace,
};

use crate::state::with_domains;

/// What a refusal means to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    Invalid,
    NotFound,
    Denied,
    /// What the caller expected to find has changed.
    Conflict,
    /// The same call may succeed if it is made again.
    Retry,
}

/// Declares an enum of refusals, each followed by its [`RefusalKind`]. The caller writes the
/// derive, since `thiserror` would not find `.0` in a message otherwise.
macro_rules! refusals {
    (
        #[$derive:meta]
        pub enum $name:ident {$(
            $(#[$($attribute:tt)*])*
            $variant:ident $(($($tuple:tt)*))? $({$($fields:tt)*})? => $kind:ident,
        )*}
        $(domains { $($domain:ident($command:ty, $refusal:ty),)* })?
    ) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[$derive]
        pub enum $name {
            $($(#[$($attribute)*])* $variant $(($($tuple)*))? $({$($fields)*})?,)*
            $($(#[error("{0}")] $domain($refusal),)*)?
        }

        $($(impl From<$refusal> for $name {
            fn from(refusal: $refusal) -> Self {
                Self::$domain(refusal)
            }
        })*)?

        impl $name {
            pub fn kind(&self) -> crate::RefusalKind {
                match self {
                    $(Self::$variant { .. } => crate::RefusalKind::$kind,)*
                    $($(Self::$domain(refusal) => refusal.kind(),)*)?
                }
            }
        }
    };
}
pub(crate) use refusals;

with_domains! { refusals! { #[derive(thiserror::Error)] pub enum Refusal {
    #[error("node not found")]
    NodeNotFound => NotFound,
    #[error("node secret ID does not match. Not registering node.")]
    NodeSecretMismatch => Denied,
    #[error("can not set node's scheduling eligibility to eligible while it is draining")]
    NodeIsDraining => Invalid,
    #[error("a drain of this node has begun, changed or ended in the meantime")]
    DrainChanged => Conflict,
    #[error("the job has been changed or purged in the meantime")]
    JobReplaced => Conflict,
    #[error("the policy, role or token has been created, changed or deleted in the meantime")]
    AclChanged => Conflict,
    #[error("job not found")]
    JobNotFound => NotFound,
    #[error("Enforcing job modify index 0: job already exists")]
    JobExists => Invalid,
    #[error("Enforcing job modify index {0}: job does not exist")]
    JobMissing(Index) => Invalid,
    #[error(
        "Enforcing job modify index {asked}: job exists with conflicting job modify index: {found}"
    )]
    JobChanged { asked: Index, found: Index } => Invalid,
    #[error("cannot update job from type {from:?} to {to:?}")]
    JobTypeChanged { from: String, to: String } => Invalid,
    #[error("job {:?} is in nonexistent namespace {:?}", &*.0.id, &*.0.namespace)]
    JobOutsideNamespaces(JobKey) => Invalid,
    #[error("job {:?} is in nonexistent node pool {pool:?}", &*.job.id)]
    JobOutsidePools { job: JobKey, pool: String } => Invalid,
    #[error("can't evaluate {0} job")]
    JobIsParent(String) => Invalid,
    #[error("cannot update {from} job to being {to}")]
    JobRoleChanged { from: String, to: String } => Invalid,
    #[error("jobs cannot wait for each other in a cycle: {0}")]
    DependencyCycle(String) => Invalid,
    #[error("cannot wait for job {:?}, since a periodic or parameterized job never completes", &**.0)]
    WaitsForParent(JobId) => Invalid,
    #[error("job {:?} cannot be the step before a rollout, since it {why}", &**step)]
    UnfitStep { step: JobId, why: String } => Invalid,
    #[error("job scaling blocked: its latest version waits for other jobs, or its step has failed")]
    ScalingHeld => Invalid,
    #[error("parameterized job not found")]
    ParameterizedJobNotFound => NotFound,
    #[error("{0}")]
    BadDispatch(String) => Invalid,
    #[error("can't force launch non-periodic job")]
    NotPeriodic => Invalid,
    #[error("can't force launch a periodic job that is stopped, disabled or parameterized")]
    NotScheduled => Invalid,
    #[error("node pool {0} not found")]
    PoolNotFound(String) => NotFound,
    #[error("deleting node pool {0:?} is not allowed")]
    PoolIsBuiltin(String) => Invalid,
    #[error("node pool {0:?} has nodes")]
    PoolHasNodes(String) => Invalid,
    #[error("node pool {0:?} has non-terminal jobs")]
    PoolHasJobs(String) => Invalid,
    #[error("job {:?} in namespace {:?} at version {version} not found", &*job.id, &*job.namespace)]
    VersionNotFound { job: JobKey, version: u64 } => NotFound,
    #[error("Current job has version {found}; enforcing version {asked}")]
    VersionChanged { asked: u64, found: u64 } => Invalid,
    #[error("the job's version has just changed")]
    VersionOutdated => Retry,
    #[error("can't revert to current version")]
    RevertsToCurrent => Invalid,
    #[error("tag {tag:?} already exists on a different version of job {:?}", &*job.id)]
    TagTaken { job: JobKey, tag: String } => Invalid,
    #[error("task group {:?} specified for scaling does not exist in job", &**.0)]
    GroupNotFound(GroupName) => Invalid,
    #[error("group count was less than scaling policy minimum: {count} < {min}")]
    CountBelowPolicy { count: u32, min: i64 } => Invalid,
    #[error("group count was greater than scaling policy maximum: {count} > {max}")]
    CountAbovePolicy { count: u32, max: i64 } => Invalid,
    #[error("cannot preserve the count of group {:?}: {why}", &**group)]
    CountNotPreserved { group: GroupName, why: Box<Self> } => Invalid,
    #[error("jobs of type \"system\" can only be scaled between 0 and 1")]
    SystemCount => Invalid,
    #[error("jobs of type \"sysbatch\" can only be scaled between 0 and {max}", max = MAX_SYSBATCH_COUNT)]
    SysBatchCount => Invalid,
    #[error("total count was greater than configured job_max_count: {0} > {max}", max = MAX_JOB_COUNT)]
    JobTooLarge(u64) => Invalid,
    #[error("job scaling blocked due to active deployment")]
    ScalingBlocked => Invalid,
    #[error("deployment not found")]
    DeploymentNotFound => NotFound,
    #[error("can't {0} terminal deployment")]
    DeploymentOver(String) => Invalid,
    #[error("no canaries to promote")]
    NoCanaries => Invalid,
    #[error("Task group {:?} has {healthy}/{desired} healthy allocations", &**group)]
    CanariesNotHealthy { group: GroupName, healthy: u32, desired: u32 } => Invalid,
    #[error("alloc \"{alloc}\" is not part of deployment \"{deployment}\"")]
    OutsideDeployment { alloc: AllocId, deployment: DeploymentId } => Invalid,
    #[error("Unknown allocation \"{0}\"")]
    AllocNotFound(AllocId) => NotFound,
    #[error("allocation {0} has finished and cannot register services")]
    AllocFinished(AllocId) => Invalid,
    #[error("service registration not found")]
    ServiceNotFound => NotFound,
    #[error("Permission denied: that service registration is another node's")]
    ServiceOfAnotherNode => Denied,
    #[error("root key not found")]
    KeyNotFound => NotFound,
    #[error("active root key cannot be deleted - call rotate first")]
    KeyIsActive => Invalid,
    #[error("root key in use, cannot delete: it encrypts variables; rotate with -full first")]
    KeySealsVariables => Invalid,
    #[error("root key in use, cannot delete: allocations that have not ended hold its identities")]
    KeySignedLiveWork => Invalid,
    #[error("the root key has just been rotated")]
    KeyRotated => Retry,
    #[error("the variable has changed since it was read")]
    VariableChanged => Conflict,
    #[error("attempting to modify locked variable")]
    VariableLocked => Conflict,
    #[error("namespace {:?} contains at least one variable", &**.0)]
    NamespaceHasVariables(Namespace) => Invalid,
    #[error("namespace not found")]
    NamespaceNotFound => NotFound,
    #[error("can not delete default namespace")]
    NamespaceIsDefault => Invalid,
    #[error("namespace {:?} contains at least one non-terminal job {:?}", &*.0.namespace, &*.0.id)]
    NamespaceInUse(JobKey) => Invalid,
    #[error("{0}")]
    NamespaceLimit(LimitBreach) => Invalid,
    #[error("the configuration has changed since it was read")]
    ConfigChanged => Conflict,
    #[error("no restore is under way")]
    NoRestore => Invalid,
}}}
