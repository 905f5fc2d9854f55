//! Where the disk server listens. By default that is the port on which a login waits for its
//! browser, so the server keeps that port free at `localhost`.

use std::io::{self, ErrorKind::AddrInUse};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use drover_model::LOGIN_CALLBACK_PORT;
use tokio::net::TcpListener;

use crate::fingerprint;

/// One listener or more, all on one port. `advertised` is the host that other nodes are told.
pub async fn listen(host: &str, port: u16, advertised: &str) -> anyhow::Result<Vec<TcpListener>> {
    let wildcard = host.parse().ok().filter(IpAddr::is_unspecified);
    let alone = async |port| TcpListener::bind((host, port)).await.map(|it| vec![it]);
    let bound = match wildcard {
        _ if port != LOGIN_CALLBACK_PORT => alone(port).await,
        // Only this machine can call, so no firewall needs to know the port.
        _ if is_localhost(advertised) => alone(0).await,
        Some(wildcard) => on_each(addresses(wildcard, advertised)?, port).await,
        None => alone(port).await,
    };
    Ok(match bound {
        Err(error) if error.kind() == AddrInUse => {
            tracing::warn!(port, "client.migration_port is taken; using a free port");
            alone(0).await?
        }
        Ok(none) if none.is_empty() => alone(0).await?,
        bound => bound?,
    })
}

fn is_localhost(host: &str) -> bool {
    let own: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    host == "localhost" || host.parse().is_ok_and(|ip| own.contains(&ip))
}

/// What a listener on `wildcard` would answer at, but for `localhost`.
fn addresses(wildcard: IpAddr, advertised: &str) -> anyhow::Result<Vec<IpAddr>> {
    let own = fingerprint::addresses()?.into_iter().map(|(_, ip)| ip);
    let mut all: Vec<_> =
        own.filter(|ip| !ip.is_loopback()).chain(advertised.parse().ok()).collect();
    all.retain(|ip| !ip.is_unspecified() && (wildcard.is_ipv6() || ip.is_ipv4()));
    all.sort();
    all.dedup();
    Ok(all)
}

/// Passes over an address that is not this machine's, such as the one that a NAT gives it.
async fn on_each(addresses: Vec<IpAddr>, port: u16) -> io::Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for ip in addresses {
        match TcpListener::bind((ip, port)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {}
            bound => listeners.push(bound?),
        }
    }
    Ok(listeners)
}
