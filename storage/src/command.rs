//! The commands in the Raft log, and what comes of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, AllocReport, Arguments, DeploymentId, DrainStrategy, Eligibility, EvalId, GroupName,
    Index, Job, JobKey, JobSource, KeyId, Lock, LockId, Namespace, NamespaceInfo, Node, NodeEvent,
    NodeId, NodePool, NodeStatus, Plan, RootKey, ScalingEvent, SchedulerConfig, Sealed,
    SealedVariable, ServiceId, ServiceRegistration, Span, Time, Timestamp, Trigger, VariableKey,
    VaultAccessor, VersionTag,
};
use serde::{Deserialize, Serialize};

use crate::{AclCommand, EntryVersion, Refusal, Row};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    RegisterNode(Arc<Node>),
    SetNodeStatus {
        node: NodeId,
        status: NodeStatus,
    },
    /// Marks a node down for missing its heartbeat.
    ExpireNode(NodeId),
    DeregisterNodes(Vec<NodeId>),
    SetDrain(DrainChange),
    /// Ends the drain that began at `started_at`, and no later one.
    FinishDrain {
        node: NodeId,
        started_at: Time,
        deadline_reached: bool,
    },
    SetEligibility {
        node: NodeId,
        eligibility: Eligibility,
    },
    EvaluateNode(NodeId),
    RecordNodeEvents(BTreeMap<NodeId, Vec<NodeEvent>>),

    /// With `enforce_index`, succeeds only if that is the current version's index; 0 means no job.
    RegisterJob {
        job: Arc<Job>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<Arc<JobSource>>,
        enforce_index: Option<Index>,
        eval_priority: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        preserve: Option<Preserve>,
    },
    StopJob {
        job: JobKey,
        purge: bool,
        no_shutdown_delay: bool,
        eval_priority: Option<i32>,
    },
    EvaluateJob {
        job: JobKey,
        force_reschedule: bool,
    },
    /// `suffix` makes the new job's ID unique.
    DispatchJob {
        job: JobKey,
        arguments: Arguments,
        suffix: String,
    },
    LaunchJobs(Vec<Launch>),
    /// Launches a periodic job now, whatever its schedule and its running children.
    ForceLaunch(JobKey),
    ChangeVersion {
        job: JobKey,
        version: u64,
        change: VersionChange,
        /// With it, succeeds only if the version is still the one that the caller looked at.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seen: Option<SeenVersion>,
    },
    /// Records the event, and sets the group's count if the event has one.
    ScaleJob {
        job: JobKey,
        group: GroupName,
        event: ScalingEvent,
        enforce_index: Option<Index>,
    },

    SteerDeployment(DeploymentId, DeploymentAction),
    /// Fails those that are past their progress deadline.
    ExpireDeployments(Vec<DeploymentId>),

    ApplyPlans(Vec<Plan>),
    ReportAllocs(Vec<AllocReport>),
    /// Asks the scheduler to stop and replace these.
    MigrateAllocs {
        allocs: Vec<AllocId>,
        trigger: Trigger,
        no_shutdown_delay: bool,
    },
    /// Asks the scheduler to replace these, and to leave them running meanwhile.
    HandOverAllocs(Vec<AllocId>),

    RegisterServices(Vec<ServiceRegistration>),
    DeregisterService {
        namespace: Namespace,
        id: ServiceId,
    },

    Acl(AclCommand),
    ChangeKeyring(KeyChange),
    WriteVariable(VariableWrite),
    AddVaultAccessors(Vec<VaultAccessor>),
    /// Forgets tokens that Vault has revoked.
    RemoveVaultAccessors(Vec<String>),

    PutNamespaces(Vec<NamespaceInfo>),
    DeleteNamespaces(Vec<Namespace>),
    PutNodePools(Vec<NodePool>),
    DeleteNodePools(Vec<String>),
    SetSchedulerConfig {
        config: SchedulerConfig,
        enforce_index: Option<Index>,
    },
    /// Tells the next leader how long a node may stay silent on this one's word.
    SetLongestTtl(Span),
    Collect(Garbage),
    /// Removes evaluations, even open ones, at an operator's word.
    DeleteEvals(Vec<EvalId>),
    Restore(RestoreStep),
    /// Puts a version in force, for every entry after this one.
    Upgrade(EntryVersion),
}

