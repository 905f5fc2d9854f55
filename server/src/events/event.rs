//! An event as Nomad shows it. Only what is listed here can reach a reader, and no secret is.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_actors::MembershipEvent;
use drover_model::{
    AclPolicy, AclRole, AclToken, Allocation, Deployment, Evaluation, EventTopic, EventType, Index,
    Job, Namespace, NodePool, ServiceRegistration, Time, TokenSecret,
};
use drover_rpc::methods::alloc::{AllocView, FlatResources};
use drover_rpc::methods::node::NodeView;
use drover_rpc::methods::status::Member;
use drover_storage::{AclRow, Change, JobRecord, Row};
use serde::Serialize;
use serde_json::Value;

use crate::membership::describe;
use crate::resources::shown_job;
use crate::resources::token_as_json;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Event {
    pub topic: EventTopic,
    #[serde(rename = "Type")]
    kind: EventType,
    pub key: String,
    /// Empty for what is in none.
    pub namespace: Namespace,
    /// Other keys that it can be asked for by.
    pub filter_keys: Option<Vec<String>>,
    index: Index,
    payload: Payload,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Payload {
    #[serde(flatten)]
    subject: Subject,
    /// Tells a job that is gone from one that is only stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Time>,
}

#[derive(Serialize)]
enum Subject {
    Job(Box<Job>),
    Evaluation(Arc<Evaluation>),
    Deployment(Arc<Deployment>),
    Allocation(AllocWithoutJob),
    Service(Arc<ServiceRegistration>),
    Node(Box<NodeView>),
    NodePool(Arc<NodePool>),
    #[serde(rename = "ACLPolicy")]
    AclPolicy(AclPolicy),
    #[serde(rename = "ACLRole")]
    AclRole(Arc<AclRole>),
    #[serde(rename = "ACLToken")]
    AclToken(Value),
    Member(Member),
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct AllocWithoutJob {
    #[serde(flatten)]
    alloc: Arc<Allocation>,
    resources: FlatResources,
    task_resources: BTreeMap<String, FlatResources>,
}

impl Event {
    pub fn of_change(
        index: Index,
        Change { topic, kind, removed, row, job }: Change,
    ) -> Option<Self> {
        let event = |key: &dyn ToString,
                     namespace: Option<&Namespace>,
                     others: &[&dyn ToString],
                     subject| Self {
            topic,
            kind,
            key: key.to_string(),
            namespace: namespace.cloned().unwrap_or_default(),
            filter_keys: (!others.is_empty())
                .then(|| others.iter().map(|key| key.to_string()).collect()),
            index,
            payload: Payload { subject, deleted: removed && topic == EventTopic::Job, time: None },
        };
        Some(match &row {
            Row::Job(record) => {
                let job = shown_job(&job.unwrap_or_else(|| outline(record).into()), record);
                event(&record.key.id, Some(&record.key.namespace), &[], Subject::Job(job.into()))
            }
            Row::Eval(it) => {
                let subject = Subject::Evaluation(it.clone());
                event(&it.id, Some(&it.namespace), &[&it.job_id, &it.deployment_id], subject)
            }
            Row::Deployment(it) => {
                event(&it.id, Some(&it.namespace), &[&it.job_id], Subject::Deployment(it.clone()))
            }
            Row::Alloc(it) => {
                let AllocView { alloc, resources, task_resources, .. } =
                    AllocView::new(it, &Arc::default());
                let subject =
                    Subject::Allocation(AllocWithoutJob { alloc, resources, task_resources });
                event(&it.id, Some(&it.namespace), &[&it.job_id, &it.deployment_id], subject)
            }
            Row::Service(it) => {
                let subject = Subject::Service(it.clone());
                event(&it.id, Some(&it.namespace), &[&it.job_id, &it.service_name], subject)
            }
            Row::Node(it) => event(&it.id, None, &[], Subject::Node(Box::new(it.into()))),
            Row::NodePool(it) => event(&it.name, None, &[], Subject::NodePool(it.clone())),
            Row::Acl(AclRow::Policy(it)) => {
                event(&it.source.name, None, &[], Subject::AclPolicy(it.source.clone()))
            }
            Row::Acl(AclRow::Role(it)) => {
                event(&it.id, None, &[&it.name], Subject::AclRole(it.clone()))
            }
            Row::Acl(AclRow::Token(it)) => {
                let token = AclToken { secret: TokenSecret::default(), ..AclToken::clone(it) };
                event(&it.accessor, None, &[], Subject::AclToken(token_as_json(&token)))
            }
            _ => return None,
        })
    }

    pub fn of_member(index: Index, event: &MembershipEvent) -> Self {
        let MembershipEvent { member, at, .. } = event;
        let subject = Subject::Member(describe(member));
        Self {
            topic: EventTopic::Member,
            kind: event.kind,
            key: member.name(),
            namespace: Namespace::default(),
            filter_keys: Some(vec![
                member.profile.id.to_string(),
                member.profile.region.to_string(),
            ]),
            index,
            payload: Payload { subject, deleted: false, time: Some(Time(*at)) },
        }
    }
}

/// What is known of a job whose version is gone.
fn outline(record: &JobRecord) -> Job {
    Job {
        id: record.key.id.clone(),
        namespace: record.key.namespace.clone(),
        parent_id: record.parent.clone(),
        job_modify_index: record.job_modify_index,
        ..Job::default()
    }
}
