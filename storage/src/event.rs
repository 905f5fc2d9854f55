//! How a table says which of its changes are events, and what they show.
//!
//! Nomad names an event after the command that caused it. One of Drover's commands does the work
//! of several of Nomad's, so a row gets the type of the one that would have written it there.

use std::fmt::Display;
use std::sync::Arc;

use drover_model::{
    AclRole, AclToken, Allocation, AuthMethod, BindingRule, CsiVolume, Namespace, Node,
    ParsedPolicy, VariableMeta,
};

use crate::{Command, EntryVersion, EventTopic, EventType, JobRecord, Row};

pub(crate) type EventName = (EventTopic, EventType);

/// A table's events. `written` and `removed` get the row and its command's cause as the log is
/// applied. `subject` runs only when a subscriber reads the event.
pub(crate) struct Events<R> {
    pub written: fn(&R, Option<EventType>) -> Option<EventName>,
    pub removed: fn(&R, Option<EventType>) -> Option<EventName>,
    pub subject: fn(&R) -> Option<EventSubject>,
}

impl<R> Events<R> {
    pub const NONE: Self = Self { written: |_, _| None, removed: |_, _| None, subject: |_| None };
}

/// What an event is about.
pub struct EventSubject {
    pub key: String,
    /// Empty for something that belongs to no namespace.
    pub namespace: Namespace,
    /// Other keys by which a subscriber can ask for it.
    pub filter_keys: Vec<String>,
    pub payload: EventPayload,
}

pub enum EventPayload {
    /// Shown as it is stored, so it must hold no secret. The server has a view of each other kind.
    Row(Row),
    Job(Arc<JobRecord>),
    Allocation(Arc<Allocation>),
    CsiVolume(Arc<CsiVolume>),
    Node(Arc<Node>),
    Variable(VariableMeta),
    AclPolicy(Arc<ParsedPolicy>),
    AclRole(Arc<AclRole>),
    AclToken(Arc<AclToken>),
    AuthMethod(Arc<AuthMethod>),
    BindingRule(Arc<BindingRule>),
}

impl EventSubject {
    pub(crate) fn new(key: impl Display, payload: EventPayload) -> Self {
        Self { key: key.to_string(), namespace: Namespace::default(), filter_keys: vec![], payload }
    }

    pub(crate) fn within(self, namespace: &Namespace) -> Self {
        Self { namespace: namespace.clone(), ..self }
    }

    pub(crate) fn also(mut self, filter_key: impl Display) -> Self {
        self.filter_keys.push(filter_key.to_string());
        self
    }
}

impl Command {
    /// A server that goes back to version 1 could not read a journal with variables in it.
    pub(crate) fn cause_under(&self, version: EntryVersion) -> Option<EventType> {
        self.cause().filter(|it| *it != EventType::VariableUpdated || version >= EntryVersion::V2)
    }
}

/// Names the event for a written row that belongs to a job. Its type is the cause if that is about
/// jobs and `applies`, and else `fallback`. As in Nomad, garbage collection makes no such event.
pub(crate) fn job_event(
    topic: EventTopic,
    cause: Option<EventType>,
    fallback: EventType,
    applies: impl Fn(EventType) -> bool,
) -> Option<EventName> {
    let cause = cause.filter(|cause| *cause != EventType::JobCollected)?;
    Some((topic, if !is_about_nodes(cause) && applies(cause) { cause } else { fallback }))
}

pub(crate) fn is_about_nodes(cause: EventType) -> bool {
    use EventType::*;
    matches!(cause, NodeRegistration | NodeDeregistration | NodeDrain | NodeEvent)
}
