//! Calls to a node. They go down the node's own connection, from whichever server holds it, and
//! no server looks further into them than it must to find the way.

mod connections;
pub mod methods;
mod search;

use drover_model::{AllocId, NodeId};
use drover_rpc::methods::alloc::GetAlloc;
use drover_rpc::methods::node::GetNode;
use drover_rpc::{Body, Connection, Error, Limits, Options, Session, StreamFrame, Wire};
use serde::{Deserialize, Serialize};
use tokio::io::{ReadHalf, WriteHalf};

pub use self::connections::Connections;
pub use self::methods::{NodeMethod, plain_method, streaming_method};
use self::search::{Way, no_path};
use crate::endpoints::{named, unknown_alloc};
use crate::pipeline::{Call, Core, Origin};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    #[serde(rename = "AllocID")]
    alloc: AllocId,
    #[serde(rename = "NodeID")]
    node: NodeId,
}

/// Added for the server that holds the connection, whose state may not have the allocation yet.
#[derive(Serialize, Deserialize)]
struct Destination {
    #[serde(rename = "DroverNodeID")]
    node: NodeId,
}

/// The next step toward the node.
struct Hop {
    session: Session,
    method: String,
    request: Body,
}

pub async fn call(
    core: &Core,
    origin: Origin,
    method: &NodeMethod,
    request: Body,
) -> Result<Body, Error> {
    let Hop { session, method, request } = route(core, origin, method, request).await?;
    session.relay(&method, &request).await
}

pub async fn open(
    core: &Core,
    origin: Origin,
    method: &NodeMethod,
    request: Body,
) -> Result<Wire, Error> {
    let Hop { session, method, request } = route(core, origin, method, request).await?;
    session.stream(&method, &request).await
}

/// Joins a caller's stream to the node's, until either ends.
pub async fn splice(mut caller: Wire, node: Result<Wire, Error>) {
    let node = match node {
        Ok(node) => node,
        Err(error) => {
            // A caller that has gone needs no answer.
            let _ = caller.write(&StreamFrame::encode(Err(error))).await;
            return caller.close().await;
        }
    };
    let (mut from_caller, mut to_caller) = caller.split();
    let (mut from_node, mut to_node) = node.split();
    let input = async {
        // A node that takes no more input may still have output on its way.
        if copy(&mut from_caller, &mut to_node).await == Ended::Receiver {
            std::future::pending().await
        }
    };
    tokio::select! { _ = copy(&mut from_node, &mut to_caller) => {}, () = input => {} }
    tokio::join!(to_caller.close(), to_node.close());
}

#[derive(PartialEq)]
enum Ended {
    Sender,
    Receiver,
}

async fn copy(
    from: &mut Wire<ReadHalf<Connection>>,
    to: &mut Wire<WriteHalf<Connection>>,
) -> Ended {
    while let Ok(Some(frame)) = from.read(Limits::REQUEST).await {
        if to.write(&frame).await.is_err() {
            return Ended::Receiver;
        }
    }
    Ended::Sender
}

async fn route(
    core: &Core,
    origin: Origin,
    method: &NodeMethod,
    request: Body,
) -> Result<Hop, Error> {
    let call = Call::new(core, origin, request.decode()?);
    let to_node = |session, request| Hop { session, method: method.name_on_node(), request };
    let to_server = |session, request| Hop { session, method: method.name.to_owned(), request };
    if !call.is_for_this_region() {
        return Ok(to_server(call.region_session().await?, request));
    }
    if origin == Origin::Sibling {
        let Destination { node } = request.decode()?;
        let (session, _) = core.connections.get(node).ok_or_else(|| no_path(node))?;
        return Ok(to_node(session, request));
    }
    call.authorize(method.permission)?;
    let node = node_for(&call, method, request.decode()?).await?;
    Ok(match search::find(core, node).await? {
        Way::Direct(session) => to_node(session, request),
        Way::Through(server) => {
            to_server(server, request.merged(&Body::encode(&Destination { node })))
        }
    })
}

/// An allocation never changes its node, so any state that has the subject will do. Only the leader
/// can say that there is no such thing.
async fn node_for(call: &Call<'_>, method: &NodeMethod, subject: Subject) -> Result<NodeId, Error> {
    let state = || call.core.consensus.store().state();
    let options = Options { auth_token: call.options.auth_token.clone(), ..Options::default() };
    let leader = Call::new(call.core, call.origin, options);
    if !method.is_about_an_alloc() {
        let node_id = named(subject.node.get(), "NodeID: missing node ID")?;
        let is_known = state().node(node_id).is_some();
        if !is_known && leader.run(&GetNode { node_id }).await?.value.node.is_none() {
            return Err(Error::not_found(format_args!("Unknown node {node_id}")));
        }
        return Ok(node_id);
    }
    let alloc_id = named(subject.alloc.get(), "AllocID: missing allocation ID")?;
    if let Some(alloc) = state().alloc(alloc_id) {
        return Ok(alloc.node_id);
    }
    let found = leader.run(&GetAlloc { alloc_id }).await?.value;
    Ok(found.alloc.ok_or_else(|| unknown_alloc(alloc_id))?.alloc.node_id)
}
