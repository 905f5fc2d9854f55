//! The calls that a server makes to a node for itself, such as to a storage plugin. They carry no
//! token, so only a server of the node's region can have one passed on.

use std::time::Duration;

use drover_model::NodeId;
use drover_rpc::{Body, Error, Method};
use serde::{Deserialize, Serialize};

use super::locate::{self, Path, no_path};
use super::within;
use crate::Core;

/// The method that asks the server which holds a node's connection to make the call.
pub const PASS_ON: &str = "Node.PassOn";

/// Added to the arguments for that server.
#[derive(Serialize, Deserialize)]
struct Destination {
    #[serde(rename = "DroverNodeID")]
    node: NodeId,
    #[serde(rename = "DroverMethod")]
    method: String,
}

pub async fn call_node<M: Method>(
    core: &Core,
    node: NodeId,
    args: &M,
    time_limit: Duration,
) -> Result<M::Reply, Error> {
    let request = Body::encode(args);
    let (session, method, request) = match locate::find(core, node).await? {
        Path::Direct(own) => (own.session, M::NAME, request),
        Path::Through(server) => {
            let destination = Destination { node, method: M::NAME.to_owned() };
            (server, PASS_ON, request.merged(&Body::encode(&destination)))
        }
    };
    within(time_limit, session.relay(method, &request)).await?.decode()
}

/// Answers [`PASS_ON`]. The caller sets the time limit, and hangs up at it.
pub async fn pass_on(core: &Core, request: &Body) -> Result<Body, Error> {
    let Destination { node, method } = request.decode()?;
    let own = core.network.nodes.get(node).ok_or_else(|| no_path(node))?;
    own.session.relay(&method, request).await
}
