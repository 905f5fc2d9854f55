//! Looks services up for DNS: with no token for the worker's port, and with a task's identity for
//! its container.

use std::fs::File;
use std::io;
use std::sync::Arc;

use drover_config::AgentConfig;
use drover_dns::{Instance, Listener, Lookup, Registry, Resolver};
use drover_model::Namespace;
use drover_rpc::{Error, Options};
use futures::future::BoxFuture;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::alloc::Allocs;
use crate::connection::{CALL_TIMEOUT, SHORTEST_TURN};
use crate::context::NodeContext;
use crate::files;
use crate::network::dns_stub::{StubRequest, receive_message, send_message, socket_in};

/// Containers' lookups share the node's connection with its heartbeats. Further ones wait.
const MAX_LOOKUPS: usize = 32;

pub struct DnsServer {
    port: Option<(Listener, Resolver)>,
    stubs: Option<UnixListener>,
}

impl DnsServer {
    pub fn open(config: &AgentConfig, ctx: &Arc<NodeContext>) -> io::Result<Self> {
        let (dns, mut port) = (&config.dns, None);
        // In an agent that is both, the server has the port.
        if dns.enabled && !config.server.enabled {
            let resolver = Resolver::new(&dns.domain, Anonymous(ctx.clone()))?;
            port = Some((Listener::bind(&dns.address, dns.port)?, resolver));
        }
        // A worker has to start on a full disk too, to look after its tasks.
        let warn = |error: &io::Error| tracing::warn!(%error, "containers cannot look services up");
        let stubs = ctx.config.containers.enabled.then(|| open_socket(ctx).inspect_err(warn));
        Ok(Self { port, stubs: stubs.and_then(Result::ok) })
    }

    /// It never returns.
    pub async fn serve(self, ctx: &Arc<NodeContext>, allocs: &Arc<Allocs>) {
        let port = async {
            if let Some((listener, resolver)) = self.port {
                listener.serve(resolver).await;
            }
        };
        let stubs = async {
            if let Some(socket) = self.stubs {
                serve_stubs(socket, ctx, allocs).await;
            }
        };
        tokio::join!(port, stubs, std::future::pending::<()>());
    }
}

/// Only root can reach it, so a request's word is taken for whose it is.
fn open_socket(ctx: &NodeContext) -> io::Result<UnixListener> {
    files::private_dir(&ctx.store.dns_dir())?;
    let dir = File::open(ctx.store.dns_dir())?;
    files::remove(&socket_in(&dir))?;
    UnixListener::bind(socket_in(&dir))
}

async fn serve_stubs(socket: UnixListener, ctx: &Arc<NodeContext>, allocs: &Arc<Allocs>) {
    let mut lookups = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = lookups.join_next() => {}
            accepted = socket.accept(), if lookups.len() < MAX_LOOKUPS => match accepted {
                Ok((stream, _)) => {
                    lookups.spawn(timeout(CALL_TIMEOUT, answer(stream, ctx.clone(), allocs.clone())));
                }
                Err(_) => sleep(SHORTEST_TURN).await,
            },
        }
    }
}

async fn answer(
    mut stream: UnixStream,
    ctx: Arc<NodeContext>,
    allocs: Arc<Allocs>,
) -> io::Result<()> {
    let StubRequest { alloc, task, lookup } = receive_message(&mut stream).await?;
    let assignment = allocs.get(alloc).ok_or(io::ErrorKind::NotFound)?.assignment();
    let identity = assignment.signed_identities.get(&task).cloned().unwrap_or_default();
    let found = find(&ctx, &lookup, identity, assignment.namespace.clone()).await;
    send_message(&mut stream, &found.ok()).await
}

struct Anonymous(Arc<NodeContext>);

impl Registry for Anonymous {
    fn find<'a>(&'a self, lookup: &'a Lookup) -> BoxFuture<'a, Result<Vec<Instance>, Error>> {
        Box::pin(find(&self.0, lookup, String::new(), Namespace::DEFAULT.into()))
    }
}

/// The token is never the node's secret, which would tell the asker more than it may read.
async fn find(
    ctx: &NodeContext,
    lookup: &Lookup,
    auth_token: String,
    namespace: Namespace,
) -> Result<Vec<Instance>, Error> {
    // Finding a server again is left to the heartbeats.
    if ctx.disconnected_at.borrow().is_some() {
        return Err(Error::unavailable("the servers are out of reach"));
    }
    let (options, args) = lookup.call(Options { auth_token, namespace, ..ctx.options() });
    // Every caller gives up before this limit, whose passing would close the node's connection.
    drover_dns::instances(ctx.servers.call_for_task(&options, &args, 2 * CALL_TIMEOUT).await)
}
