//! Which changes are events, and of what type.
//!
//! Nomad names an event after the command that caused it. One of Drover's commands does the work
//! of several of Nomad's, so a row gets the type of the one that would have written it there.

use drover_model::{EventTopic as Topic, EventType as Type};

use crate::raft::command_of;
use crate::row::Key;
use crate::{AclKey, AclRow, Command, DeploymentAction, Entry, Row, State, VersionChange};

/// The type for the nodes, jobs and the like that an entry changes; `None` if that is no news.
pub(crate) fn cause_of(entry: &Entry) -> Option<Type> {
    use Command::*;
    Some(match command_of(entry)? {
        RegisterNode(_) => Type::NodeRegistration,
        DeregisterNodes(_) => Type::NodeDeregistration,
        SetNodeStatus { .. } | ExpireNode(_) | RecordNodeEvents(_) => Type::NodeEvent,
        SetDrain(_) | FinishDrain { .. } | SetEligibility { .. } => Type::NodeDrain,
        RegisterJob { .. }
        | DispatchJob { .. }
        | LaunchJobs(_)
        | ForceLaunch(_)
        | ScaleJob { .. }
        | ChangeVersion { change: VersionChange::Revert { .. }, .. } => Type::JobRegistered,
        StopJob { .. } => Type::JobDeregistered,
        Collect(_) => Type::JobCollected,
        EvaluateNode(_) => Type::EvaluationUpdated,
        EvaluateJob { .. } | MigrateAllocs { .. } | HandOverAllocs(_) => Type::AllocationMoved,
        SteerDeployment(_, DeploymentAction::Promote(_)) => Type::DeploymentPromotion,
        SteerDeployment(_, DeploymentAction::SetHealth { .. }) => Type::DeploymentAllocHealth,
        SteerDeployment(..) | ExpireDeployments(_) => Type::DeploymentStatusUpdate,
        ApplyPlans(_) => Type::PlanResult,
        ReportAllocs(_) => Type::AllocationUpdated,
        _ => return None,
    })
}

/// The event for a row that was written, if any.
pub(crate) fn written(row: &Row, cause: Option<Type>) -> Option<(Topic, Type)> {
    let cause = cause.filter(|cause| *cause != Type::JobCollected);
    let own = cause.filter(|cause| !is_about_nodes(*cause));
    Some(match row {
        Row::Job(_) | Row::JobVersion(_) if cause.is_some() => {
            (Topic::Job, own.unwrap_or(Type::EvaluationUpdated))
        }
        Row::Eval(_) if cause.is_some() => {
            let own = own.filter(|own| !matches!(own, Type::PlanResult | Type::AllocationUpdated));
            (Topic::Evaluation, own.unwrap_or(Type::EvaluationUpdated))
        }
        Row::Deployment(deployment) if cause.is_some() => {
            let own = own.filter(|own| deployment.is_active() || *own == Type::DeploymentPromotion);
            (Topic::Deployment, own.unwrap_or(Type::DeploymentStatusUpdate))
        }
        Row::Alloc(_) if cause.is_some() => {
            (Topic::Allocation, own.unwrap_or(Type::AllocationUpdated))
        }
        Row::Node(_) => {
            (Topic::Node, Some(cause?).filter(|_| own.is_none()).unwrap_or(Type::NodeEvent))
        }
        Row::Service(_) => (Topic::Service, Type::ServiceRegistration),
        Row::NodePool(_) => (Topic::NodePool, Type::NodePoolUpserted),
        Row::Acl(AclRow::Policy(_)) => (Topic::AclPolicy, Type::AclPolicyUpserted),
        Row::Acl(AclRow::Role(_)) => (Topic::AclRole, Type::AclRoleUpserted),
        Row::Acl(AclRow::Token(_)) => (Topic::AclToken, Type::AclTokenUpserted),
        _ => return None,
    })
}

/// The event for one of [`State::parting_rows`].
pub(crate) fn removed(row: &Row, cause: Option<Type>) -> Option<(Topic, Type)> {
    Some(match row {
        Row::Job(_) | Row::JobVersion(_) => (Topic::Job, cause?),
        Row::Node(_) => (Topic::Node, Type::NodeDeregistration),
        Row::Service(_) => (Topic::Service, Type::ServiceDeregistration),
        Row::NodePool(_) => (Topic::NodePool, Type::NodePoolDeleted),
        Row::Acl(AclRow::Policy(_)) => (Topic::AclPolicy, Type::AclPolicyDeleted),
        Row::Acl(AclRow::Role(_)) => (Topic::AclRole, Type::AclRoleDeleted),
        Row::Acl(AclRow::Token(_)) => (Topic::AclToken, Type::AclTokenDeleted),
        _ => return None,
    })
}

fn is_about_nodes(cause: Type) -> bool {
    matches!(
        cause,
        Type::NodeRegistration | Type::NodeDeregistration | Type::NodeDrain | Type::NodeEvent
    )
}

impl State {
    /// What the event of removing `key` shows. Collecting an allocation, an evaluation or a
    /// deployment is no event, as in Nomad.
    pub(crate) fn parting_rows(&self, key: &Key) -> impl Iterator<Item = Row> + use<> {
        let (acl, mut version) = (self.acl(), None);
        let row = match key {
            Key::Job(key) => {
                version = self.job(key).cloned().map(Row::JobVersion);
                self.job_record(key).cloned().map(Row::Job)
            }
            Key::Node(id) => self.node(*id).cloned().map(Row::Node),
            Key::Service(namespace, id) => self.service(namespace, id).cloned().map(Row::Service),
            Key::NodePool(name) => self.node_pool(name).cloned().map(Row::NodePool),
            Key::Acl(key) => match key {
                AclKey::Policy(name) => acl.policy(name).cloned().map(AclRow::Policy),
                AclKey::Role(id) => acl.role(*id).cloned().map(AclRow::Role),
                AclKey::Token(id) => acl.token(*id).cloned().map(AclRow::Token),
                AclKey::Bootstrap => None,
            }
            .map(Row::Acl),
            _ => None,
        };
        row.into_iter().chain(version)
    }
}
