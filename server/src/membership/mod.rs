//! The gossip port, and joining other servers through theirs.

mod consul;
mod failures;
mod join;

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use actix_rt::ArbiterHandle;
use drover_actors::{Members, SendPacket};
use drover_gossip::{MAX_PACKET, Member};
use drover_rpc::methods::status;
use drover_rpc::tls::Role;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::consul::look_while_leaderless;
pub use self::failures::drop_dead_connections;
pub use self::join::{join, retry_join, start_join};
use crate::Core;
use crate::connection_limiter::ConnectionLimiter;
use crate::listeners::{accept, log_failure, refusal};

/// Further connections to the gossip port wait in the kernel's backlog.
const MAX_EXCHANGES: usize = 64;
/// By then the caller has given up on the exchange.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn sender(socket: &UdpSocket) -> io::Result<SendPacket> {
    let socket = socket.try_clone()?;
    Ok(Box::new(move |packet, to| {
        if let Err(error) = socket.send_to(packet, to) {
            tracing::debug!(%error, %to, "cannot send gossip");
        }
    }))
}

pub fn listen(thread: &ArbiterHandle, core: &Arc<Core>, packets: UdpSocket, calls: TcpListener) {
    let core = core.clone();
    thread.spawn(async move {
        let served =
            tokio::try_join!(receive(&core.network.members, packets), answer(&core, calls));
        // Only handing a socket to the runtime can fail, and a server cannot do without gossip.
        served.expect("the gossip port is served");
    });
}

async fn receive(members: &Members, socket: UdpSocket) -> io::Result<()> {
    let socket = tokio::net::UdpSocket::from_std(socket)?;
    // One byte more, so that a packet that is too long is seen to be.
    let mut buffer = vec![0; MAX_PACKET + 1];
    loop {
        if let Ok((length, from)) = socket.recv_from(&mut buffer).await
            && members.receive(from, buffer[..length].to_vec()).await.is_err()
        {
            return Ok(());
        }
    }
}

async fn answer(core: &Arc<Core>, listener: TcpListener) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let exchanges = Arc::new(Semaphore::new(MAX_EXCHANGES));
    // So that one address cannot take all the room.
    let limiter = ConnectionLimiter::new(MAX_EXCHANGES / 2, MAX_EXCHANGES);
    while let Ok(exchange) = exchanges.clone().acquire_owned().await {
        let ((stream, from), core) = (accept(&listener).await, core.clone());
        let permit = limiter.admit(from.ip());
        tokio::spawn(async move {
            let answered = async {
                let (_permit, handshake) = (permit?, core.network.tls.accept(stream));
                let (connection, roles) = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
                roles.require(Role::Server, None).map_err(refusal)?;
                core.network.members.answer(from, connection).await
            };
            log_failure("gossip", from, answered.await);
            drop(exchange);
        });
    }
    Ok(())
}

/// A member as Nomad's API shows it.
pub fn describe(member: &Member) -> status::Member {
    status::Member {
        name: member.name(),
        addr: status::GoIp(member.profile.gossip_address.ip()),
        port: member.profile.gossip_address.port(),
        status: member.status.to_string(),
        tags: member.tags().into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
    }
}
