//! How commands are declared, the types of their arguments, and their results.

use std::collections::BTreeMap;

use drover_model::{
    AllocId, DeploymentId, DrainStrategy, EvalId, GroupName, Index, Job, JobKey, Lock, LockId,
    Namespace, NodeId, Sealed, ServiceHealth, ServiceId, ServiceRegistration, Timestamp,
    VariableKey, VersionTag,
};
use serde::{Deserialize, Serialize};

use crate::{Refusal, Row};

/// Declares an enum of commands. Names of variants and of fields in braces are stored in the log.
/// After each variant come three expressions, which can use its fields:
///
/// - `since`: the first [`EntryVersion`](crate::EntryVersion) that knows the command.
/// - `cause`: the [`EventType`](crate::EventType) for the nodes, jobs, evaluations, deployments and
///   allocations that it writes. With `None` they make no event.
/// - `=>`: how it is applied.
macro_rules! commands {
    (
        for $txn:ident;
        pub enum $name:ident {$(
            $(#[$doc:meta])* $variant:ident
            $(($($item:ident: $item_type:ty),*))?
            $({$($(#[$attribute:meta])* $field:ident: $field_type:ty),* $(,)?})?
            since $since:expr, cause $cause:expr => $apply:expr;
        )*}
        $(domains { $($domain:ident($command:ty, $refusal:ty),)* })?
    ) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* $variant
                $(($($item_type),*))? $({$($(#[$attribute])* $field: $field_type),*})?,)*
            $($($domain($command),)*)?
        }

        impl $name {
            /// The first version that knows the command.
            #[allow(unused_variables)]
            pub fn since(&self) -> crate::EntryVersion {
                use crate::EntryVersion::*;
                match self {
                    $(Self::$variant $(($($item),*))? $({$($field),*})? => $since,)*
                    $($(Self::$domain(command) => command.since(),)*)?
                }
            }

            #[allow(unused_variables, unused_imports)]
            pub(crate) fn cause(&self) -> Option<crate::EventType> {
                use crate::EventType::*;
                match self {
                    $(Self::$variant $(($($item),*))? $({$($field),*})? => $cause,)*
                    $($(Self::$domain(command) => command.cause(),)*)?
                }
            }

            pub(crate) fn apply(self, $txn: &mut crate::apply::Txn) -> Result<(), crate::Refusal> {
                match self {
                    $(Self::$variant $(($($item),*))? $({$($field),*})? => $apply,)*
                    $($(Self::$domain(command) => command.apply($txn)?,)*)?
                }
                Ok(())
            }
        }
    };
}
pub(crate) use commands;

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

/// A periodic job whose time has come. It is skipped if that launch has been handled already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub job: JobKey,
    pub due: Timestamp,
}

/// What the leader has learnt of an instance. It is skipped if the row has changed since `seen`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthChange {
    pub namespace: Namespace,
    pub id: ServiceId,
    pub seen: Index,
    pub health: ServiceHealth,
}

impl HealthChange {
    pub fn of(service: &ServiceRegistration, health: ServiceHealth) -> Self {
        let (namespace, id) = (service.namespace.clone(), service.id.clone());
        Self { namespace, id, seen: service.modify_index, health }
    }
}

/// Rows to remove. Each is left alone if it has become active again since it was chosen.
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

pub type CommandResult = Result<Applied, Refusal>;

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
