//! What a caller needs in order to call a method.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Anyone,
    /// To be a node that speaks for itself.
    Client,
    /// To be one of the servers.
    Server,
    /// A capability in the namespace of what the call names.
    Namespace(Capability),
    Node(Access),
    /// To the pool that the call names.
    NodePool(Access),
    Operator(Access),
    Management,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    ListJobs,
    ReadJob,
    SubmitJob,
    DispatchJob,
    ReadLogs,
    ReadFs,
    AllocExec,
    AllocLifecycle,
}
