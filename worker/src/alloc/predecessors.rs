//! What comes before an allocation's first task: others stop, and a sticky disk is handed on.
//!
//! One that is stopped while it waits still sees this through. So in a chain of replacements each
//! needs to know only the one before it.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, ClientStatus, DesiredStatus, NodeId};
use drover_rpc::methods::alloc::GetAlloc;
use drover_rpc::{Kind, Method};
use serde::{Deserialize, Serialize};

use super::Allocs;
use super::handle::{Handle, Wishes};
use crate::connection::Follower;
use crate::context::Site;
use crate::mailbox::{Note, Notes};
use crate::{disk, event};

/// Keeps the events of an allocation that hardly waits from saying that it did.
const BRIEF_WAIT: Duration = Duration::from_secs(1);
/// How far back to look through previous allocations that never reached this node.
const MAX_CHAIN: usize = 100;

/// `Alloc.GetAlloc`, with no more of the reply than is needed.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Locate(GetAlloc);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Located {
    alloc: Option<Whereabouts>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Whereabouts {
    #[serde(rename = "NodeID")]
    node_id: NodeId,
    client_status: ClientStatus,
    desired_status: DesiredStatus,
    previous_allocation: AllocId,
}

impl Whereabouts {
    fn is_active(&self) -> bool {
        matches!(self.client_status, ClientStatus::Pending | ClientStatus::Running)
    }
}

impl Method for Locate {
    const NAME: &'static str = GetAlloc::NAME;
    const KIND: Kind = GetAlloc::KIND;
    type Reply = Located;
}

pub async fn await_all(allocs: Arc<Allocs>, wishes: Wishes, notes: Notes) {
    let wait = Wait { allocs: &allocs, site: &allocs.site, wishes: &wishes, notes: &notes };
    let assignment = wishes.assignment();
    let preempted = async {
        // These were on this node, but the one that it replaces can be anywhere.
        for handle in assignment.preempted().filter_map(|id| allocs.get(id)) {
            wait.for_local(&handle).await;
        }
    };
    let previous = async {
        let Some(previous) = assignment.previous() else { return };
        // As in Nomad, a sticky disk is a best effort: the tasks start without it.
        if let Err(reason) = wait.succeed(previous).await {
            tracing::warn!(alloc_id = %assignment.id, reason, "cannot take over a sticky disk");
            notes.send(Note::News(event::not_migrated(previous, &reason))).await;
        }
    };
    tokio::join!(previous, preempted);
    notes.send(Note::Cleared).await;
}

struct Wait<'a> {
    allocs: &'a Allocs,
    site: &'a Arc<Site>,
    wishes: &'a Wishes,
    notes: &'a Notes,
}

impl Wait<'_> {
    /// Waits for the previous allocation, and takes its disk. An error says why that is lost.
    async fn succeed(&self, mut previous: AllocId) -> Result<(), String> {
        for _ in 0..MAX_CHAIN {
            if let Some(result) = self.succeed_locally(previous).await {
                return result;
            }
            let end = self.unless_kept(previous, self.for_remote(previous)).await;
            let Some(end) = end.flatten() else { return Ok(()) };
            if end.node_id != self.site.node().id {
                return self.migrate(previous, &end).await;
            }
            // It has arrived meanwhile, or else was given up before this node ever heard of it.
            if let Some(result) = self.succeed_locally(previous).await {
                return result;
            }
            let Some(earlier) = end.previous_allocation.get() else { break };
            previous = earlier;
        }
        Ok(())
    }

    /// `None` unless it is on this node, or has been.
    async fn succeed_locally(&self, previous: AllocId) -> Option<Result<(), String>> {
        let is_sticky = self.wishes.assignment().is_sticky();
        let mut lease = None;
        if let Some(handle) = self.allocs.get(previous) {
            lease = handle.lease_disk().filter(|_| is_sticky);
            if !self.for_local(&handle).await {
                return Some(Ok(()));
            }
        } else if !self.allocs.is_collected(previous) {
            return None;
        }
        Some(match lease {
            Some(lease) => {
                disk::inherit(self.site, &self.wishes.assignment(), previous, lease, self.notes)
                    .await
            }
            None if is_sticky => Err(disk::GONE.to_owned()),
            None => Ok(()),
        })
    }

    async fn migrate(&self, previous: AllocId, end: &Whereabouts) -> Result<(), String> {
        if !self.wishes.assignment().migrates() {
            return Ok(());
        }
        self.notes.send(Note::News(event::migrating(previous))).await;
        match end.client_status {
            ClientStatus::Lost | ClientStatus::Unknown => Err("its node is down".into()),
            _ => disk::fetch(self.site, self.wishes, previous, end.node_id, self.notes).await,
        }
    }

    /// Whether it has stopped, as opposed to being kept.
    async fn for_local(&self, handle: &Handle) -> bool {
        if handle.is_finished() {
            return true;
        }
        let id = handle.assignment().id;
        self.notes.send(Note::News(event::waiting_for(id))).await;
        self.unless_kept(id, handle.finished()).await.is_some()
    }

    /// Waits until the servers say that it has stopped or is out of their reach. `None` if they do
    /// not know it.
    async fn for_remote(&self, id: AllocId) -> Option<Whereabouts> {
        let mut follow = std::pin::pin!(self.follow(id, |alloc| !alloc.is_active()));
        if let Ok(end) = tokio::time::timeout(BRIEF_WAIT, &mut follow).await {
            return end;
        }
        self.notes.send(Note::News(event::waiting_for(id))).await;
        follow.await
    }

    /// Gives up `wait` if the servers stop this allocation and keep `id`, as after a reconnection.
    async fn unless_kept<T>(&self, id: AllocId, wait: impl Future<Output = T>) -> Option<T> {
        let kept = async {
            let mut wishes = self.wishes.clone();
            while wishes.assignment().should_run() {
                wishes.changed().await;
            }
            // The servers are asked, because this node may have fetched only one of the two changes.
            let is_kept =
                |it: &Whereabouts| it.desired_status == DesiredStatus::Run && it.is_active();
            if self.follow(id, is_kept).await.is_none() {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            done = wait => Some(done),
            () = kept => None,
        }
    }

    /// `None` if the servers do not know it.
    async fn follow(
        &self,
        id: AllocId,
        until: impl Fn(&Whereabouts) -> bool,
    ) -> Option<Whereabouts> {
        let (mut follower, args) = (Follower::default(), Locate(GetAlloc { alloc_id: id }));
        loop {
            if let Ok(Located { alloc }) =
                follower.next(self.site, self.site.options(), &args).await
                && alloc.as_ref().is_none_or(&until)
            {
                return alloc;
            }
        }
    }
}
