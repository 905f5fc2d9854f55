//! Finds the server that heard from a node last.

use std::time::Duration;

use drover_gossip::Profile;
use drover_model::NodeId;
use drover_rpc::methods::status::HasNodeConnection;
use drover_rpc::{Error, NoPath, Options, Session};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::connections::NodeConnection;
use crate::Core;

/// A node that has been silent on a connection for longer may have moved on to another server,
/// leaving one that is dead and not yet seen to be.
const TRUSTED_SILENCE: Duration = Duration::from_secs(5);
/// How long a server has to say whether it holds a connection.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, once there is a connection to fall back on.
const BETTER_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Path {
    /// The node's own connection.
    Direct(NodeConnection),
    /// A connection to the server that holds it.
    Through(Session),
}

pub async fn find(core: &Core, node: NodeId) -> Result<Path, Error> {
    let own = core.network.nodes.get(node);
    let mut best = own.map(|own| (Path::Direct(own.clone()), own.silence()));
    let servers = core.live_servers().into_iter();
    let others = servers.filter(|server| server.id != core.identity.id);
    let mut answers: FuturesUnordered<_> = others.map(|server| ask(core, server, node)).collect();
    let mut failure = no_path(node);
    loop {
        let time_limit = match &best {
            Some((_, silence)) if *silence <= TRUSTED_SILENCE => break,
            Some(_) => BETTER_ANSWER_TIMEOUT,
            None => Duration::MAX,
        };
        match timeout(time_limit, answers.next()).await {
            Ok(Some(Ok(found))) => best = best.into_iter().chain(found).min_by_key(|way| way.1),
            Ok(Some(Err(unanswered))) => failure = unanswered,
            Ok(None) | Err(_) => break,
        }
    }
    best.map(|(way, _)| way).ok_or(failure)
}

/// The way through `server` if it holds a connection, and how long the node has been silent on it.
async fn ask(
    core: &Core,
    server: Profile,
    node_id: NodeId,
) -> Result<Option<(Path, Duration)>, Error> {
    let ask = async {
        let session = core.network.session(&server).await?;
        let held = session.call(&Options::default(), &HasNodeConnection { node_id }).await?.value;
        Ok(held.connected.then(|| (Path::Through(session), held.silent_for.to_std())))
    };
    let answer = timeout(ANSWER_TIMEOUT, ask).await;
    answer.unwrap_or_else(|_| Err(Error::failed("it did not answer"))).map_err(|error| {
        let name = &server.name;
        Error::unavailable(format_args!("{} {node_id}: cannot ask {name}: {error}", NoPath::Node))
    })
}

pub fn no_path(node: NodeId) -> Error {
    Error::not_found(format_args!("{} {node}: it is connected to no server", NoPath::Node))
}
