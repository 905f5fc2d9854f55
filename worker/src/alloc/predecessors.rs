//! What comes before an allocation's first task: others stop, and a sticky disk is handed on.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, ClientStatus, NodeId};
use drover_rpc::methods::alloc::GetAlloc;
use drover_rpc::{Kind, Method};
use serde::{Deserialize, Serialize};

use super::{Allocs, Note, Notes, event};
use crate::assignment::Assignment;
use crate::disk;
use crate::link::Follower;
use crate::site::Site;

/// Keeps the events of an allocation that hardly waits from saying that it did.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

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
}

impl Method for Locate {
    const NAME: &'static str = GetAlloc::NAME;
    const KIND: Kind = GetAlloc::KIND;
    type Reply = Located;
}

pub async fn await_all(allocs: Arc<Allocs>, assignment: Arc<Assignment>, notes: Notes) {
    let site = &allocs.site;
    for id in assignment.predecessors() {
        if let Some(handle) = allocs.get(id).filter(|handle| !handle.is_finished()) {
            notes.send(Note::News(event::waiting_for(id))).await;
            handle.finished().await;
        }
    }
    // What it preempted was on this node, but the one that it replaces can be anywhere.
    if let Some(previous) = assignment.previous() {
        let is_here = allocs.knows(previous);
        let elsewhere = if is_here { None } else { await_end(site, previous, &notes).await };
        let wanted = assignment.group().map(|group| group.ephemeral_disk).unwrap_or_default();
        let inherited = match elsewhere {
            None if is_here && (wanted.sticky || wanted.migrate) => {
                disk::inherit(site, &assignment, previous).await
            }
            Some(end) if wanted.migrate && end.node_id != site.node().id => {
                notes.send(Note::News(event::migrating(previous))).await;
                match end.client_status {
                    ClientStatus::Lost | ClientStatus::Unknown => Err("its node is down".into()),
                    _ => disk::fetch(site, &assignment, previous, end.node_id).await,
                }
            }
            _ => Ok(()),
        };
        // As in Nomad, a sticky disk is a best effort: the tasks start without it.
        if let Err(reason) = inherited {
            tracing::warn!(alloc_id = %assignment.id, reason, "cannot take over a sticky disk");
            notes.send(Note::News(event::not_migrated(previous, &reason))).await;
        }
    }
    notes.send(Note::Cleared).await;
}

/// Waits until the servers say that it has stopped or is out of their reach. `None` if they do not
/// know it.
async fn await_end(site: &Site, id: AllocId, notes: &Notes) -> Option<Whereabouts> {
    let follow = async {
        let (mut follower, args) = (Follower::default(), Locate(GetAlloc { alloc_id: id }));
        loop {
            let Ok(Located { alloc }) = follower.next(site, site.options(), &args).await else {
                continue;
            };
            let alloc = alloc?;
            if !matches!(alloc.client_status, ClientStatus::Pending | ClientStatus::Running) {
                return Some(alloc);
            }
        }
    };
    let mut follow = std::pin::pin!(follow);
    if let Ok(end) = tokio::time::timeout(BRIEF_WAIT, &mut follow).await {
        return end;
    }
    notes.send(Note::News(event::waiting_for(id))).await;
    follow.await
}
