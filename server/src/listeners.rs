//! A server's sockets, and the addresses at which others reach them.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result};
use drover_config::{AgentConfig, Port};
use drover_discovery::Endpoint;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use tokio::net::{TcpSocket, TcpStream};

use crate::throttle;

/// Holds the whole fleet when it reconnects at once. The kernel may allow less.
const BACKLOG: u32 = 8192;

pub struct Listener {
    pub socket: TcpListener,
    pub bound: SocketAddr,
    pub advertised: SocketAddr,
}

pub struct Listeners {
    pub http: Listener,
    /// For the addresses after the first in `addresses.http`.
    pub more_http: Vec<TcpListener>,
    pub rpc: Listener,
    pub gossip: Listener,
    pub packets: UdpSocket,
}

impl Listeners {
    pub async fn bind(config: &AgentConfig) -> Result<Self> {
        let AgentConfig { addresses, advertise, ports, bind_addr, .. } = config;
        let listen = async |name, host: &Option<String>, port, advertised: &Option<String>| {
            Listener::bind(name, host.as_ref().unwrap_or(bind_addr), port, advertised).await
        };
        let mut hosts = addresses.http.iter().flat_map(|hosts| hosts.split_whitespace());
        let first = hosts.next().map(str::to_owned);
        let http = listen("http", &first, ports.http, &advertise.http).await?;
        let mut more_http = Vec::new();
        for host in hosts {
            more_http.push(Listener::bind("http", host, ports.http, &advertise.http).await?.socket);
        }
        let rpc = listen("rpc", &addresses.rpc, ports.rpc, &advertise.rpc).await?;
        let gossip = listen("serf", &addresses.serf, ports.serf, &advertise.serf).await?;
        let packets = UdpSocket::bind(gossip.bound)
            .with_context(|| format!("cannot listen for serf on UDP {}", gossip.bound))?;
        packets.set_nonblocking(true)?;
        Ok(Self { http, more_http, rpc, gossip, packets })
    }
}

impl Listener {
    async fn bind(name: &str, host: &str, port: u16, advertise: &Option<String>) -> Result<Self> {
        let address = first(host, port).await.context(format!("cannot listen for {name}"))?;
        let socket =
            listen(address).with_context(|| format!("cannot listen for {name} on {address}"))?;
        let bound = socket.local_addr()?;
        let advertised = match advertise {
            Some(host) => first(host, bound.port()).await.context(format!("advertise.{name}"))?,
            None if bound.ip().is_unspecified() => {
                let ip = own_address().with_context(|| {
                    format!("this machine has only loopback; set bind_addr or advertise.{name}")
                })?;
                SocketAddr::new(ip, bound.port())
            }
            None => bound,
        };
        Ok(Self { socket, bound, advertised })
    }

    pub fn endpoint(&self, port: Port) -> Endpoint {
        Endpoint { port, advertised: self.advertised, local: self.local() }
    }

    /// The address at which this machine reaches the listener.
    pub fn local(&self) -> SocketAddr {
        match self.bound.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => ([127, 0, 0, 1], self.bound.port()).into(),
            IpAddr::V6(ip) if ip.is_unspecified() => {
                (std::net::Ipv6Addr::LOCALHOST, self.bound.port()).into()
            }
            _ => self.bound,
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

/// Waits out a failure, such as having no file left, which would otherwise be met again at once.
pub async fn accept(listener: &tokio::net::TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// A caller that is not let in, as opposed to one that went away.
pub fn refusal(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

/// Warns of a refusal, unless that caller's has just been logged.
pub fn log_failure(port: &str, from: SocketAddr, outcome: io::Result<()>) {
    let Err(error) = outcome else { return };
    if error.kind() == io::ErrorKind::PermissionDenied
        && throttle::is_due((port, from.ip(), error.to_string()))
    {
        tracing::warn!(%from, "refused a connection to the {port} port: {error}");
    } else {
        tracing::debug!(%from, %error, "a connection to the {port} port failed");
    }
}

/// The addresses of an IP address or a host name, which may have a port of its own.
pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => Ok(vec![SocketAddr::new(ip, port)]),
        Err(_) if host.contains(':') => tokio::net::lookup_host(host).await.map(Iterator::collect),
        Err(_) => tokio::net::lookup_host((host, port)).await.map(Iterator::collect),
    };
    found.with_context(|| format!("cannot resolve {host:?}"))
}

async fn first(host: &str, port: u16) -> Result<SocketAddr> {
    let preferred = resolve(host, port).await?.into_iter().min_by_key(SocketAddr::is_ipv6);
    preferred.with_context(|| format!("{host:?} has no address"))
}

/// A private address before a public one, and IPv4 before IPv6.
pub fn own_address() -> Option<IpAddr> {
    let in_use = InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING;
    let interfaces = getifaddrs().ok()?.filter(|interface| interface.flags.contains(in_use));
    let addresses = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|address| IpAddr::V4(address.ip()));
        v4.or_else(|| address.as_sockaddr_in6().map(|address| IpAddr::V6(address.ip())))
    });
    let ranked = addresses.filter(|ip| !ip.is_loopback()).filter_map(|ip| match ip {
        IpAddr::V4(v4) => (!v4.is_link_local()).then_some((!v4.is_private(), ip)),
        IpAddr::V6(v6) => (!v6.is_unicast_link_local()).then_some((!v6.is_unique_local(), ip)),
    });
    ranked.min_by_key(|(public, ip)| (*public, ip.is_ipv6())).map(|(_, ip)| ip)
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[tokio::test]
    async fn an_address_may_leave_out_its_port() {
        for (text, expected) in [
            ("10.0.0.1", "10.0.0.1:4648"),
            ("10.0.0.1:9", "10.0.0.1:9"),
            ("::1", "[::1]:4648"),
            ("[::1]", "[::1]:4648"),
            ("[::1]:9", "[::1]:9"),
        ] {
            assert_eq!(resolve(text, 4648).await.unwrap(), [expected.parse().unwrap()]);
        }
    }
}
