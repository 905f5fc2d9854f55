//! Passes queries on to other DNS servers, unchanged.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hickory_proto::op::{Header, Message, MessageType, Query, ResponseCode};
use hickory_proto::serialize::binary::BinDecodable;
use parking_lot::Mutex;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{Instant, timeout, timeout_at};

use crate::Transport;
use crate::transport::{MAX_QUERY, read_frame, write_frame};

/// As many as glibc and musl use.
const MAX_SERVERS: usize = 3;
/// How long a server has before the next is asked too. The first may know names that others deny.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long a server that has let its head start pass is asked last.
const DEMOTION: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Upstream(Vec<Server>);

struct Server {
    address: SocketAddr,
    last_silent: Mutex<Option<Instant>>,
}

impl Upstream {
    pub fn new(servers: impl IntoIterator<Item = SocketAddr>) -> Self {
        let servers = servers.into_iter().take(MAX_SERVERS);
        Self(servers.map(|address| Server { address, last_silent: Mutex::default() }).collect())
    }

    /// Asks a question of the resolver's own.
    pub async fn resolve(&self, question: Query, transport: Transport) -> Option<Message> {
        let mut query = Message::query();
        query.metadata.recursion_desired = true;
        query.queries.push(question);
        Message::from_vec(&self.ask(&query.to_vec().ok()?, &query, transport).await?).ok()
    }

    /// Gives the first reply that settles `query`, whose bytes are `packet`, or else any reply.
    pub async fn ask(
        &self,
        packet: &[u8],
        query: &Message,
        transport: Transport,
    ) -> Option<Vec<u8>> {
        let mut servers = Vec::from_iter(&self.0);
        servers.sort_by_cached_key(|server| server.is_demoted());
        let (mut asked, mut failure) = (FuturesUnordered::new(), None);
        let (mut servers, deadline) = (servers.into_iter(), Instant::now() + TIMEOUT);
        loop {
            let outcome = match servers.next() {
                Some(server) => {
                    asked.push(exchange(server.address, packet, query, transport));
                    let outcome = timeout(HEAD_START, asked.next()).await;
                    if outcome.is_err() {
                        *server.last_silent.lock() = Some(Instant::now());
                    }
                    outcome.ok().flatten()
                }
                None => match timeout_at(deadline, asked.next()).await {
                    Ok(Some(outcome)) => Some(outcome),
                    _ => return failure,
                },
            };
            match outcome {
                Some(Ok(reply)) if is_settled(&reply) => return Some(reply),
                Some(Ok(reply)) => failure = Some(reply),
                _ => {}
            }
        }
    }
}

impl Server {
    fn is_demoted(&self) -> bool {
        self.last_silent.lock().is_some_and(|at| at.elapsed() < DEMOTION)
    }
}

fn is_settled(reply: &[u8]) -> bool {
    use ResponseCode::{NotImp, Refused, ServFail};
    Header::from_bytes(reply)
        .is_ok_and(|it| !matches!(it.response_code, ServFail | Refused | NotImp))
}

async fn exchange(
    server: SocketAddr,
    packet: &[u8],
    query: &Message,
    transport: Transport,
) -> io::Result<Vec<u8>> {
    if transport == Transport::Tcp {
        let mut stream = TcpStream::connect(server).await?;
        write_frame(&mut stream, packet).await?;
        return read_frame(&mut stream, u16::MAX).await;
    }
    // A port of its own for each query makes a reply as hard to forge as it is without us.
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(packet).await?;
    let mut reply = Vec::with_capacity(query.max_payload().max(MAX_QUERY).into());
    let is_reply = |it: Header| it.id == query.id && it.message_type == MessageType::Response;
    while !Header::from_bytes(&reply).is_ok_and(is_reply) {
        reply.clear();
        socket.recv_buf(&mut reply).await?;
    }
    Ok(reply)
}
