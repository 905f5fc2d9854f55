//! The `Node` methods that read.

use drover_filter::Lazy;
use drover_model::{
    AllocId, Caller, Capability, MigrateToken, Node, NodeId, NodeSecret, Timestamp,
};
use drover_rpc::methods::alloc::AllocViews;
use drover_rpc::methods::node::*;
use drover_rpc::{ErrorKind, Options};
use drover_storage::{Refusal, State, Topic};
use serde_json::json;

use crate::resources::alloc::view;
use crate::resources::prelude::*;

const MISSING_ID: &str = "missing node ID";

impl Endpoint for GetNode {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.node_id.get(), MISSING_ID)?;
        call.read(Topic::Node(id), |state| Ok(OneNode { node: state.node(id).map(Into::into) }))
            .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let fields = self.fields.clone();
        let page = move |scan: &Scan| page(scan, &fields, |_| true);
        call.list(Topic::Nodes, page, |nodes| NodeStubs { nodes }).await
    }

    fn row_count(reply: &NodeStubs) -> usize {
        reply.nodes.len()
    }
}

pub fn page(
    scan: &Scan,
    fields: &StubFields,
    wanted: impl Fn(&Node) -> bool,
) -> Result<Page<NodeStub>, Error> {
    let hidden = json!({"SecretID": ""});
    let nodes = scan.id_range::<NodeId>()?.into_iter().flat_map(|ids| scan.state.nodes(ids));
    scan.page(
        nodes,
        |node| node.id.to_string(),
        |node| {
            let stub = || NodeStub::new(node, fields);
            Ok((wanted(node) && scan.passes_filter(&[&hidden, node, &Lazy(stub)])?).then(stub))
        },
    )
}

impl Endpoint for GetAllocs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.node_id.get(), MISSING_ID)?;
        call.read(Topic::NodeAllocs(id), |state| {
            let caller = call.caller();
            let readable = state
                .node_allocs(id)
                .filter(|alloc| caller.may(Some(&alloc.namespace), Capability::ReadJob));
            let allocs = readable.filter_map(|alloc| view(state, alloc));
            Ok(AllocViews { allocs: allocs.collect() })
        })
        .await
    }
}

impl Endpoint for GetClientAllocs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = self.node_id;
        // A wrong secret should not have to wait for its answer.
        check_node_secret(self, &call.core.ungated_state())?;
        if let Some(leader) = call.core.leadership.current() {
            leader.note_index_seen(id, call.options.min_query_index).await;
        }
        let list = |state: &State| {
            check_node_secret(self, state)?;
            let versions = state.assignments(id).map(|(alloc, it)| (alloc, it.alloc_modify_index));
            let successors = state.assignments(id).filter(|(_, it)| it.has_predecessor);
            let tokens = successors.filter_map(|(it, _)| Some((it, migrate_token(state, it)?)));
            Ok(ClientAllocs { allocs: versions.collect(), migrate_tokens: tokens.collect() })
        };
        if may_have_missed_changes(call, id) {
            let state = call.gated_state().await?;
            call.core.resent_lists.lock().insert(id);
            return Ok(Answer::at(state.index(), list(&state)?));
        }
        call.read(Topic::Assignments(id), list).await
    }

    fn claimed_node(&self, _: &Options) -> Option<(NodeId, NodeSecret)> {
        Some((self.node_id, self.secret))
    }

    fn on_denied(&self, _: &Call<'_>, _: &Caller, state: &State) -> Result<(), Error> {
        check_node_secret(self, state)
    }
}

/// A node's index may be from writes that this server lost when its data was put back, and has since
/// made up for with others. So a node with work gets its list once, even if that looks older.
fn may_have_missed_changes(call: &Call<'_>, node: NodeId) -> bool {
    let (state, seen) = (call.core.ungated_state(), call.options.min_query_index);
    (state.index_of(&Topic::Assignments(node)) + 1..state.index()).contains(&seen)
        && state.node_allocs(node).any(|alloc| !alloc.is_terminal())
        && !call.core.resent_lists.lock().contains(&node)
}

/// An unknown node gets an error, since an empty list would have it destroy all its work.
fn check_node_secret(args: &GetClientAllocs, state: &State) -> Result<(), Error> {
    let id = required(args.node_id.get(), MISSING_ID)?;
    require(!args.secret.is_unset(), "missing node secret ID for client status update")?;
    match state.node(id) {
        Some(node) if node.secret == args.secret => Ok(()),
        Some(_) => Err(Error::new(ErrorKind::Denied, "node secret ID does not match")),
        None => Err(Error::not_found(Refusal::NodeNotFound)),
    }
}

/// What the previous allocation's node wants to see before it gives up that allocation's disk.
fn migrate_token(state: &State, id: AllocId) -> Option<String> {
    let alloc = state.alloc(id)?;
    let previous = state.alloc(alloc.previous_allocation.get()?)?;
    let disk = state.job_of(alloc)?.group(&alloc.task_group)?.ephemeral_disk;
    // One that is stopped before it starts still fetches the disk, for its own replacement.
    if !disk.migrate || alloc.client_status.is_terminal() || previous.node_id == alloc.node_id {
        return None;
    }
    Some(MigrateToken::new(state.node(previous.node_id)?.secret, previous.id).text())
}

impl Endpoint for GetDrain {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.node_id.get(), MISSING_ID)?;
        // What a drain waits for can change with any node's allocations, so this never blocks.
        let state = call.gated_state().await?;
        let node = state.node(id).ok_or_else(|| Error::not_found(Refusal::NodeNotFound))?;
        let waits = drover_scheduler::drain::review(&state, Timestamp::now()).waiting;
        let caller = call.caller();
        let (shown, hidden): (Vec<_>, Vec<_>) = (waits.into_iter().filter(|wait| wait.node == id))
            .partition(|wait| caller.may(Some(&wait.job.namespace), Capability::ReadJob));
        let waiting = shown.into_iter().map(|wait| WaitingAlloc {
            alloc_id: wait.allocation,
            namespace: wait.job.namespace,
            job_id: wait.job.id,
            task_group: wait.group,
            reason: wait.reason.to_string(),
        });
        let progress = DrainProgress {
            drain_strategy: node.drain_strategy,
            waiting: waiting.collect(),
            hidden: hidden.len(),
        };
        Ok(Answer::at(state.index(), progress))
    }
}
