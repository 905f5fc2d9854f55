//! An event as Nomad shows it. Each table in `storage` says what its events are about.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_actors::MembershipEvent;
use drover_model::{
    AclPolicy, AclRole, AclToken, Allocation, AuthMethod, BindingRule, CsiVolume, Index, Job,
    Namespace, Time, TokenSecret, VariableMeta,
};
use drover_rpc::methods::alloc::{AllocView, FlatResources};
use drover_rpc::methods::node::NodeView;
use drover_rpc::methods::status::Member;
use drover_storage::{
    EventPayload, EventSubject, EventTopic, EventType, JobRecord, JournalEvent, Row,
};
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
    /// Empty for something that belongs to no namespace.
    pub namespace: Namespace,
    /// Other keys by which a subscriber can ask for it.
    pub filter_keys: Option<Vec<String>>,
    index: Index,
    /// Drover's addition. An event that an older build has recorded has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    payload: Payload,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Payload {
    /// One entry, named after the topic.
    #[serde(flatten)]
    subject: BTreeMap<&'static str, View>,
    /// Tells a job or a variable that is gone from one that has only changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Time>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum View {
    Row(#[serde(serialize_with = "Row::serialize_value")] Row),
    Job(Box<Job>),
    Allocation(AllocWithoutJob),
    CsiVolume(Box<CsiVolume>),
    Node(Box<NodeView>),
    AclPolicy(AclPolicy),
    AclRole(Arc<AclRole>),
    AclToken(Value),
    AuthMethod(Box<AuthMethod>),
    BindingRule(Arc<BindingRule>),
    Member(Member),
    Variable(VariableMeta),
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
    pub fn from_journal(index: Index, change: JournalEvent) -> Option<Self> {
        let JournalEvent { topic, kind, removed, at, row, job } = change;
        let EventSubject { key, namespace, filter_keys, payload } = row.event_subject()?;
        let view = match payload {
            EventPayload::Row(row) => View::Row(row),
            EventPayload::Job(record) => View::Job(
                shown_job(&job.unwrap_or_else(|| job_from_record(&record).into()), &record).into(),
            ),
            EventPayload::Allocation(alloc) => {
                let AllocView { alloc, resources, task_resources, .. } =
                    AllocView::new(&alloc, &Arc::default());
                View::Allocation(AllocWithoutJob { alloc, resources, task_resources })
            }
            EventPayload::CsiVolume(volume) => View::CsiVolume(volume.redacted().into()),
            EventPayload::Node(node) => View::Node(Box::new((&node).into())),
            EventPayload::Variable(meta) => View::Variable(meta),
            EventPayload::AclPolicy(policy) => View::AclPolicy(policy.source.clone()),
            EventPayload::AclRole(role) => View::AclRole(role),
            EventPayload::AclToken(token) => {
                let token = AclToken { secret: TokenSecret::default(), ..AclToken::clone(&token) };
                View::AclToken(token_as_json(&token))
            }
            EventPayload::AuthMethod(method) => View::AuthMethod(method.redacted().into()),
            EventPayload::BindingRule(rule) => View::BindingRule(rule),
        };
        let filter_keys = (!filter_keys.is_empty()).then_some(filter_keys);
        let deleted = removed && matches!(topic, EventTopic::Job | EventTopic::Variable);
        let payload =
            Payload { subject: [(topic.payload_key(), view)].into(), deleted, time: None };
        let time = Time(at).get().map(Time);
        Some(Self { topic, kind, key, namespace, filter_keys, index, time, payload })
    }

    pub fn from_member(index: Index, event: &MembershipEvent) -> Self {
        let MembershipEvent { member, at, .. } = event;
        let subject = [(EventTopic::Member.payload_key(), View::Member(describe(member)))].into();
        Self {
            topic: EventTopic::Member,
            kind: event.event_type(),
            key: member.name(),
            namespace: Namespace::default(),
            filter_keys: Some(vec![
                member.profile.id.to_string(),
                member.profile.region.to_string(),
            ]),
            index,
            time: Some(Time(*at)),
            payload: Payload { subject, deleted: false, time: Some(Time(*at)) },
        }
    }
}

/// All that can be shown of a job whose version is no longer stored.
fn job_from_record(record: &JobRecord) -> Job {
    Job {
        id: record.key.id.clone(),
        namespace: record.key.namespace.clone(),
        parent_id: record.parent.clone(),
        job_modify_index: record.job_modify_index,
        ..Job::default()
    }
}
