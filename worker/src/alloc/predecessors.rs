//! Waits for the allocations that a new one replaces or preempts, and takes over a sticky disk.
//!
//! An allocation that is stopped while it waits still completes this step. So in a chain of
//! replacements, each needs to know only the one before it.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, ClientStatus, DesiredStatus, NodeId};
use drover_rpc::methods::alloc::GetAlloc;
use drover_rpc::{Kind, Method};
use serde::{Deserialize, Serialize};

use super::allocs::Allocs;
use super::handle::AllocHandle;
use crate::connection::BlockingQuery;
use crate::context::NodeContext;
use crate::desired::DesiredWatch;
use crate::mailbox::{Mailbox, Message};
use crate::{disk, event};

/// A wait that is shorter than this gets no task event.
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
    alloc: Option<AllocLocation>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AllocLocation {
    #[serde(rename = "NodeID")]
    node_id: NodeId,
    client_status: ClientStatus,
    desired_status: DesiredStatus,
    previous_allocation: AllocId,
}

impl AllocLocation {
    fn is_active(&self) -> bool {
        matches!(self.client_status, ClientStatus::Pending | ClientStatus::Running)
    }
}

impl Method for Locate {
    const NAME: &'static str = GetAlloc::NAME;
    const KIND: Kind = GetAlloc::KIND;
    type Reply = Located;
}

pub async fn await_all(allocs: Arc<Allocs>, desired: DesiredWatch, mailbox: Mailbox) {
    let wait = Wait { allocs: &allocs, ctx: &allocs.ctx, desired: &desired, mailbox: &mailbox };
    let assignment = desired.assignment();
    let preempted = async {
        // These were on this node, but the one that it replaces can be anywhere.
        for handle in assignment.preempted().filter_map(|id| allocs.get(id)) {
            wait.wait_local(&handle).await;
        }
    };
    let previous = async {
        let Some(previous) = assignment.previous() else { return };
        // As in Nomad, a sticky disk is a best effort: the tasks start without it.
        if let Err(reason) = wait.take_over(previous).await {
            tracing::warn!(alloc_id = %assignment.id, reason, "cannot take over a sticky disk");
            mailbox.send(Message::Event(event::not_migrated(previous, &reason))).await;
        }
    };
    tokio::join!(previous, preempted);
    mailbox.send(Message::PredecessorsDone).await;
}

struct Wait<'a> {
    allocs: &'a Allocs,
    ctx: &'a Arc<NodeContext>,
    desired: &'a DesiredWatch,
    mailbox: &'a Mailbox,
}

impl Wait<'_> {
    /// Waits for the previous allocation, and takes its disk. An error says why that is lost.
    async fn take_over(&self, mut previous: AllocId) -> Result<(), String> {
        for _ in 0..MAX_CHAIN {
            if let Some(result) = self.take_over_local(previous).await {
                return result;
            }
            let end = self.unless_kept(previous, self.wait_remote(previous)).await;
            let Some(end) = end.flatten() else { return Ok(()) };
            if end.node_id != self.ctx.node().id {
                return self.migrate(previous, &end).await;
            }
            // It has arrived meanwhile, or else was given up before this node ever heard of it.
            if let Some(result) = self.take_over_local(previous).await {
                return result;
            }
            let Some(earlier) = end.previous_allocation.get() else { break };
            previous = earlier;
        }
        Ok(())
    }

    /// Returns `None` if the previous allocation was never on this node.
    async fn take_over_local(&self, previous: AllocId) -> Option<Result<(), String>> {
        let is_sticky = self.desired.assignment().is_sticky();
        let mut lease = None;
        if let Some(handle) = self.allocs.get(previous) {
            lease = handle.lease_disk().filter(|_| is_sticky);
            if !self.wait_local(&handle).await {
                return Some(Ok(()));
            }
        } else if !self.allocs.is_collected(previous) {
            return None;
        }
        Some(match lease {
            Some(_held) => {
                disk::inherit(self.ctx, &self.desired.assignment(), previous, self.mailbox).await
            }
            None if is_sticky => Err(disk::GONE.to_owned()),
            None => Ok(()),
        })
    }

    async fn migrate(&self, previous: AllocId, end: &AllocLocation) -> Result<(), String> {
        if !self.desired.assignment().migrates() {
            return Ok(());
        }
        self.mailbox.send(Message::Event(event::migrating(previous))).await;
        match end.client_status {
            ClientStatus::Lost | ClientStatus::Unknown => Err("its node is down".into()),
            _ => disk::fetch(self.ctx, self.desired, previous, end.node_id, self.mailbox).await,
        }
    }

    /// Returns true once it has stopped, or false if the servers decide to keep it.
    async fn wait_local(&self, handle: &AllocHandle) -> bool {
        if handle.is_finished() {
            return true;
        }
        let id = handle.assignment().id;
        self.mailbox.send(Message::Event(event::waiting_for(id))).await;
        self.unless_kept(id, handle.finished()).await.is_some()
    }

    /// Waits until the servers say that it has stopped or is out of their reach. `None` if they do
    /// not know it.
    async fn wait_remote(&self, id: AllocId) -> Option<AllocLocation> {
        let mut follow = std::pin::pin!(self.follow(id, |alloc| !alloc.is_active()));
        if let Ok(end) = tokio::time::timeout(BRIEF_WAIT, &mut follow).await {
            return end;
        }
        self.mailbox.send(Message::Event(event::waiting_for(id))).await;
        follow.await
    }

    /// Gives up `wait` if the servers stop this allocation and keep `id`, as after a reconnection.
    async fn unless_kept<T>(&self, id: AllocId, wait: impl Future<Output = T>) -> Option<T> {
        let kept = async {
            let mut desired = self.desired.clone();
            while desired.assignment().should_run() {
                desired.changed().await;
            }
            // The servers are asked, because this node may have fetched only one of the two changes.
            let is_kept =
                |it: &AllocLocation| it.desired_status == DesiredStatus::Run && it.is_active();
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
        until: impl Fn(&AllocLocation) -> bool,
    ) -> Option<AllocLocation> {
        let (mut watch, args) = (BlockingQuery::default(), Locate(GetAlloc { alloc_id: id }));
        loop {
            if let Ok(Located { alloc }) =
                watch.next(&self.ctx.servers, self.ctx.options(), &args).await
                && alloc.as_ref().is_none_or(&until)
            {
                return alloc;
            }
        }
    }
}
