//! Follows the servers' list of this node's allocations.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, Index, Span};
use drover_rpc::methods::alloc::GetAllocs;
use drover_rpc::methods::node::GetClientAllocs;
use drover_rpc::{Error, Kind, Method, Options};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::ledger::Ledger;
use super::{CALL_TIMEOUT, Link, Retries};
use crate::alloc::Allocs;
use crate::assignment::Assignment;

const LIST_WAIT: Span = Span::mins(5);
/// Servers add up to a sixteenth to the wait. A dead one is found sooner, by the heartbeat.
const LIST_TIMEOUT: Duration = Duration::from_secs(330);
/// Keeps a server that does not block from causing a busy loop.
const SHORTEST_IDLE_LIST: Duration = Duration::from_secs(1);
const FETCH_WAIT: Span = Span::secs(5);
/// Each comes with its whole job.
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

pub async fn run(link: &Link, allocs: &Arc<Allocs>) {
    let mut ledger = Ledger::new(allocs.versions());
    let mut registered = link.registered.subscribe();
    let mut retries = Retries::default();
    loop {
        let followed = tokio::select! {
            followed = follow(link, allocs, &mut ledger) => followed,
            _ = registered.changed() => {
                ledger.rewind();
                continue;
            }
        };
        match followed {
            Ok(()) => retries.reset(),
            Err(error) => retries.pause("read the node's allocations", &error).await,
        }
    }
}

/// Waits for the next list and carries it out.
async fn follow(link: &Link, allocs: &Arc<Allocs>, ledger: &mut Ledger) -> Result<(), Error> {
    // With no index to hold a server to, only the leader can be trusted.
    let is_first = ledger.cursor() == 0;
    let options = Options {
        min_query_index: ledger.cursor(),
        max_query_time: LIST_WAIT,
        allow_stale: !is_first,
        ..link.options()
    };
    let args = GetClientAllocs { node_id: link.node().id, secret: link.node().secret };
    let asked = Instant::now();
    let limit = if is_first { 2 * CALL_TIMEOUT } else { LIST_TIMEOUT };
    let list = link.servers.call(&options, &args, limit).await?;
    let (index, listed) = (list.meta.index, list.value.allocs);
    let Some(changes) = ledger.review(index, &listed) else {
        tokio::time::sleep_until(asked + SHORTEST_IDLE_LIST).await;
        return Ok(());
    };
    changes.remove.into_iter().for_each(|id| allocs.remove(id));
    for wanted in changes.fetch.chunks(MAX_FETCH) {
        fetch(link, allocs, ledger, wanted).await?;
    }
    listed.into_keys().for_each(|id| allocs.confirm(id));
    ledger.settle(index);
    Ok(())
}

async fn fetch(
    link: &Link,
    allocs: &Arc<Allocs>,
    ledger: &mut Ledger,
    wanted: &[(AllocId, Index)],
) -> Result<(), Error> {
    let newest = wanted.iter().map(|(_, version)| *version).max().unwrap_or(0);
    let options = Options {
        min_query_index: newest.saturating_sub(1),
        max_query_time: FETCH_WAIT,
        allow_stale: true,
        ..link.options()
    };
    let args = Fetch(GetAllocs { alloc_ids: wanted.iter().map(|(id, _)| *id).collect() });
    let limit = FETCH_WAIT.to_std() + 2 * CALL_TIMEOUT;
    let mut fetched = link.servers.call(&options, &args, limit).await?.value.allocs;
    fetched.retain(|assignment| {
        let listed = wanted.iter().find(|(id, _)| *id == assignment.id);
        listed.is_some_and(|&(id, listed)| ledger.accept(id, listed, assignment.alloc_modify_index))
    });
    let missing = wanted.len() - fetched.len().min(wanted.len());
    allocs.assign(fetched);
    if missing > 0 {
        link.servers.distrust();
        let reason = format_args!("stale reply: {missing} listed allocations are absent or older");
        return Err(Error::unavailable(reason));
    }
    Ok(())
}
