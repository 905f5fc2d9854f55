//! Registers the node, and keeps it ready.

use std::time::Duration;

use drover_model::{NodeStatus, Span, Timestamp};
use drover_rpc::methods::node::{Register, Update, UpdateStatus};
use drover_rpc::{Error, ErrorKind, Options};

use super::{CALL_TIMEOUT, Link, Retries};
use crate::blocking;

const INTRO_TOKEN: &str = "NOMAD_CLIENT_INTRO_TOKEN";
/// Keeps a TTL of zero from making a busy loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The rest of the TTL is left for finding another server.
const SHARE_OF_TTL: f64 = 0.75;

#[derive(Clone, Copy)]
pub struct Beat {
    pub at: Timestamp,
    pub ttl: Span,
}

pub async fn run(link: &Link) {
    let mut retries = Retries::default();
    loop {
        if let Err(error) = register(link).await {
            retries.pause("register the node", &error).await;
            continue;
        }
        tracing::info!("node registered");
        link.registered.send_replace(true);
        loop {
            match beat(link).await {
                Ok(ttl) => {
                    retries.reset();
                    tokio::time::sleep(ttl.to_std().mul_f64(SHARE_OF_TTL).max(SHORTEST_PAUSE))
                        .await;
                }
                Err(error) => {
                    retries.pause("send a heartbeat", &error).await;
                    // Nomad denies a secret that it does not know before it looks for the node.
                    if error.kind == ErrorKind::Denied || error.message.contains("node not found") {
                        break;
                    }
                }
            }
        }
    }
}

async fn register(link: &Link) -> Result<(), Error> {
    // The secret is in the node. As a token it would be refused by servers that are yet to learn it.
    let options = Options { auth_token: intro_token(link).await?, ..link.options() };
    let args = Register { node: Some(link.node().clone()) };
    learn(link, link.servers.call(&options, &args, CALL_TIMEOUT).await?.value);
    Ok(())
}

/// Read at each try, so that a node that is refused can be given one without a restart.
async fn intro_token(link: &Link) -> Result<String, Error> {
    let site = link.site.clone();
    let token = match std::env::var(INTRO_TOKEN) {
        Ok(token) if !token.is_empty() => token,
        _ => (blocking(move || site.store.intro_token()).await)
            .map_err(|error| Error::failed(format_args!("cannot read intro_token.jwt: {error}")))?,
    };
    Ok(token.trim().to_owned())
}

async fn beat(link: &Link) -> Result<Span, Error> {
    let args = UpdateStatus {
        node_id: link.node().id,
        status: NodeStatus::Ready.to_string(),
        ..UpdateStatus::default()
    };
    let update = link.servers.call(&link.options(), &args, CALL_TIMEOUT).await?.value;
    let ttl = update.heartbeat_ttl;
    learn(link, update);
    *link.last_beat.lock() = Some(Beat { at: Timestamp::now(), ttl });
    Ok(ttl)
}

fn learn(link: &Link, update: Update) {
    link.servers.learn(update.servers.into_iter().map(|server| server.address).collect());
}
