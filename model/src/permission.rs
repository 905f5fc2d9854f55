//! What a caller needs in order to call a method.

use crate::Level;
use crate::keyword::keywords;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Even a wrong token will do.
    Anyone,
    /// No token, or a valid one. The endpoint decides what that caller may see or do.
    Recognized,
    /// To be a node that speaks for itself: all that the call names must be its own.
    Client,
    /// To be a node, whatever the call names.
    AnyClient,
    /// To be a task, by its identity.
    Workload,
    /// To be one of the servers.
    Server,
    /// A capability in the namespace of what the call names.
    Namespace(Capability),
    /// To ask for `namespace=*`, with no token or a valid one. It covers no namespace, so it lets a
    /// list be empty for a caller who may read none.
    AllNamespaces,
    /// A capability in the node pool that the call names.
    NodePool(PoolCapability),
    Node(Access),
    /// To list CSI plugins, or to read them.
    Plugin(Level),
    Agent(Access),
    Operator(Access),
    Quota(Access),
    /// One of the operator's powers that a policy can grant alone.
    Operation(Operation),
    Management,
    AnyOf(&'static [Permission]),
    AllOf(&'static [Permission]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

keywords! {
    /// All of Nomad's, so that its policy files load. Some guard nothing that Drover has.
    Capability "unknown namespace capability" {
        Deny = "deny",
        ListJobs = "list-jobs",
        ParseJob = "parse-job",
        ReadJob = "read-job",
        SubmitJob = "submit-job",
        DispatchJob = "dispatch-job",
        ReadLogs = "read-logs",
        ReadFs = "read-fs",
        AllocExec = "alloc-exec",
        AllocNodeExec = "alloc-node-exec",
        AllocLifecycle = "alloc-lifecycle",
        ListScalingPolicies = "list-scaling-policies",
        ReadScalingPolicy = "read-scaling-policy",
        ReadJobScaling = "read-job-scaling",
        ScaleJob = "scale-job",
        RegisterJob = "register-job",
        RevertJob = "revert-job",
        DeregisterJob = "deregister-job",
        PurgeJob = "purge-job",
        EvaluateJob = "evaluate-job",
        PlanJob = "plan-job",
        TagJobVersion = "tag-job-version",
        StableJob = "stable-job",
        ForcePeriodicJob = "force-periodic-job",
        FailDeployment = "fail-deployment",
        PauseDeployment = "pause-deployment",
        PromoteDeployment = "promote-deployment",
        UnblockDeployment = "unblock-deployment",
        CancelDeployment = "cancel-deployment",
        SetAllocHealth = "set-alloc-health-deployment",
        CollectAlloc = "gc-allocation",
        PauseAlloc = "pause-allocation",
        DeleteService = "delete-service-registration",
        CsiRegisterPlugin = "csi-register-plugin",
        CsiWriteVolume = "csi-write-volume",
        CsiReadVolume = "csi-read-volume",
        CsiListVolume = "csi-list-volume",
        CsiMountVolume = "csi-mount-volume",
        HostVolumeCreate = "host-volume-create",
        HostVolumeRegister = "host-volume-register",
        HostVolumeRead = "host-volume-read",
        HostVolumeWrite = "host-volume-write",
        HostVolumeDelete = "host-volume-delete",
        SentinelOverride = "sentinel-override",
        SubmitRecommendation = "submit-recommendation",
    }

    VariableCapability "unknown variable capability" {
        Deny = "deny",
        List = "list",
        Read = "read",
        Write = "write",
        Destroy = "destroy",
    }

    PoolCapability "unknown node pool capability" {
        Deny = "deny",
        Read = "read",
        Write = "write",
        Delete = "delete",
    }

    VolumeCapability "unknown host volume capability" {
        Deny = "deny",
        MountReadOnly = "mount-readonly",
        MountReadWrite = "mount-readwrite",
    }

    Operation "unknown operator capability" {
        Deny = "deny",
        SnapshotSave = "snapshot-save",
        LicenseRead = "license-read",
        KeyringRead = "keyring-read",
        KeyringRotate = "keyring-rotate",
        KeyringDelete = "keyring-delete",
    }
}

/// What a rule can hold.
pub trait Grant: Copy + Ord {
    /// Cancels all else that any policy grants under the same pattern.
    const DENY: Self;

    /// Whether whoever has this has `wanted` too.
    fn includes(self, wanted: Self) -> bool {
        self == wanted
    }
}

impl Grant for Capability {
    const DENY: Self = Self::Deny;

    fn includes(self, wanted: Self) -> bool {
        use Capability::*;
        let broader: &[Self] = match wanted {
            ReadLogs => &[ReadFs],
            HostVolumeRead => &[HostVolumeCreate, HostVolumeRegister, HostVolumeWrite],
            HostVolumeCreate => &[HostVolumeRegister, HostVolumeWrite],
            HostVolumeRegister | HostVolumeDelete => &[HostVolumeWrite],
            ReadJobScaling | ReadScalingPolicy => &[ReadJob],
            DeregisterJob => &[SubmitJob, PurgeJob],
            ForcePeriodicJob => &[SubmitJob, DispatchJob],
            ParseJob | ScaleJob | RegisterJob | RevertJob | PurgeJob | EvaluateJob | PlanJob
            | TagJobVersion | StableJob | FailDeployment | PauseDeployment | PromoteDeployment
            | UnblockDeployment | CancelDeployment | SetAllocHealth | CollectAlloc | PauseAlloc
            | DeleteService => &[SubmitJob],
            _ => &[],
        };
        self == wanted || broader.contains(&self)
    }
}

impl Grant for VariableCapability {
    const DENY: Self = Self::Deny;

    fn includes(self, wanted: Self) -> bool {
        self == wanted || (self, wanted) == (Self::Read, Self::List)
    }
}

impl Grant for PoolCapability {
    const DENY: Self = Self::Deny;
}

impl Grant for VolumeCapability {
    const DENY: Self = Self::Deny;

    fn includes(self, wanted: Self) -> bool {
        self == wanted || (self, wanted) == (Self::MountReadWrite, Self::MountReadOnly)
    }
}

impl Grant for Operation {
    const DENY: Self = Self::Deny;
}
