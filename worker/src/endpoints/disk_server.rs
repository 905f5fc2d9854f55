//! The worker's one port, on which the node of a replacement fetches a sticky disk, and Prometheus
//! its metrics.

use std::io::{self, BufWriter, Write};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use drover_config::AgentConfig;
use drover_model::{AllocId, MigrateToken, authority};
use futures::future::select_all;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::disk_port;
use crate::alloc::{Allocs, DiskLease};
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::disk::{BlockingStream, HEAD_TIMEOUT, SNAPSHOT_PATH, TOKEN_HEADER};
use crate::http::{Chunked, Head};
use crate::runtime::blocking;
use crate::{disk, http};

/// Further callers wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 64;
const WRITE_BUFFER: usize = 64 << 10;
/// How long a request waits for its allocation to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// How long transfers may hold up the agent's shutdown. systemd kills it after 90 s.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

pub struct DiskServer(Vec<TcpListener>);

/// Has a receiver for each disk that is being sent.
#[derive(Clone, Default)]
pub struct Transfers(watch::Sender<()>);

impl Transfers {
    /// Waits a while for them to end, since a stock client never tries a second time.
    pub async fn finish(&self) {
        if !self.0.is_closed() {
            tracing::info!("waiting for sticky disks that are being sent");
        }
        if timeout(SHUTDOWN_TIMEOUT, self.0.closed()).await.is_err() {
            tracing::warn!("shutting down while a sticky disk is being sent");
        }
    }
}

impl DiskServer {
    /// Listens, unless that is turned off, and gives the node its HTTP address.
    pub async fn open(config: &AgentConfig, ctx: &NodeContext) -> anyhow::Result<Option<Self>> {
        let host = config.addresses.http.as_ref().and_then(|all| all.split_whitespace().next());
        let port = config.client.migration_port;
        let host = host.unwrap_or(&config.bind_addr).trim_matches(['[', ']']);
        if port == 0 {
            return Ok(None);
        }
        let is_wildcard = host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        let named = config.advertise.http.as_deref().map(without_port);
        let own = || ctx.node().node_resources.networks.first().map(|it| it.ip.clone());
        let advertised = named.or_else(|| own().filter(|_| is_wildcard));
        let listeners = disk_port::listen(host, port, advertised.as_deref().unwrap_or(host))
            .await
            .with_context(|| format!("cannot listen on {host} for migration"))?;
        let bound = listeners[0].local_addr()?;
        let address =
            authority(&advertised.unwrap_or_else(|| bound.ip().to_string()), bound.port());
        ctx.node.send_modify(|node| Arc::make_mut(node).http_addr = address);
        Ok(Some(Self(listeners)))
    }

    /// Runs for ever.
    pub async fn serve(&self, ctx: &Arc<NodeContext>, allocs: &Arc<Allocs>, transfers: &Transfers) {
        let mut connections = JoinSet::new();
        loop {
            let next = select_all(self.0.iter().map(|listener| Box::pin(listener.accept())));
            tokio::select! {
                Some(_) = connections.join_next() => {}
                (accepted, ..) = next, if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        connections.spawn(answer(stream, ctx.clone(), allocs.clone(), transfers.clone()));
                    }
                    // Such as too many open files, which would otherwise make a busy loop.
                    Err(_) => tokio::time::sleep(HEAD_TIMEOUT / 10).await,
                }
            }
        }
    }
}

async fn answer(
    stream: TcpStream,
    ctx: Arc<NodeContext>,
    allocs: Arc<Allocs>,
    transfers: Transfers,
) -> io::Result<()> {
    let mut stream = BufReader::new(timeout(HEAD_TIMEOUT, ctx.tls.accept_http(stream)).await??);
    let head = timeout(HEAD_TIMEOUT, Head::read(&mut stream)).await??;
    // The stock CLI tries a node first for logs and the like. Only no answer at all makes it go
    // through a server.
    let Some((path, token)) = head.get_request(TOKEN_HEADER) else { return Ok(()) };
    if path == "/v1/metrics" {
        let (status, text) = super::metrics::answer(ctx, allocs).await;
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n",
            text.len()
        );
        timeout(HEAD_TIMEOUT, stream.write_all((head + &text).as_bytes())).await??;
        return stream.shutdown().await;
    }
    let id = path
        .strip_prefix(SNAPSHOT_PATH[0])
        .and_then(|rest| rest.strip_suffix(SNAPSHOT_PATH[1])?.parse().ok());
    let Some(id) = id else { return Ok(()) };

    let (assignment, _lease) = match await_disk(&ctx, &allocs, id, token).await {
        Ok(found) => found,
        Err(status) => {
            stream.write_all(http::response_head(status, false).as_bytes()).await?;
            return stream.shutdown().await;
        }
    };
    let _under_way = transfers.0.subscribe();
    // Without chunks, a stock client takes an archive that is cut between two files for a whole one.
    let is_chunked = head.accepts_chunks();
    stream.write_all(http::response_head("200 OK", is_chunked).as_bytes()).await?;
    let (mut to, _open) = BlockingStream::new(stream);
    let sent = blocking(move || {
        let pack = |to: &mut dyn Write| {
            let to = BufWriter::with_capacity(WRITE_BUFFER, to);
            disk::pack(&ctx.alloc_dir(id), &assignment, to)
        };
        if !is_chunked {
            return pack(&mut to);
        }
        let mut chunks = Chunked(to);
        pack(&mut chunks)?;
        chunks.finish()
    });
    sent.await
        .inspect_err(|error| tracing::warn!(alloc_id = %id, %error, "cannot send a sticky disk"))
}

/// Waits for the allocation to stop, and leases its disk. An error is the HTTP status to answer
/// with.
async fn await_disk(
    ctx: &NodeContext,
    allocs: &Allocs,
    id: AllocId,
    token: &[u8],
) -> Result<(Arc<Assignment>, DiskLease), &'static str> {
    if !MigrateToken::new(ctx.node().secret, id).matches(token) {
        return Err("403 Permission denied");
    }
    let found = allocs.get(id).and_then(|handle| Some((handle.lease_disk()?, handle)));
    let (lease, handle) = found.ok_or("404 Unknown allocation")?;
    // The servers can be ahead of this node, and a stock client asks only once.
    let finished = timeout(STOP_TIMEOUT, handle.finished()).await;
    finished.map_err(|_| "503 The allocation has not stopped")?;
    Ok((handle.assignment(), lease))
}

fn without_port(address: &str) -> String {
    let is_bare = address.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let host = address.rsplit_once(':').filter(|_| !is_bare).map_or(address, |(host, _)| host);
    host.trim_matches(['[', ']']).to_owned()
}
