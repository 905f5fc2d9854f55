//! Takes queries over UDP and TCP, within limits.

use std::io;
use std::net::{self, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::transport::{MAX_QUERY, read_frame, write_frame};
use crate::{Resolver, Transport};

/// Further datagrams are dropped, and their senders ask again.
const MAX_QUERIES: usize = 1024;
/// Further connections are closed at once.
const MAX_CONNECTIONS: usize = 128;
/// How long a connection has to send a whole query, or to take a reply.
const IO_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a lack of file descriptors from causing a busy loop.
const ERROR_PAUSE: Duration = Duration::from_millis(100);

/// It belongs to no runtime until it serves.
pub struct Listener {
    udp: net::UdpSocket,
    tcp: net::TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(host: &str, port: u16) -> io::Result<Self> {
        Self::open((host.trim_matches(['[', ']']), port)).map_err(|error| {
            let why = format!("cannot listen for DNS on {host}, port {port}: {error}");
            io::Error::new(error.kind(), why)
        })
    }

    fn open(address: impl ToSocketAddrs) -> io::Result<Self> {
        let tcp = net::TcpListener::bind(address)?;
        let address = tcp.local_addr()?;
        let udp = net::UdpSocket::bind(address)?;
        tcp.set_nonblocking(true)?;
        udp.set_nonblocking(true)?;
        Ok(Self { udp, tcp, address })
    }

    /// Answers until it is dropped.
    pub async fn serve(self, resolver: Resolver) {
        let (address, resolver) = (self.address, Arc::new(resolver));
        match (UdpSocket::from_std(self.udp), TcpListener::from_std(self.tcp)) {
            (Ok(udp), Ok(tcp)) => {
                tracing::info!(%address, "answering DNS");
                tokio::join!(serve_udp(udp.into(), &resolver), serve_tcp(tcp, &resolver));
            }
            (Err(error), _) | (_, Err(error)) => tracing::error!(%error, "cannot answer DNS"),
        }
    }
}

async fn serve_udp(socket: Arc<UdpSocket>, resolver: &Arc<Resolver>) {
    let (mut buffer, mut queries) = (vec![0; MAX_QUERY.into()], JoinSet::new());
    loop {
        let Ok((length, from)) = socket.recv_from(&mut buffer).await else {
            sleep(ERROR_PAUSE).await;
            continue;
        };
        if has_room(&mut queries, MAX_QUERIES) {
            let (socket, resolver) = (socket.clone(), resolver.clone());
            let packet = buffer[..length].to_vec();
            queries.spawn(async move {
                if let Some(reply) = resolver.answer(&packet, Transport::Udp(from.ip())).await {
                    // A reply that cannot be sent is like one that is lost.
                    let _ = socket.send_to(&reply, from).await;
                }
            });
        }
    }
}

async fn serve_tcp(listener: TcpListener, resolver: &Arc<Resolver>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) if has_room(&mut connections, MAX_CONNECTIONS) => {
                connections.spawn(converse(stream, resolver.clone()));
            }
            Ok(_) => {}
            Err(_) => sleep(ERROR_PAUSE).await,
        }
    }
}

async fn converse(mut stream: TcpStream, resolver: Arc<Resolver>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    loop {
        let packet = timeout(IO_TIMEOUT, read_frame(&mut stream, MAX_QUERY)).await??;
        let Some(reply) = resolver.answer(&packet, Transport::Tcp).await else { return Ok(()) };
        timeout(IO_TIMEOUT, write_frame(&mut stream, &reply)).await??;
    }
}

fn has_room<T: 'static>(tasks: &mut JoinSet<T>, limit: usize) -> bool {
    while tasks.try_join_next().is_some() {}
    tasks.len() < limit
}
