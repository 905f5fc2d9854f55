//! Calls to a node. They go down the node's own connection, from whichever server holds it, and
//! no server looks further into them than it must to find the way.

mod authorize;
mod checks;
mod connections;
mod credential;
mod locate;
pub mod methods;
mod monitor;
mod own;

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Allocation, Caller};
use drover_rpc::{Body, Connection, Error, ErrorKind, Limits, Options, Session, StreamFrame, Wire};
use tokio::io::{ReadHalf, WriteHalf};

use self::authorize::authorize;
pub use self::checks::read_checks;
pub use self::connections::Connections;
use self::credential::Destination;
pub use self::locate::Path;
use self::locate::no_path;
pub use self::methods::{NodeMethod, plain_method, streaming_method};
pub use self::own::{PASS_ON, call_node, pass_on};
use crate::Core;
use crate::pipeline::{Call, Grant, Origin};

/// How long a node has to answer.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// The same, for a call that may wait for tasks to stop.
const TASK_REPLY_TIMEOUT: Duration = Duration::from_mins(10);
/// How much of a stream may be on its way to a caller whose rights end.
const GUARDED_BUFFER: usize = 64 << 10;

/// The next step toward the node.
struct Hop {
    session: Session,
    method: String,
    request: Body,
    /// Only the first server of the node's region authorizes the call.
    grant: Option<Arc<Grant>>,
}

pub async fn call(call: &Call<'_>, method: &NodeMethod, request: Body) -> Result<Body, Error> {
    let time_limit = if method.writes() { TASK_REPLY_TIMEOUT } else { REPLY_TIMEOUT };
    let start = Instant::now();
    let hop = route(call, method, request).await?;
    let reply = within(time_limit, hop.session.relay(&hop.method, &hop.request)).await;
    call.core.telemetry.calls.relayed(method.name, start);
    reply
}

/// A frozen node's kernel keeps its connection open.
async fn within<T>(
    time_limit: Duration,
    answer: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let silent = || Err(Error::new(ErrorKind::Interrupted, "the node did not answer"));
    tokio::time::timeout(time_limit, answer).await.unwrap_or_else(|_| silent())
}

/// The stream ends with an error if the caller loses the right to it.
pub async fn open(call: &Call<'_>, method: &NodeMethod, request: Body) -> Result<Wire, Error> {
    let (node, grant) =
        if method.name == methods::MONITOR.name && monitor::is_for_a_server(&request)? {
            monitor::open(call, &request).await?
        } else {
            let Hop { session, method, request, grant } = route(call, method, request).await?;
            (within(REPLY_TIMEOUT, session.stream(&method, &request)).await?, grant)
        };
    let Some(grant) = grant.filter(|grant| grant.is_revocable()) else { return Ok(node) };
    let revoked = grant.revoked(call.core.consensus.store().clone());
    let (near, far) = tokio::io::duplex(GUARDED_BUFFER);
    tokio::spawn(join(Wire::new(Box::new(far)), node, revoked));
    Ok(Wire::new(Box::new(near)))
}

/// A stream about an allocation that this server opens for itself. The caller sets the time limit.
pub async fn open_own(
    core: &Core,
    method: &NodeMethod,
    alloc: &Allocation,
    request: Body,
) -> Result<Wire, Error> {
    let to = (alloc.node_id, alloc.id);
    let destination = Destination::new(&core.ungated_state(), method, &Caller::default(), to);
    let (region, namespace) = (core.config.region.clone(), alloc.namespace.clone());
    let request =
        request.merged(&Body::encode(&Options { region, namespace, ..Options::default() }));
    let path = locate::find(core, alloc.node_id).await?;
    let hop = Hop::along(core, path, method, destination, request)?;
    hop.session.stream(&hop.method, &hop.request).await
}

/// Joins a caller's stream to the node's, until either ends.
pub async fn splice(mut caller: Wire, node: Result<Wire, Error>) {
    match node {
        Ok(node) => join(caller, node, std::future::pending()).await,
        Err(error) => {
            // A caller that has gone needs no answer.
            let _ = caller.write(&StreamFrame::encode(Err(error))).await;
            caller.close().await;
        }
    }
}

async fn join(caller: Wire, node: Wire, revoked: impl Future<Output = ()>) {
    let (mut from_caller, mut to_caller) = caller.split();
    let (mut from_node, mut to_node) = node.split();
    let input = async {
        // A node that takes no more input may still have output on its way.
        if copy(&mut from_caller, &mut to_node).await == Ended::Receiver {
            std::future::pending().await
        }
    };
    let is_revoked = tokio::select! {
        _ = copy(&mut from_node, &mut to_caller) => false,
        () = input => false,
        () = revoked => true,
    };
    if is_revoked {
        let _ = to_caller.write(&StreamFrame::encode(Err(Error::denied()))).await;
    }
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

impl Hop {
    fn along(
        core: &Core,
        path: Path,
        method: &NodeMethod,
        destination: Destination,
        request: Body,
    ) -> Result<Self, Error> {
        let (session, method, request) = match path {
            Path::Direct(own) => {
                let request = destination.request(core, &own, request)?;
                (own.session, method.name_on_node(), request)
            }
            Path::Through(server) => {
                (server, method.name.to_owned(), request.merged(&Body::encode(&destination)))
            }
        };
        Ok(Self { session, method, request, grant: None })
    }
}

async fn route(call: &Call<'_>, method: &NodeMethod, request: Body) -> Result<Hop, Error> {
    let core = call.core;
    if !call.is_for_this_region() {
        let session = call.region_session().await?;
        return Ok(Hop { session, method: method.name.to_owned(), request, grant: None });
    }
    if call.origin == Origin::Sibling {
        let destination: Destination = request.decode()?;
        let node = destination.node;
        let own = core.network.nodes.get(node).ok_or_else(|| no_path(node))?;
        return Hop::along(core, Path::Direct(own), method, destination, request);
    }
    let (destination, grant) = authorize(call, method, request.decode()?).await?;
    let path = locate::find(core, destination.node).await?;
    Ok(Hop { grant: Some(grant), ..Hop::along(core, path, method, destination, request)? })
}
