//! The worker's one port, on which the node of a replacement fetches a sticky disk.

use std::io::{self, BufWriter};
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use drover_config::AgentConfig;
use drover_model::{AllocId, MigrateToken, authority};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Bridge, HEAD_TIMEOUT, TOKEN_HEADER, archive};
use crate::alloc::Allocs;
use crate::blocking;
use crate::http::Head;
use crate::site::Site;

const PATH: [&str; 2] = ["/v1/client/allocation/", "/snapshot"];
/// Further callers wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 64;
const WRITE_BUFFER: usize = 64 << 10;

pub struct Offer(TcpListener);

pub fn path(id: AllocId) -> String {
    PATH.join(&id.to_string())
}

impl Offer {
    /// Listens, unless that is turned off, and gives the node its HTTP address.
    pub async fn open(config: &AgentConfig, site: &Site) -> anyhow::Result<Option<Self>> {
        let (host, port) = (config.addresses.http.as_ref(), config.client.migration_port);
        let host = host.unwrap_or(&config.bind_addr).trim_matches(['[', ']']);
        let listener = match port {
            0 => return Ok(None),
            _ => match TcpListener::bind((host, port)).await {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    tracing::warn!(port, "client.migration_port is taken; using a free port");
                    TcpListener::bind((host, 0)).await
                }
                bound => bound,
            },
        };
        let listener =
            listener.with_context(|| format!("cannot listen on {host} for migration"))?;
        let bound = listener.local_addr()?;
        let advertised = (config.advertise.http.as_deref().map(without_port))
            .or_else(|| (!bound.ip().is_unspecified()).then(|| bound.ip().to_string()))
            .or_else(|| Some(site.node().node_resources.networks.first()?.ip.clone()));
        let address = authority(&advertised.unwrap_or_default(), bound.port());
        site.node.send_modify(|node| Arc::make_mut(node).http_addr = address);
        Ok(Some(Self(listener)))
    }

    /// Never ends.
    pub async fn serve(&self, site: &Arc<Site>, allocs: &Arc<Allocs>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = self.0.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(answer(stream, site.clone(), allocs.clone()))),
                    // Such as too many open files, which would otherwise make a busy loop.
                    Err(_) => tokio::time::sleep(HEAD_TIMEOUT / 10).await,
                }
            }
        }
    }
}

async fn answer(stream: TcpStream, site: Arc<Site>, allocs: Arc<Allocs>) -> io::Result<()> {
    let mut stream = BufReader::new(timeout(HEAD_TIMEOUT, site.tls.accept_http(stream)).await??);
    let head = timeout(HEAD_TIMEOUT, Head::read(&mut stream)).await??;
    // The stock CLI tries a node first for logs and the like. Only no answer at all makes it go
    // through a server.
    let Some((path, token)) = head.get_request(TOKEN_HEADER) else { return Ok(()) };
    let id = path.strip_prefix(PATH[0]).and_then(|rest| rest.strip_suffix(PATH[1])?.parse().ok());
    let Some(id) = id else { return Ok(()) };

    let handle = allocs.get(id).filter(|handle| handle.is_finished());
    let (status, handle) = match handle {
        _ if !MigrateToken::new(site.node().secret, id).matches(token) => {
            ("403 Permission denied", None)
        }
        None => ("404 Unknown allocation", None),
        Some(handle) => ("200 OK", Some(handle)),
    };
    stream.write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n").as_bytes()).await?;
    let Some(assignment) = handle.map(|handle| handle.assignment()) else {
        return stream.shutdown().await;
    };
    let (to, _open) = Bridge::new(stream);
    let to = BufWriter::with_capacity(WRITE_BUFFER, to);
    let sent = blocking(move || archive::pack(&site.alloc_dir(id), &assignment, to)).await;
    sent.inspect_err(|error| tracing::warn!(alloc_id = %id, %error, "cannot send a sticky disk"))
}

fn without_port(address: &str) -> String {
    let is_bare = address.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let host = address.rsplit_once(':').filter(|_| !is_bare).map_or(address, |(host, _)| host);
    host.trim_matches(['[', ']']).to_owned()
}