/// What a new version takes over from the current one, whatever its file says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preserve {
    pub counts: bool,
    pub resources: bool,
}

/// A version's number passes to another job after a purge, and its tag can move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenVersion {
    pub job_modify_index: Index,
    pub tag: Option<String>,
}

impl From<&Job> for SeenVersion {
    fn from(job: &Job) -> Self {
        let tag = job.version_tag.as_ref().map(|tag| tag.name.clone());
        Self { job_modify_index: job.job_modify_index, tag }
    }
}

/// No step but `Finish` changes what readers see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RestoreStep {
    /// `index` is the snapshot's.
    Begin {
        index: Index,
    },
    Rows(Vec<Row>),
    Finish,
    Abandon,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DrainChange {
    pub node: NodeId,
    /// `None` ends the drain. The times in it are set as the command is applied.
    pub strategy: Option<DrainStrategy>,
    pub mark_eligible: bool,
    pub meta: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum VersionChange {
    /// Submits it again. With `from`, succeeds only if that is the current version.
    Revert {
        from: Option<u64>,
    },
    SetStable(bool),
    Tag(VersionTag),
    Untag,
}

/// What an operator can do to an active deployment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeploymentAction {
    /// These groups, or all.
    Promote(Option<Vec<GroupName>>),
    Pause,
    Resume,
    Fail,
    SetHealth {
        healthy: Vec<AllocId>,
        unhealthy: Vec<AllocId>,
    },
}

impl DeploymentAction {
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::Promote(_) => "promote",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Fail => "fail",
            Self::SetHealth { .. } => "set health of allocations for a",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeyChange {
    /// The key is active at once, unless its time to be published is still to come. With `rekey`,
    /// all variables are to move to it.
    Add {
        key: Box<RootKey>,
        rekey: bool,
    },
    /// Makes a prepublished key the active one.
    Activate(KeyId),
    /// The same variables under the active key. One that has changed since is left alone.
    Reseal(Vec<SealedVariable>),
    FinishRekeying(KeyId),
    /// With `force`, even if running tasks lose their identities.
    Remove {
        key: KeyId,
        force: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariableWrite {
    pub key: VariableKey,
    /// The index that the variable must have; 0 means that there must be none.
    pub check_index: Option<Index>,
    /// The lock that the variable must have; `None` means that it must not be locked.
    pub holder: Option<LockId>,
    pub change: VariableChange,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum VariableChange {
    /// What is `None` stays as it is.
    Put {
        items: Option<Sealed>,
        lock: Option<Lock>,
    },
    Unlock,
    Delete,
}

/// A periodic job whose time has come. It is passed over if that time is dealt with already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub job: JobKey,
    pub due: Timestamp,
}

/// Things to forget. Each is left alone if it has come back to life since it was chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Garbage {
    pub allocs: Vec<AllocId>,
    pub evals: Vec<EvalId>,
    pub deployments: Vec<DeploymentId>,
    /// Each with the index of its record when it was chosen. A job takes all its allocations and
    /// evaluations with it.
    pub jobs: Vec<(JobKey, Index)>,
    pub nodes: Vec<NodeId>,
}

pub type Outcome = Result<Applied, Refusal>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub index: Index,
    /// The evaluations that the command derived.
    pub evals: Vec<EvalId>,
    /// The positions in `ApplyPlans` of the plans that a change to their job or nodes overtook.
    pub void_plans: Vec<usize>,
    /// The job version that a failed deployment went back to.
    pub reverted_to: Option<u64>,
    /// The job that `DispatchJob` made or found, with the index that made it.
    pub dispatched: Option<(JobKey, Index)>,
}
