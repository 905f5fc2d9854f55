//! The RPC port.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix_rt::Arbiter;
use drover_config::LimitsConfig;
use drover_rpc::methods::event::Subscribe;
use drover_rpc::methods::node::{GetClientAllocs, Register, UpdateAlloc, UpdateStatus};
use drover_rpc::methods::task_api::Connect;
use drover_rpc::peer::{self, Hello, Purpose};
use drover_rpc::tls::{Role, Roles};
use drover_rpc::{Body, Budget, Call, Connection, Error, Method, Protocol, Service, StreamCall};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::Core;
use crate::connection_limiter::{ConnectionLimiter, ConnectionPermit, eighths_of_files};
use crate::listeners::{accept, log_failure, refusal};
use crate::pipeline::{self, Origin};
use crate::{events, relay, resources, snapshot, unsupported};

/// How long a caller with the wrong certificate may stay, to be told so.
const REFUSED_FOR: Duration = Duration::from_secs(10);

/// Accepts on the calling thread, and spreads connections over `threads` new ones.
pub fn listen(core: &Arc<Core>, listener: TcpListener, threads: usize) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let arbiters: Vec<_> = (0..threads).map(|_| Arbiter::new().handle()).collect();
    let limiter =
        ConnectionLimiter::new(core.config.limits.rpc_max_conns_per_client, eighths_of_files(6)?);
    let core = core.clone();
    tokio::spawn(async move {
        for thread in arbiters.iter().cycle() {
            let (stream, from) = accept(&listener).await;
            let (core, stream, permit) =
                (core.clone(), stream.into_std(), limiter.admit(from.ip()));
            thread.spawn(async move {
                let served =
                    async { serve(core, TcpStream::from_std(stream?)?, from, permit?).await };
                log_failure("RPC", from, served.await);
            });
        }
    });
    Ok(())
}

async fn serve(
    core: Arc<Core>,
    stream: TcpStream,
    from: SocketAddr,
    permit: ConnectionPermit,
) -> io::Result<()> {
    let handshake = core.config.limits.rpc_handshake_timeout;
    // Boxed, so that a connection does not keep the room for its handshakes all its life.
    let (connection, roles) =
        Box::pin(timeout(handshake, core.network.tls.accept(stream))).await??;
    serve_opened(core, connection, from, roles, &permit).await
}

/// Serves a connection that is past TLS.
pub async fn serve_opened(
    core: Arc<Core>,
    mut connection: Connection,
    from: SocketAddr,
    roles: Roles,
    permit: &ConnectionPermit,
) -> io::Result<()> {
    let protocol = Protocol::read(&mut connection).await?;
    if protocol == Protocol::Peer {
        return Box::pin(serve_peer(core, connection, from, roles)).await;
    }
    if protocol == Protocol::Streaming && permit.spare < LimitsConfig::KEPT_FOR_CALLS {
        return Err(refusal("its address has too many streams; see docs/limits.md".to_owned()));
    }
    let budget = permit.budget.clone();
    if let Err(why) = roles.require(Role::Client, Some(&core.config.region))
        && !roles.has(Role::Server, None)
    {
        log_failure("RPC", from, Err(refusal(why.clone())));
        let service = Arc::new(Refusing { why, budget });
        return Box::pin(timeout(REFUSED_FOR, drover_rpc::serve(protocol, connection, service)))
            .await?;
    }
    drover_rpc::serve(
        protocol,
        connection,
        Arc::new(Rpc { core, origin: Origin::Client, from, budget }),
    )
    .await
}

async fn serve_peer(
    core: Arc<Core>,
    connection: Connection,
    from: SocketAddr,
    roles: Roles,
) -> io::Result<()> {
    let check = async |hello: &Hello| {
        roles.require(Role::Server, Some(&hello.region))?;
        core.identity.admit(hello).await
    };
    let (hello, connection) = peer::accept(connection, check).await?;
    let origin =
        if hello.region == core.config.region { Origin::Sibling } else { Origin::OtherRegion };
    match hello.purpose {
        Purpose::Raft => core.consensus.serve(connection),
        Purpose::Calls => {
            // What a server forwards is in the budget of its own caller.
            let service = Rpc { core, origin, from, budget: Budget::NONE.clone() };
            drover_rpc::serve_session(connection, Arc::new(service)).await
        }
    }
    Ok(())
}

/// Answers every call with the reason why its connection is not served.
struct Refusing {
    why: String,
    budget: Budget,
}

impl Service for Refusing {
    async fn call(&self, _: Call) -> Result<Body, Error> {
        Err(Error::denied_because(&self.why))
    }

    fn budget(&self) -> &Budget {
        &self.budget
    }
}

struct Rpc {
    core: Arc<Core>,
    origin: Origin,
    from: SocketAddr,
    budget: Budget,
}

impl Rpc {
    fn call_of(&self, request: &Body) -> Result<pipeline::Call<'_>, Error> {
        let call = pipeline::Call::new(&self.core, self.origin, request.decode()?);
        Ok(call.coming_from(Some(self.from)))
    }
}

impl Service for Rpc {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        if let Some(answer) = resources::dispatch(&self.core, self.origin, self.from, &call) {
            return answer.await;
        }
        if self.origin == Origin::Sibling && call.method == relay::PASS_ON {
            return Box::pin(relay::pass_on(&self.core, &call.request)).await;
        }
        let method = relay::plain_method(&call.method);
        let method = method.ok_or_else(|| unsupported::method(&call.method))?;
        let relayed = self.call_of(&call.request)?;
        Box::pin(relay::call(&relayed, method, call.request)).await
    }

    /// A node stays up, and its work with it, by these.
    fn is_vital(&self, method: &str) -> bool {
        [UpdateStatus::NAME, Register::NAME, UpdateAlloc::NAME, GetClientAllocs::NAME]
            .contains(&method)
    }

    fn streams(&self, method: &str) -> bool {
        [Subscribe::NAME, Connect::NAME].contains(&method)
            || relay::streaming_method(method).is_some()
            || snapshot::wire::METHODS.contains(&method)
    }

    async fn stream(&self, StreamCall { method, request, wire }: StreamCall) {
        if method == Subscribe::NAME {
            let open = async {
                events::open(&self.core, &self.call_of(&request)?, request.decode()?).await
            };
            events::send(wire, open.await).await;
        } else if method == Connect::NAME {
            let Ok(Connect { node_id }) = request.decode() else { return wire.close().await };
            let (io, budget) = (wire.into_connection(), self.budget.clone());
            self.core.task_connections.serve(io, self.from, node_id, budget).await;
        } else if let Some(method) = relay::streaming_method(&method) {
            let open = async { relay::open(&self.call_of(&request)?, method, request).await };
            relay::splice(wire, open.await).await;
        } else if snapshot::wire::METHODS.contains(&&*method) {
            Box::pin(snapshot::wire::answer(&method, self.call_of(&request), &request, wire)).await;
        }
    }

    fn budget(&self) -> &Budget {
        &self.budget
    }
}
