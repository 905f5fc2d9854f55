//! The catalog of the state: its tables, watch topics, domains of commands, and event names.
//!
//! "Adding a table" in `docs/architecture.md` says how to extend it.

mod acl;
mod alloc;
mod capacity;
mod children;
mod cohort;
mod csi;
mod dependencies;
mod deployment;
mod eval;
mod gate;
mod history;
mod host_volume;
mod incoming;
mod job;
mod job_health;
mod listing;
mod node;
mod quota;
mod rebalance;
mod scaling;
mod secrets;
mod service;
mod settings;
mod table;
mod trust;

use std::sync::Arc;

use drover_model::*;

pub use self::acl::*;
pub use self::cohort::Cohort;
pub use self::gate::{Gate, GateStage};
pub use self::history::{HistoryPeriod, HistoryRow};
pub(crate) use self::job::counter_for;
pub use self::job::{JobRecord, Submission};
pub use self::node::Assignment;
pub(crate) use self::quota::AllocShares;
pub use self::quota::{QuotaCommand, QuotaRefusal};
pub(crate) use self::table::{Changes, adjust};
use self::table::{RowChange, Topics, tables};
pub use self::trust::{TrustCommand, TrustRefusal};
use crate::event::{EventName, Events};

tables! {
    for row, state;

    Nodes {
        name: "Nodes", field: nodes, range: nodes, row: Node(Arc<Node>),
        key: NodeId = row.id, modify_index: row.modify_index,
        events: node::EVENTS, indexes: node::Indexes, on_change: node_changed,
    }
    Jobs {
        name: "Jobs", field: jobs, range: job_records, row: Job(Arc<JobRecord>),
        key: JobKey = row.key.clone(), modify_index: row.modify_index,
        events: job::EVENTS, indexes: job::Indexes, on_change: job_changed,
    }
    JobVersions {
        name: "Job versions", field: job_versions, row: JobVersion(Arc<Job>),
        key: (JobKey, Index) = (row.key(), row.job_modify_index), modify_index: row.modify_index,
        events: job::VERSION_EVENTS, indexes: job::VersionIndexes, on_change: job_version_changed,
    }
    Submissions {
        name: "Job sources", field: submissions, row: Submission(Submission),
        key: (JobKey, Index) = (row.job.clone(), row.job_modify_index), modify_index: 0,
        events: Events::NONE, on_change: submission_changed,
    }
    Allocs {
        name: "Allocations", field: allocs, range: allocs, row: Alloc(Arc<Allocation>),
        key: AllocId = row.id, modify_index: row.modify_index,
        events: alloc::EVENTS, indexes: alloc::Indexes, on_change: alloc_changed,
    }
    Evals {
        name: "Evaluations", field: evals, range: evals, row: Eval(Arc<Evaluation>),
        key: EvalId = row.id, modify_index: row.modify_index,
        events: eval::EVENTS, indexes: eval::Indexes, on_change: eval_changed,
    }
    Deployments {
        name: "Deployments", field: deployments, range: deployments,
        row: Deployment(Arc<Deployment>),
        key: DeploymentId = row.id, modify_index: row.modify_index,
        events: deployment::EVENTS, indexes: deployment::Indexes, on_change: deployment_changed,
    }
    Rebalances {
        name: "Rebalances", field: rebalances, range: rebalances, row: Rebalance(Arc<Rebalance>),
        key: JobKey = row.job_key(), modify_index: row.modify_index,
        events: Events::NONE, indexes: rebalance::Indexes, on_change: rebalance_changed,
    }
    Scaling {
        name: "Scaling records", field: scaling, row: Scaling(Arc<JobScaling>),
        key: JobKey = row.job.clone(), modify_index: 0,
        events: Events::NONE, on_change: scaling_changed,
    }
    /// Its rows go to the disk instead. A state has them only on its way from a snapshot file to a
    /// new database.
    History {
        name: row.kind(), field: history, row: History(HistoryRow),
        key: (RunKey, u8) = row.key(), modify_index: 0,
        events: Events::NONE,
    }
    /// Changes with every row of the history.
    HistoryPeriods {
        name: "History periods", field: history_periods, range: history_periods,
        row: HistoryPeriod(HistoryPeriod), key: Timestamp = row.first, modify_index: 0,
        events: Events::NONE,
    }
    AwaitedStderr {
        name: "Runs that await standard error", field: awaited_stderr, range: awaited_stderr,
        row: AwaitedStderr(RunKey), key: AllocId = row.alloc, modify_index: 0,
        events: Events::NONE,
    }
    Services {
        name: "Service registrations", field: services, row: Service(Arc<ServiceRegistration>),
        key: (Namespace, ServiceId) = (row.namespace.clone(), row.id.clone()),
        modify_index: row.modify_index,
        events: service::EVENTS, indexes: service::Indexes, on_change: service_changed,
    }
    /// Also changes with the nodes and the jobs that run a plugin.
    CsiPlugins {
        name: "CSI plugins", field: csi_plugins, range: csi_plugins,
        row: CsiPlugin(Arc<CsiPluginSummary>),
        key: CsiPluginId = row.id.clone(), modify_index: row.modify_index,
        events: csi::plugin::EVENTS, indexes: csi::plugin::Indexes, on_change: csi_plugin_changed,
    }
    CsiVolumes {
        name: "CSI volumes", field: csi_volumes, range: csi_volumes, row: CsiVolume(Arc<CsiVolume>),
        key: CsiVolumeKey = row.key(), modify_index: row.modify_index,
        events: csi::volume::EVENTS, indexes: csi::volume::Indexes, on_change: csi_volume_changed,
    }
    /// Also changes with the allocations that hold them.
    CsiClaims {
        name: "CSI claims", field: csi_claims, row: CsiClaim(Arc<CsiClaim>),
        key: CsiClaimKey = row.key(), modify_index: row.modify_index,
        events: Events::NONE, indexes: csi::claim::Indexes, on_change: csi_claim_changed,
    }
    /// Also changes with namespaces, node pools and quotas, which other regions copy together with it.
    Acl {
        name: row.kind(), field: acl, row: Acl(AclRow),
        key: AclKey = row.key(), modify_index: row.modify_index(),
        events: acl::EVENTS, indexes: Acl, on_change: acl_changed,
    }
    Keyring {
        name: "Root keys", field: root_keys, row: RootKey(Arc<RootKey>),
        key: KeyId = row.id, modify_index: row.modify_index,
        events: Events::NONE,
    }
    Variables {
        name: "Variables", field: variables, range: variables, row: Variable(Arc<SealedVariable>),
        key: VariableKey = row.meta.key(), modify_index: row.meta.modify_index,
        events: secrets::VARIABLE_EVENTS, indexes: secrets::VariableIndexes,
        on_change: variable_changed,
    }
    VaultAccessors {
        name: "Vault token accessors", field: vault_accessors,
        row: VaultAccessor(Arc<VaultAccessor>), key: String = row.accessor.clone(), modify_index: 0,
        events: Events::NONE,
    }
    Namespaces {
        name: "Namespaces", field: namespaces, row: Namespace(Arc<NamespaceInfo>),
        key: Namespace = row.name.clone(), modify_index: row.modify_index,
        events: Events::NONE, on_change: namespace_changed, builtin: [NamespaceInfo::builtin()],
    }
    NodePools {
        name: "Node pools", field: node_pools, row: NodePool(Arc<NodePool>),
        key: String = row.name.clone(), modify_index: row.modify_index,
        events: node::POOL_EVENTS, on_change: pool_changed, builtin: NodePool::builtin(),
    }
    /// Also changes when a namespace takes another quota.
    Quotas {
        name: "Quotas", field: quotas, row: Quota(Arc<Quota>),
        key: QuotaName = row.spec.name.clone(), modify_index: row.spec.modify_index,
        events: Events::NONE, indexes: quota::Accounts, on_change: quota_changed,
    }
    /// Also changes as allocations mount the volumes and end.
    HostVolumes {
        name: "Host volumes", field: host_volumes, range: host_volumes,
        row: HostVolume(Arc<HostVolume>),
        key: HostVolumeId = row.id, modify_index: row.modify_index,
        events: host_volume::EVENTS, indexes: host_volume::Indexes, on_change: host_volume_changed,
    }
    HostVolumeClaims {
        name: "Host volume claims", field: host_volume_claims, range: host_volume_claims,
        row: HostVolumeClaim(Arc<HostVolumeClaim>),
        key: VolumeClaimId = row.id, modify_index: row.modify_index,
        events: Events::NONE, indexes: host_volume::ClaimIndexes,
        on_change: host_volume_claim_changed,
    }
    SchedulerConfig {
        name: "Settings", field: scheduler_config, row: SchedulerConfig(Arc<SchedulerConfig>),
        key: () = (), modify_index: row.modify_index,
        events: Events::NONE, on_change: config_changed, builtin: [SchedulerConfig::default()],
    }
    LongestTtl {
        name: "Settings", field: longest_ttl, row: LongestTtl(Span),
        key: () = (), modify_index: 0,
        events: Events::NONE, builtin: [Span::ZERO],
    }
    Authority {
        name: "Certificate authority", field: authority, row: Authority(Arc<Authority>),
        key: () = (), modify_index: 0,
        events: Events::NONE,
    }
    JoinTokens {
        name: "Join tokens", field: join_tokens, range: join_tokens, row: JoinToken(JoinToken),
        key: JoinTokenId = row.id, modify_index: 0,
        events: Events::NONE,
    }
    Machines {
        name: "Machines", field: machines, range: machines, row: Machine(Arc<Machine>),
        key: MachineKey = row.key(), modify_index: 0,
        events: Events::NONE,
    }
    Autopilot {
        name: "Settings", field: autopilot_config, row: AutopilotConfig(AutopilotConfig),
        key: () = (), modify_index: row.modify_index,
        events: Events::NONE,
    }

    // Each gives the index of its last change. Once its row is gone, the table's index stands in.
    @keyed_topics {
        Node(id: NodeId) in Nodes => state.node(*id).map(|node| node.modify_index),
        NodeAllocs(id: NodeId) in Nodes => state.nodes.indexes.allocs.get(id).map(|it| it.changed),
        /// Which allocations a node has, and which version of each it should fetch. A client's own
        /// reports do not change it.
        Assignments(id: NodeId) in Nodes
            => state.nodes.indexes.allocs.get(id).map(|it| it.assigned),
        Alloc(id: AllocId) in Allocs => state.alloc(*id).map(|alloc| alloc.modify_index),
        Eval(id: EvalId) in Evals => state.eval(*id).map(|eval| eval.modify_index),
        Deployment(id: DeploymentId) in Deployments
            => state.deployment(*id).map(|it| it.modify_index),
        /// A job with its versions, allocations, evaluations, deployments and scaling events.
        Job(key: JobKey) in Jobs => state.jobs.indexes.work.get(key).map(|job| job.changed),
        Service(namespace: Namespace, name: ServiceName) in Services
            => state.service_index(namespace, name).map(|service| service.changed),
        Variable(key: VariableKey) in Variables
            => state.variable(key).map(|it| it.meta.modify_index),
    }

    // These change when an `on_change` method touches them.
    @other_topics {
        ScalingPolicies,
        QuotaUsage,
        /// Anything that may bring the next periodic launch forward.
        Schedules,
        /// Anything that may let a blocked evaluation place more. `State::freed_after` says where.
        Capacity,
    }
}

