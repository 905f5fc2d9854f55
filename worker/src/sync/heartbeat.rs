//! Registers the node, and keeps it ready.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Node, NodeStatus, Span, Timestamp};
use drover_rpc::methods::node::{Register, Update, UpdateStatus};
use drover_rpc::{Error, ErrorKind};

use super::{CALL_TIMEOUT, Link, Retries, is_outage};
use crate::blocking;
use crate::context::Site;

const INTRO_TOKEN: &str = "NOMAD_CLIENT_INTRO_TOKEN";
/// Keeps a TTL of zero from making a busy loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The rest of the TTL is left for finding another server.
const SHARE_OF_TTL: f64 = 0.75;
/// Stands in for the TTL until a server has given one.
const FIRST_TTL: Span = Span::secs(10);

#[derive(Clone, Copy)]
pub struct Beat {
    pub at: Timestamp,
    pub ttl: Span,
}

pub async fn run(link: &Link) {
    let site = &link.site;
    let (mut retries, mut nodes) = (Retries::default(), site.node.subscribe());
    let mut good_until = Timestamp::now() + FIRST_TTL;
    let (mut is_known, mut has_changed) = (false, false);
    loop {
        let node = nodes.borrow_and_update().clone();
        let outcome = async {
            if is_known && has_changed {
                // A change that the servers do not take must not cost the node its heartbeat.
                let failure = register(site, node, true).await.err();
                has_changed = failure.is_some();
                if let Some(error) = failure.filter(|error| !is_outage(error)) {
                    tracing::warn!(%error, "the servers refuse a change to the node");
                }
            } else if !is_known {
                register(site, node, false).await?;
                (is_known, has_changed) = (true, false);
                tracing::info!("node registered");
                link.registered.send_replace(true);
                site.returned.send_replace(());
            }
            beat(site).await
        };
        match outcome.await {
            Ok(beat) => {
                retries.reset();
                *link.last_beat.lock() = Some(beat);
                site.cut_off.send_if_modified(|since| since.take().is_some());
                site.returned.send_if_modified(|()| beat.at > good_until);
                good_until = beat.at + beat.ttl;
                let pause = beat.ttl.to_std().mul_f64(SHARE_OF_TTL).max(SHORTEST_PAUSE);
                has_changed |= tokio::time::timeout(pause, nodes.changed()).await.is_ok();
            }
            Err(error) => {
                site.cut_off.send_if_modified(|since| since.replace(good_until).is_none());
                let what = if is_known { "send a heartbeat" } else { "register the node" };
                retries.pause(what, &error).await;
                has_changed |= nodes.has_changed().unwrap_or_default();
                // Nomad denies a secret that it does not know before it looks for the node.
                is_known &=
                    error.kind != ErrorKind::Denied && !error.message.contains("node not found");
            }
        }
    }
}

async fn register(site: &Arc<Site>, node: Arc<Node>, is_ready: bool) -> Result<(), Error> {
    let mut options = site.options();
    if !is_ready {
        // The secret is in the node. As a token, servers that are yet to learn it would refuse it.
        options.auth_token = intro_token(site.clone()).await?;
    }
    let status = if is_ready { NodeStatus::Ready } else { NodeStatus::Initializing };
    let args = Register { node: Some(Node { status, ..Arc::unwrap_or_clone(node) }) };
    learn(site, site.servers.call(&options, &args, CALL_TIMEOUT).await?.value);
    Ok(())
}

/// Read at each try, so that a node that is refused can be given one without a restart.
async fn intro_token(site: Arc<Site>) -> Result<String, Error> {
    let token = match std::env::var(INTRO_TOKEN) {
        Ok(token) if !token.is_empty() => token,
        _ => (blocking(move || site.store.intro_token()).await)
            .map_err(|error| Error::failed(format_args!("cannot read intro_token.jwt: {error}")))?,
    };
    Ok(token.trim().to_owned())
}

async fn beat(site: &Site) -> Result<Beat, Error> {
    let args = UpdateStatus {
        node_id: site.node().id,
        status: NodeStatus::Ready.to_string(),
        ..UpdateStatus::default()
    };
    let update = site.servers.call(&site.options(), &args, CALL_TIMEOUT).await?.value;
    let beat = Beat { at: Timestamp::now(), ttl: update.heartbeat_ttl };
    learn(site, update);
    Ok(beat)
}

fn learn(site: &Site, update: Update) {
    site.servers.learn(update.servers.into_iter().map(|server| server.address).collect());
}
