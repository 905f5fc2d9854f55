//! Follows the servers' list of this node's allocations.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, Index, Span};
use drover_rpc::methods::alloc::GetAllocs;
use drover_rpc::methods::node::GetClientAllocs;
use drover_rpc::{Error, Kind, Method, Options};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::versions::Ledger;
use super::{CALL_TIMEOUT, Link, Retries};
use crate::alloc::Allocs;
use crate::assignment::Assignment;
use crate::connection::{QUERY_TIMEOUT, QUERY_WAIT};
use crate::context::Site;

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
            followed = follow(&link.site, allocs, &mut ledger) => followed,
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
async fn follow(site: &Site, allocs: &Arc<Allocs>, ledger: &mut Ledger) -> Result<(), Error> {
    // With no index to hold a server to, only the leader can be trusted.
    let is_first = ledger.cursor() == 0;
    let options = Options {
        min_query_index: ledger.cursor(),
        max_query_time: QUERY_WAIT,
        allow_stale: !is_first,
        ..site.options()
    };
    let args = GetClientAllocs { node_id: site.node().id, secret: site.node().secret };
    let asked = Instant::now();
    let limit = if is_first { 2 * CALL_TIMEOUT } else { QUERY_TIMEOUT };
    let list = site.servers.call(&options, &args, limit).await?;
    let (index, listed) = (list.meta.index, list.value.allocs);
    let Some(changes) = ledger.review(index, &listed) else {
        tokio::time::sleep_until(asked + SHORTEST_IDLE_LIST).await;
        return Ok(());
    };
    changes.remove.into_iter().for_each(|id| allocs.remove(id));
    for wanted in changes.fetch.chunks(MAX_FETCH) {
        fetch(site, allocs, ledger, wanted, &list.value.migrate_tokens).await?;
    }
    listed.into_keys().for_each(|id| allocs.confirm(id));
    ledger.settle(index);
    Ok(())
}

async fn fetch(
    site: &Site,
    allocs: &Arc<Allocs>,
    ledger: &mut Ledger,
    wanted: &[(AllocId, Index)],
    migrate_tokens: &BTreeMap<AllocId, String>,
) -> Result<(), Error> {
    let newest = wanted.iter().map(|(_, version)| *version).max().unwrap_or(0);
    let options = Options {
        min_query_index: newest.saturating_sub(1),
        max_query_time: FETCH_WAIT,
        allow_stale: true,
        ..site.options()
    };
    let args = Fetch(GetAllocs { alloc_ids: wanted.iter().map(|(id, _)| *id).collect() });
    let limit = FETCH_WAIT.to_std() + 2 * CALL_TIMEOUT;
    let mut fetched = site.servers.call(&options, &args, limit).await?.value.allocs;
    fetched.retain(|assignment| {
        let listed = wanted.iter().find(|(id, _)| *id == assignment.id);
        listed.is_some_and(|&(id, listed)| ledger.accept(id, listed, assignment.alloc_modify_index))
    });
    for assignment in &mut fetched {
        assignment.migrate_token = migrate_tokens.get(&assignment.id).cloned().unwrap_or_default();
    }
    let missing = wanted.len() - fetched.len().min(wanted.len());
    allocs.assign(fetched);
    if missing > 0 {
        site.servers.distrust();
        let reason = format_args!("stale reply: {missing} listed allocations are absent or older");
        return Err(Error::unavailable(reason));
    }
    Ok(())
}
