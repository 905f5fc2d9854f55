//! Follows the servers' list of this node's allocations.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, Index, Span};
use drover_rpc::methods::alloc::GetAllocs;
use drover_rpc::methods::node::GetClientAllocs;
use drover_rpc::{Error, Kind, Method, Options};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use super::versions::VersionTracker;
use crate::alloc;
use crate::alloc::Allocs;
use crate::assignment::Assignment;
use crate::connection::{Backoff, CALL_TIMEOUT, QUERY_TIMEOUT, QUERY_WAIT};
use crate::context::NodeContext;

/// Keeps a server that does not block from causing a busy loop.
const SHORTEST_IDLE_LIST: Duration = Duration::from_secs(1);
const FETCH_WAIT: Span = Span::secs(5);
/// How many allocations one call fetches. Each comes with its whole job.
const MAX_FETCH: usize = 64;

/// `Alloc.GetAllocs`, with the reply in the worker's own form.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Fetch(GetAllocs);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Fetched {
    allocs: Vec<Assignment>,
}

impl Method for Fetch {
    const NAME: &'static str = GetAllocs::NAME;
    const KIND: Kind = GetAllocs::KIND;
    type Reply = Fetched;
}

pub async fn run(ctx: &NodeContext, allocs: &Arc<Allocs>, mut registered: watch::Receiver<bool>) {
    let mut tracker = VersionTracker::new(allocs.versions());

    let mut backoff = Backoff::default();
    loop {
        let followed = tokio::select! {
            followed = follow(ctx, allocs, &mut tracker) => followed,
            _ = registered.changed() => {
                tracker.rewind();
                continue;
            }
        };
        match followed {
            Ok(()) => backoff.reset(),
            Err(error) => backoff.pause("read the node's allocations", &error).await,
        }
    }
}

/// Waits for the next list and carries it out.
async fn follow(
    ctx: &NodeContext,
    allocs: &Arc<Allocs>,
    tracker: &mut VersionTracker,
) -> Result<(), Error> {
    // With no index to hold a server to, only the leader can be trusted.
    let is_first = tracker.cursor() == 0;
    let options = Options {
        min_query_index: tracker.cursor(),
        max_query_time: QUERY_WAIT,
        allow_stale: !is_first,
        ..ctx.options()
    };
    let args = GetClientAllocs { node_id: ctx.node().id, secret: ctx.node().secret };
    let asked = Instant::now();
    let limit = if is_first { 2 * CALL_TIMEOUT } else { QUERY_TIMEOUT };
    let list = ctx.servers.call(&options, &args, limit).await?;
    let (index, listed) = (list.meta.index, list.value.allocs);
    let Some(changes) = tracker.changes(index, &listed) else {
        tokio::time::sleep_until(asked + SHORTEST_IDLE_LIST).await;
        return Ok(());
    };
    changes.remove.into_iter().for_each(|id| allocs.remove(id));
    for wanted in changes.fetch.chunks(MAX_FETCH) {
        fetch(ctx, allocs, tracker, wanted, &list.value.migrate_tokens).await?;
    }
    listed.into_keys().for_each(|id| allocs.confirm(id));
    tracker.mark_done(index);
    Ok(())
}

async fn fetch(
    ctx: &NodeContext,
    allocs: &Arc<Allocs>,
    tracker: &mut VersionTracker,
    wanted: &[(AllocId, Index)],
    migrate_tokens: &BTreeMap<AllocId, String>,
) -> Result<(), Error> {
    let newest = wanted.iter().map(|(_, version)| *version).max().unwrap_or(0);
    let options = Options {
        min_query_index: newest.saturating_sub(1),
        max_query_time: FETCH_WAIT,
        allow_stale: true,
        ..ctx.options()
    };
    let args = Fetch(GetAllocs { alloc_ids: wanted.iter().map(|(id, _)| *id).collect() });
    let limit = FETCH_WAIT.to_std() + 2 * CALL_TIMEOUT;
    let mut fetched = ctx.servers.call(&options, &args, limit).await?.value.allocs;
    fetched.retain(|assignment| {
        let listed = wanted.iter().find(|(id, _)| *id == assignment.id);
        listed
            .is_some_and(|&(id, listed)| tracker.accept(id, listed, assignment.alloc_modify_index))
    });
    for assignment in &mut fetched {
        assignment.migrate_token = migrate_tokens.get(&assignment.id).cloned().unwrap_or_default();
    }
    let missing = wanted.len() - fetched.len().min(wanted.len());
    alloc::assign(allocs, fetched);
    if missing > 0 {
        ctx.servers.switch_server();
        let reason = format_args!("stale reply: {missing} listed allocations are absent or older");
        return Err(Error::unavailable(reason));
    }
    Ok(())
}
