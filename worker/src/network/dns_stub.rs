//! The DNS server on a container's own loopback. It asks the agent about services, and the
//! container's former servers about all else.
//!
//! It is a thread of the task's supervisor, so it outlives the agent, and ends with the task. It is
//! the only server in `resolv.conf`, because musl asks all of those at once and believes the first.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc;

use drover_dns::{Instance, Listener, Lookup, Registry, Resolver};
use drover_model::AllocId;
use drover_rpc::Error;
use futures::future::BoxFuture;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::runtime::Runtime;

use crate::files;

pub const DNS_PORT: u16 = 53;
/// The last byte of the address. Each task of a group takes one. The first is Docker's too, which
/// some images count on.
const HOSTS: RangeInclusive<u8> = 11..=254;
const MAX_MESSAGE: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DnsStub {
    pub domain: String,
    /// The directory of the agent's socket.
    pub agent: PathBuf,
    pub alloc: AllocId,
    pub task: String,
    /// The file of the container's network namespace.
    pub network: PathBuf,
}

/// A supervisor sends one of these on a connection, and the agent answers with the instances, or
/// with `null` if it cannot tell. Both are JSON, and pass between versions, so they only grow.
#[derive(Serialize, Deserialize)]
pub struct StubRequest {
    pub alloc: AllocId,
    pub task: String,
    pub lookup: Lookup,
}

impl DnsStub {
    /// Starts it, and gives the container's `resolv.conf`. A failure is no reason to fail the task,
    /// which then keeps its former servers.
    pub fn start(&self, resolv_conf: &str) -> String {
        let (servers, others): (Vec<_>, Vec<_>) =
            resolv_conf.lines().partition(|line| line.starts_with("nameserver "));
        let servers = servers.iter().filter_map(|it| it.split(' ').nth(1)?.parse::<IpAddr>().ok());
        match self.spawn(servers.map(|ip| SocketAddr::new(ip, DNS_PORT)).collect()) {
            Ok(ip) => others.iter().fold(format!("nameserver {ip}\n"), |text, it| text + it + "\n"),
            Err(error) => format!("# The names of services do not resolve: {error}\n{resolv_conf}"),
        }
    }

    fn spawn(&self, upstream: Vec<SocketAddr>) -> io::Result<IpAddr> {
        let resolver = Resolver::new(&self.domain, self.clone())?.forwarding_to(upstream);
        let (network, (started, outcome)) = (File::open(&self.network)?, mpsc::channel());
        std::thread::Builder::new().name("dns".to_owned()).spawn(move || {
            match listen(network) {
                Ok((listener, runtime)) => {
                    drop(started.send(Ok(listener.address.ip())));
                    runtime.block_on(listener.serve(resolver));
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        outcome.recv().map_err(io::Error::other)?
    }
}

/// The thread stays in the network, so what it forwards leaves as the container's own packets do.
fn listen(network: File) -> io::Result<(Listener, Runtime)> {
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
    let mut tries =
        HOSTS.map(|host| Listener::bind(&Ipv4Addr::new(127, 0, 0, host).to_string(), DNS_PORT));
    let free = tries.find(|it| !it.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::AddrInUse));
    let listener = free.ok_or_else(|| io::Error::other("port 53 is taken"))??;
    Ok((listener, tokio::runtime::Builder::new_current_thread().enable_all().build()?))
}

impl Registry for DnsStub {
    fn find<'a>(&'a self, lookup: &'a Lookup) -> BoxFuture<'a, Result<Vec<Instance>, Error>> {
        Box::pin(async {
            let dir = File::open(&self.agent)?;
            let mut stream = UnixStream::connect(socket_in(&dir)).await?;
            let (alloc, task) = (self.alloc, self.task.clone());
            send_message(&mut stream, &StubRequest { alloc, task, lookup: lookup.clone() }).await?;
            let found: Option<_> = receive_message(&mut stream).await?;
            found.ok_or_else(|| Error::unavailable("the agent cannot tell"))
        })
    }
}

/// The path goes through the open directory, since a socket's path has at most 107 bytes.
pub fn socket_in(dir: &File) -> PathBuf {
    files::open_path(dir).join("socket")
}

pub async fn send_message(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    stream.shutdown().await
}

pub async fn receive_message<T: serde::de::DeserializeOwned>(
    stream: &mut UnixStream,
) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_MESSAGE).read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}
