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
    pub kind: EventType,
    pub member: Member,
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

    pub fn record(&self, index: Index, kind: EventType, member: Member) {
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
