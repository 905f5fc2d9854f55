//! Registers the node, and keeps it ready.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Node, NodeStatus, Span, Timestamp};
use drover_rpc::methods::node::{Register, Update, UpdateStatus};
use drover_rpc::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::connection::{Backoff, CALL_TIMEOUT, is_outage};
use crate::context::NodeContext;
use crate::runtime::blocking;

const INTRO_TOKEN: &str = "NOMAD_CLIENT_INTRO_TOKEN";
/// Keeps a TTL of zero from making a busy loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The rest of the TTL is left for finding another server.
const SHARE_OF_TTL: f64 = 0.75;
/// Stands in for the TTL until a server has given one.
const FIRST_TTL: Span = Span::secs(10);

#[derive(Clone, Copy)]
pub struct Heartbeat {
    pub at: Timestamp,
    pub ttl: Span,
}

#[derive(Default)]
pub struct Heartbeats {
    pub last: Mutex<Option<Heartbeat>>,
    /// Notifies at each registration.
    pub registered: watch::Sender<bool>,
}

pub async fn run(ctx: &Arc<NodeContext>, heartbeats: &Heartbeats) {
    let (mut backoff, mut nodes) = (Backoff::default(), ctx.node.subscribe());
    let mut good_until = Timestamp::now() + FIRST_TTL;
    let (mut is_known, mut has_changed) = (false, false);
    loop {
        let node = nodes.borrow_and_update().clone();
        let outcome = async {
            if is_known && has_changed {
                // Go on to the heartbeat even if the servers refuse the change.
                let failure = register(ctx, node, true).await.err();
                has_changed = failure.is_some();
                if let Some(error) = failure.filter(|error| !is_outage(error)) {
                    tracing::warn!(%error, "the servers refuse a change to the node");
                }
            } else if !is_known {
                register(ctx, node, false).await?;
                (is_known, has_changed) = (true, false);
                tracing::info!("node registered");
                heartbeats.registered.send_replace(true);
                ctx.reconnected.send_replace(());
            }
            beat(ctx).await
        };
        match outcome.await {
            Ok(beat) => {
                backoff.reset();
                *heartbeats.last.lock() = Some(beat);
                ctx.disconnected_at.send_if_modified(|since| since.take().is_some());
                ctx.reconnected.send_if_modified(|()| beat.at > good_until);
                good_until = beat.at + beat.ttl;
                let pause = beat.ttl.to_std().mul_f64(SHARE_OF_TTL).max(SHORTEST_PAUSE);
                has_changed |= tokio::time::timeout(pause, nodes.changed()).await.is_ok();
            }
            Err(error) => {
                ctx.disconnected_at.send_if_modified(|since| since.replace(good_until).is_none());
                let what = if is_known { "send a heartbeat" } else { "register the node" };
                backoff.pause(what, &error).await;
                has_changed |= nodes.has_changed().unwrap_or_default();
                is_known &= !is_unknown_node(&error);
            }
        }
    }
}

/// The protocol carries errors as text, so this matches the words that stock clients match.
fn is_unknown_node(error: &Error) -> bool {
    // Nomad denies a secret that it does not know before it looks for the node.
    error.kind == ErrorKind::Denied || error.message.contains("node not found")
}

async fn register(ctx: &Arc<NodeContext>, node: Arc<Node>, is_ready: bool) -> Result<(), Error> {
    let mut options = ctx.options();
    if !is_ready {
        // Do not send the node's secret as the token: servers that do not know it yet would refuse
        // it.
        options.auth_token = intro_token(ctx.clone()).await?;
    }
    let status = if is_ready { NodeStatus::Ready } else { NodeStatus::Initializing };
    let args = Register { node: Some(Node { status, ..Arc::unwrap_or_clone(node) }) };
    update_servers(ctx, ctx.servers.call(&options, &args, CALL_TIMEOUT).await?.value);
    Ok(())
}

/// The token is read at each try, so that a refused node can be given one without a restart.
async fn intro_token(ctx: Arc<NodeContext>) -> Result<String, Error> {
    let token = match std::env::var(INTRO_TOKEN) {
        Ok(token) if !token.is_empty() => token,
        _ => (blocking(move || ctx.store.intro_token()).await)
            .map_err(|error| Error::failed(format_args!("cannot read intro_token.jwt: {error}")))?,
    };
    Ok(token.trim().to_owned())
}

async fn beat(ctx: &NodeContext) -> Result<Heartbeat, Error> {
    let args = UpdateStatus {
        node_id: ctx.node().id,
        status: NodeStatus::Ready.to_string(),
        ..UpdateStatus::default()
    };
    let update = ctx.servers.call(&ctx.options(), &args, CALL_TIMEOUT).await?.value;
    let beat = Heartbeat { at: Timestamp::now(), ttl: update.heartbeat_ttl };
    update_servers(ctx, update);
    Ok(beat)
}

fn update_servers(ctx: &NodeContext, update: Update) {
    ctx.servers.update(update.servers.into_iter().map(|server| server.address).collect());
}
