//! The latest changes among the servers, as this one saw them. They do not go through Raft, since
//! they matter most when there is no quorum.

use std::collections::VecDeque;
use std::sync::Arc;

use drover_gossip::{Change, Member};
use drover_model::{Index, Timestamp};
use drover_storage::{DiskError, EventType, LocalKey};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Identity;

const KEPT_EVENTS: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MembershipEvent {
    /// Counts this server's events from 0.
    pub number: u64,
    /// How far the state had come.
    pub index: Index,
    pub at: Timestamp,
    /// Only the types that every release knows are stored, so that a server can go back to one.
    kind: EventType,
    /// Turns an event about the leader into one about the quorum.
    #[serde(default)]
    is_about_quorum: bool,
    /// For an election, Raft's term.
    #[serde(default)]
    pub(super) term: u64,
    pub member: Member,
}

impl MembershipEvent {
    pub fn event_type(&self) -> EventType {
        match self.kind {
            EventType::LeaderLost if self.is_about_quorum => EventType::QuorumLost,
            EventType::LeaderElected if self.is_about_quorum => EventType::QuorumRegained,
            kind => kind,
        }
    }
}

/// Oldest first.
pub type MemberHistory = Arc<VecDeque<MembershipEvent>>;

pub(super) struct HistoryRecorder(watch::Sender<MemberHistory>);

impl HistoryRecorder {
    pub fn load(identity: &Identity) -> Result<Self, DiskError> {
        let history = identity.disk.local(LocalKey::MemberHistory)?;
        Ok(Self(watch::Sender::new(history.unwrap_or_default())))
    }

    pub fn follow(&self) -> watch::Receiver<MemberHistory> {
        self.0.subscribe()
    }

    /// The latest event that is wanted. It may be from before a restart.
    pub fn latest(&self, wanted: impl Fn(&MembershipEvent) -> bool) -> Option<MembershipEvent> {
        self.0.borrow().iter().rfind(|event| wanted(event)).cloned()
    }

    /// Whether the history does not yet say this of the member.
    pub fn is_news(&self, member: &Member) -> bool {
        use EventType::{MemberFailed, MemberJoined, MemberLeft, MemberReaped, MemberUpdated};
        let last = self.latest(|it| {
            let is_listing = matches!(
                it.kind,
                MemberJoined | MemberUpdated | MemberLeft | MemberFailed | MemberReaped
            );
            is_listing && it.member.profile.id == member.profile.id
        });
        last.is_none_or(|last| last.kind == MemberReaped || last.member != *member)
    }

    pub fn record(&self, index: Index, term: u64, event_type: EventType, member: Member) {
        let kind = match event_type {
            EventType::QuorumLost => EventType::LeaderLost,
            EventType::QuorumRegained => EventType::LeaderElected,
            other => other,
        };
        self.0.send_modify(|history| {
            let history = Arc::make_mut(history);
            let number = history.back().map_or(0, |last| last.number + 1);
            if history.len() >= KEPT_EVENTS {
                history.pop_front();
            }
            history.push_back(MembershipEvent {
                number,
                index,
                at: Timestamp::now(),
                kind,
                is_about_quorum: kind != event_type,
                term,
                member,
            });
        });
    }
}

/// Events that come during one write share the next.
pub(super) async fn keep(mut history: watch::Receiver<MemberHistory>, identity: Arc<Identity>) {
    while history.changed().await.is_ok() {
        let latest = history.borrow_and_update().clone();
        if let Err(error) = identity.save(LocalKey::MemberHistory, latest).await {
            tracing::warn!(%error, "cannot save the membership events");
        }
    }
}

pub(super) fn type_of(change: Change) -> EventType {
    match change {
        Change::Join => EventType::MemberJoined,
        Change::Update => EventType::MemberUpdated,
        Change::Leave => EventType::MemberLeft,
        Change::Failed => EventType::MemberFailed,
        Change::Reap => EventType::MemberReaped,
    }
}
