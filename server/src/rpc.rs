//! The RPC port.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_rt::{Arbiter, ArbiterHandle};
use drover_rpc::peer::{self, Purpose};
use drover_rpc::{Body, Call, Error, Protocol, Service, StreamCall, Tcp};
use tokio::net::TcpStream;

use crate::listeners::accept;
use crate::pipeline::{Core, Origin};
use crate::{endpoints, relay};

/// Accepts on the calling thread, and spreads connections over `threads` new ones.
pub fn listen(core: &Arc<Core>, listener: TcpListener, threads: usize) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let lanes: Vec<_> = (0..threads).map(|_| Arbiter::new().handle()).collect();
    let core = core.clone();
    tokio::spawn(async move {
        for lane in lanes.iter().cycle() {
            let (stream, from) = accept(&listener).await;
            let admitted = admit(core.clone(), stream, lane.clone());
            tokio::spawn(async move {
                if let Err(error) = admitted.await {
                    tracing::debug!(%error, %from, "refused an RPC connection");
                }
            });
        }
    });
    Ok(())
}

async fn admit(core: Arc<Core>, mut stream: TcpStream, lane: ArbiterHandle) -> io::Result<()> {
    let protocol = Protocol::read(&mut stream).await?;
    if protocol == Protocol::Peer {
        // A server's socket stays with this thread, so Raft never waits behind clients' calls.
        let check = async |hello: &_| core.identity.admit(hello).await;
        let (hello, connection) = peer::accept(Tcp::prepare(stream)?, check).await?;
        let origin =
            if hello.region == core.config.region { Origin::Sibling } else { Origin::OtherRegion };
        match hello.purpose {
            Purpose::Raft => core.consensus.serve(connection),
            Purpose::Calls => {
                lane.spawn(drover_rpc::serve_session(connection, Arc::new(Rpc { core, origin })));
            }
        }
        return Ok(());
    }
    let stream = stream.into_std()?;
    lane.spawn(async move {
        let service = Arc::new(Rpc { core, origin: Origin::Client });
        let connection = async { Tcp::prepare(TcpStream::from_std(stream)?) };
        let served = async { drover_rpc::serve(protocol, connection.await?, service).await };
        if let Err(error) = served.await {
            tracing::debug!(%error, "an RPC connection failed");
        }
    });
    Ok(())
}

struct Rpc {
    core: Arc<Core>,
    origin: Origin,
}

impl Service for Rpc {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        if let Some(answer) = endpoints::dispatch(&self.core, self.origin, &call) {
            return answer.await;
        }
        let method = relay::plain_method(&call.method);
        let method = method.ok_or_else(|| Error::unknown_method(&call.method))?;
        Box::pin(relay::call(&self.core, self.origin, method, call.request)).await
    }

    fn streams(&self, method: &str) -> bool {
        relay::streaming_method(method).is_some()
    }

    async fn stream(&self, StreamCall { method, request, wire }: StreamCall) {
        if let Some(method) = relay::streaming_method(&method) {
            relay::splice(wire, relay::open(&self.core, self.origin, method, request).await).await;
        }
    }
}
