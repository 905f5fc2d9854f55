//! The units that are stored and sent in snapshots. All else in the state is derived from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Deployment, DeploymentId, EvalId, Evaluation, GroupName, GroupSummary,
    Index, Job, JobId, JobKey, JobScaling, JobSource, JobStatus, KeyId, Namespace, NamespaceInfo,
    Node, NodeId, NodePool, RootKey, SchedulerConfig, SealedVariable, ServiceId,
    ServiceRegistration, Span, Timestamp, VariableKey, VaultAccessor,
};
use serde::{Deserialize, Serialize};

use crate::acl::{AclKey, AclRow};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Row {
    Node(Arc<Node>),
    Job(Arc<JobRecord>),
    JobVersion(Arc<Job>),
    Submission(Submission),
    Alloc(Arc<Allocation>),
    Eval(Arc<Evaluation>),
    Deployment(Arc<Deployment>),
    Scaling(Arc<JobScaling>),
    Service(Arc<ServiceRegistration>),
    Acl(AclRow),
    RootKey(Arc<RootKey>),
    Variable(Arc<SealedVariable>),
    VaultAccessor(Arc<VaultAccessor>),
    Namespace(Arc<NamespaceInfo>),
    NodePool(Arc<NodePool>),
    SchedulerConfig(Arc<SchedulerConfig>),
    LongestTtl(Span),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[allow(clippy::enum_variant_names, reason = "each is named as its row is")]
pub(crate) enum Key {
    Node(NodeId),
    Job(JobKey),
    JobVersion(JobKey, Index),
    Submission(JobKey, Index),
    Alloc(AllocId),
    Eval(EvalId),
    Deployment(DeploymentId),
    Scaling(JobKey),
    Service(Namespace, ServiceId),
    Acl(AclKey),
    RootKey(KeyId),
    Variable(VariableKey),
    VaultAccessor(String),
    Namespace(Namespace),
    NodePool(String),
    SchedulerConfig,
    LongestTtl,
}

impl Row {
    /// What operators call rows of its kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Node(_) => "Nodes",
            Self::Job(_) => "Jobs",
            Self::JobVersion(_) => "Job versions",
            Self::Submission(_) => "Job sources",
            Self::Alloc(_) => "Allocations",
            Self::Eval(_) => "Evaluations",
            Self::Deployment(_) => "Deployments",
            Self::Scaling(_) => "Scaling records",
            Self::Service(_) => "Service registrations",
            Self::Acl(AclRow::Policy(_)) => "ACL policies",
            Self::Acl(AclRow::Role(_)) => "ACL roles",
            Self::Acl(AclRow::Token(_)) => "ACL tokens",
            Self::RootKey(_) => "Root keys",
            Self::Variable(_) => "Variables",
            Self::VaultAccessor(_) => "Vault token accessors",
            Self::Namespace(_) => "Namespaces",
            Self::NodePool(_) => "Node pools",
            Self::Acl(AclRow::Bootstrap(_)) | Self::SchedulerConfig(_) | Self::LongestTtl(_) => {
                "Settings"
            }
        }
    }

    pub(crate) fn key(&self) -> Key {
        match self {
            Self::Node(node) => Key::Node(node.id),
            Self::Job(record) => Key::Job(record.key.clone()),
            Self::JobVersion(job) => Key::JobVersion(job.key(), job.job_modify_index),
            Self::Submission(row) => Key::Submission(row.job.clone(), row.job_modify_index),
            Self::Alloc(alloc) => Key::Alloc(alloc.id),
            Self::Eval(eval) => Key::Eval(eval.id),
            Self::Deployment(deployment) => Key::Deployment(deployment.id),
            Self::Scaling(scaling) => Key::Scaling(scaling.job.clone()),
            Self::Service(service) => Key::Service(service.namespace.clone(), service.id.clone()),
            Self::Acl(row) => Key::Acl(row.key()),
            Self::RootKey(key) => Key::RootKey(key.id),
            Self::Variable(variable) => Key::Variable(variable.meta.key()),
            Self::VaultAccessor(token) => Key::VaultAccessor(token.accessor.clone()),
            Self::Namespace(namespace) => Key::Namespace(namespace.name.clone()),
            Self::NodePool(pool) => Key::NodePool(pool.name.clone()),
            Self::SchedulerConfig(_) => Key::SchedulerConfig,
            Self::LongestTtl(_) => Key::LongestTtl,
        }
    }
}

/// What changes about a job between its versions, kept apart so that a version is written once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub key: JobKey,
    /// The current version.
    pub job_modify_index: Index,
    pub status: JobStatus,
    /// What its allocations no longer show: those waiting for room, and those collected.
    pub absent: BTreeMap<GroupName, GroupSummary>,
    /// Copies from the job, since rows load in any order and the state indexes these.
    pub parent: JobId,
    pub idempotency_token: String,
    /// How many jobs it has launched or dispatched.
    pub children: u64,
    /// Its schedule is dealt with up to this time.
    pub launched_until: Timestamp,
    pub modify_index: Index,
    pub modify_time: Timestamp,
}

/// A job version's source, kept apart so that it is not sent to nodes. It goes with its version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    pub job: JobKey,
    pub job_modify_index: Index,
    pub source: Arc<JobSource>,
}