/// Gives each domain a variant of its name in both [`crate::Command`] and [`crate::Refusal`].
macro_rules! with_domains {
    ($declare:ident! { $($declaration:tt)* }) => {
        $declare! { $($declaration)* domains {
            Acl(crate::AclCommand, crate::AclRefusal),
            HostVolume(crate::HostVolumeCommand, crate::HostVolumeRefusal),
            Trust(crate::TrustCommand, crate::TrustRefusal),
            Csi(crate::CsiCommand, crate::CsiRefusal),
            Quota(crate::QuotaCommand, crate::QuotaRefusal),
        } }
    };
}
pub(crate) use with_domains;

keywords! {
    /// What an event is about. The events of one index come in this order.
    EventTopic "unknown topic" {
        Job = "Job",
        Evaluation = "Evaluation",
        Deployment = "Deployment",
        Allocation = "Allocation",
        Service = "Service",
        CsiVolume = "CSIVolume",
        CsiPlugin = "CSIPlugin",
        Variable = "Variable",
        Node = "Node",
        NodePool = "NodePool",
        HostVolume = "HostVolume",
        AclPolicy = "ACLPolicy",
        AclRole = "ACLRole",
        AclToken = "ACLToken",
        AuthMethod = "ACLAuthMethod",
        BindingRule = "ACLBindingRule",
        /// Drover's own: the servers.
        Member = "Member",
    }

    /// What caused an event. One cause may touch several topics.
    EventType "unknown event type" {
        JobRegistered = "JobRegistered",
        JobDeregistered = "JobDeregistered",
        JobCollected = "JobBatchDeregistered",
        EvaluationUpdated = "EvaluationUpdated",
        PlanResult = "PlanResult",
        DeploymentStatusUpdate = "DeploymentStatusUpdate",
        DeploymentPromotion = "DeploymentPromotion",
        DeploymentAllocHealth = "DeploymentAllocHealth",
        AllocationUpdated = "AllocationUpdated",
        AllocationMoved = "AllocationUpdateDesiredStatus",
        ServiceRegistration = "ServiceRegistration",
        ServiceDeregistration = "ServiceDeregistration",
        CsiVolumeRegistered = "CSIVolumeRegistered",
        CsiVolumeDeregistered = "CSIVolumeDeregistered",
        CsiVolumeClaim = "CSIVolumeClaim",
        VariableUpdated = "VariableUpdated",
        NodeRegistration = "NodeRegistration",
        NodeDeregistration = "NodeDeregistration",
        NodeDrain = "NodeDrain",
        NodeEvent = "NodeStreamEvent",
        NodePoolUpserted = "NodePoolUpserted",
        NodePoolDeleted = "NodePoolDeleted",
        HostVolumeRegistered = "HostVolumeRegistered",
        HostVolumeDeleted = "HostVolumeDeleted",
        AclPolicyUpserted = "ACLPolicyUpserted",
        AclPolicyDeleted = "ACLPolicyDeleted",
        AclRoleUpserted = "ACLRoleUpserted",
        AclRoleDeleted = "ACLRoleDeleted",
        AclTokenUpserted = "ACLTokenUpserted",
        AclTokenDeleted = "ACLTokenDeleted",
        AuthMethodUpserted = "ACLAuthMethodUpserted",
        AuthMethodDeleted = "ACLAuthMethodDeleted",
        BindingRuleUpserted = "ACLBindingRuleUpserted",
        BindingRuleDeleted = "ACLBindingRuleDeleted",
        MemberJoined = "MemberJoined",
        MemberUpdated = "MemberUpdated",
        MemberLeft = "MemberLeft",
        MemberFailed = "MemberFailed",
        MemberReaped = "MemberReaped",
        LeaderElected = "LeaderElected",
        LeaderLost = "LeaderLost",
        QuorumLost = "QuorumLost",
        QuorumRegained = "QuorumRegained",
    }
}

impl EventTopic {
    /// The name under which an event's payload has its subject.
    pub fn payload_key(self) -> &'static str {
        match self {
            Self::CsiVolume | Self::HostVolume => "Volume",
            Self::CsiPlugin => "Plugin",
            Self::Variable => "Metadata",
            Self::AuthMethod => "AuthMethod",
            _ => self.as_str(),
        }
    }

    /// What a subscriber needs. A capability is checked again in each event's own namespace.
    pub fn permission(self) -> Permission {
        use EventTopic::*;
        match self {
            Job | Evaluation | Deployment | Allocation | Service => {
                Permission::Namespace(Capability::ReadJob)
            }
            HostVolume => Permission::Namespace(Capability::HostVolumeRead),
            CsiVolume => Permission::Namespace(Capability::CsiReadVolume),
            CsiPlugin => Permission::Plugin(Level::Read),
            // Each event needs the right to list its own path.
            Variable => Permission::Recognized,
            Node | Member => Permission::Node(Access::Read),
            NodePool | AclPolicy | AclRole | AclToken => Permission::Management,
            AuthMethod | BindingRule => Permission::Management,
        }
    }
}
