//! What a call is about. It decides in which namespace, or on which node, the caller needs rights.

use std::collections::BTreeMap;

use drover_model::{
    AccessorId, AllocId, AllocReport, DeploymentId, EvalId, Job, JobId, Namespace, Node, NodeEvent,
    NodeId, PolicyName, RoleId, ScalingPolicyId, ServiceId, ServiceRegistration,
};
use drover_storage::State;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Subject {
    Node(NodeId),
    Alloc(AllocId),
    Eval(EvalId),
    Deployment(DeploymentId),
    ScalingPolicy(ScalingPolicyId),
    Namespace(Namespace),
    /// In the request's namespace.
    Job(JobId),
    /// In the request's namespace.
    Service(ServiceId),
    /// Anything else, such as a node pool or a variable.
    Name(String),
    Policy(PolicyName),
    Role(RoleId),
    Token(AccessorId),
}

impl Subject {
    /// `None` for what does not exist, and so is in no namespace.
    pub(super) fn namespace<'a>(
        &'a self,
        state: &'a State,
        asked: &'a Namespace,
    ) -> Option<&'a Namespace> {
        match self {
            Self::Alloc(id) => Some(&state.alloc(*id)?.namespace),
            Self::Eval(id) => Some(&state.eval(*id)?.namespace),
            Self::Deployment(id) => Some(&state.deployment(*id)?.namespace),
            Self::ScalingPolicy(id) => Some(&state.scaling_policy(*id)?.0.namespace),
            Self::Namespace(name) => Some(name),
            _ => Some(asked),
        }
    }

    /// The node that it belongs to, if any.
    pub(super) fn owner(&self, state: &State, asked: &Namespace) -> Option<NodeId> {
        match self {
            Self::Node(id) => id.get(),
            Self::Alloc(id) => Some(state.alloc(*id)?.node_id),
            Self::Service(id) => Some(state.service(asked, id)?.node_id),
            _ => None,
        }
    }
}

/// An argument that names what its call is about.
pub trait Names {
    fn subjects(&self) -> Vec<Subject>;
}

macro_rules! names {
    ($($type:ty: |$it:ident| $subject:expr;)*) => {$(
        impl Names for $type {
            fn subjects(&self) -> Vec<Subject> {
                let $it = self;
                vec![$subject]
            }
        }
    )*};
}

names! {
    NodeId: |id| Subject::Node(*id);
    Node: |node| Subject::Node(node.id);
    AllocReport: |report| Subject::Node(report.node_id);
    AllocId: |id| Subject::Alloc(*id);
    ServiceRegistration: |service| Subject::Alloc(service.alloc_id);
    EvalId: |id| Subject::Eval(*id);
    DeploymentId: |id| Subject::Deployment(*id);
    ScalingPolicyId: |id| Subject::ScalingPolicy(*id);
    Namespace: |name| Subject::Namespace(name.clone());
    drover_model::NamespaceInfo: |info| Subject::Namespace(info.name.clone());
    JobId: |id| Subject::Job(id.clone());
    Job: |job| Subject::Job(job.id.clone());
    ServiceId: |id| Subject::Service(id.clone());
    String: |name| Subject::Name(name.clone());
    drover_model::Variable: |variable| match &variable.meta {
        meta if meta.namespace.is_empty() => Subject::Name(meta.path.clone()),
        meta => Subject::Name(format!("{}@{}", meta.path, meta.namespace)),
    };
    drover_model::KeyId: |id| Subject::Name(id.to_string());
    drover_rpc::methods::identity::Wanted: |wanted| Subject::Alloc(wanted.alloc_id);
    drover_model::NodePool: |pool| Subject::Name(pool.name.clone());
    PolicyName: |name| Subject::Policy(name.clone());
    drover_model::AclPolicy: |policy| Subject::Policy(policy.name.clone());
    RoleId: |id| Subject::Role(*id);
    drover_model::AclRole: |role| Subject::Name(role.name.clone());
    AccessorId: |id| Subject::Token(*id);
    drover_model::AclToken: |token| match token.accessor.get() {
        Some(accessor) => Subject::Token(accessor),
        None => Subject::Name(token.name.clone()),
    };
}

impl<T: Names> Names for Vec<T> {
    fn subjects(&self) -> Vec<Subject> {
        let mut subjects: Vec<_> = self.iter().flat_map(T::subjects).collect();
        subjects.dedup();
        subjects
    }
}

impl<T: Names> Names for Option<T> {
    fn subjects(&self) -> Vec<Subject> {
        self.as_ref().map(T::subjects).unwrap_or_default()
    }
}

impl Names for BTreeMap<NodeId, Vec<NodeEvent>> {
    fn subjects(&self) -> Vec<Subject> {
        self.keys().copied().map(Subject::Node).collect()
    }
}
