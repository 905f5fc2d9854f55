//! What a reader can wait on.

use drover_model::{
    AllocId, DeploymentId, EvalId, JobKey, Namespace, NodeId, ServiceName, VariableKey,
};

/// A part of the state that has its own index, so that a change wakes only those who read it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Nodes,
    Node(NodeId),
    NodeAllocs(NodeId),
    /// Which allocations a node has, and which version of each it is to fetch. A client's own
    /// reports leave it alone.
    Assignments(NodeId),
    Allocs,
    Alloc(AllocId),
    Evals,
    Eval(EvalId),
    Deployments,
    Deployment(DeploymentId),
    ScalingPolicies,
    /// Jobs and their summaries.
    Jobs,
    /// A job with its versions, allocations, evaluations, deployments and scaling events.
    Job(JobKey),
    Services,
    Service(Namespace, ServiceName),
    /// Policies, roles and tokens, and the namespaces that other regions copy with them.
    Acl,
    Keyring,
    Variables,
    Variable(VariableKey),
    VaultAccessors,
    Namespaces,
    NodePools,
    /// Anything that may bring the next periodic launch forward.
    Schedules,
    SchedulerConfig,
    /// Anything that may let a blocked evaluation place more.
    Capacity,
}
