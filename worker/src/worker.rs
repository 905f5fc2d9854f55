//! Starts and stops the worker's parts.

use std::sync::Arc;

use drover_config::AgentConfig;
use drover_model::{NodeId, Span, Timestamp};
use drover_rpc::tls::{CertificateFile, Lifetime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use crate::alloc::{Allocs, gc};
use crate::context::{NodeContext, load_tls};
use crate::endpoints::{DiskServer, DnsServer, Endpoints, Transfers};
use crate::runtime::blocking;
use crate::sync::Heartbeats;
use crate::{alloc, integrations, sync};

/// A running worker. Dropping it leaves its tasks running.
pub struct Worker {
    ctx: Arc<NodeContext>,
    heartbeats: Arc<Heartbeats>,
    allocs: Arc<Allocs>,
    transfers: Transfers,
    loops: JoinHandle<()>,
    pings: mpsc::Sender<oneshot::Sender<()>>,
    running: DropGuard,
}

/// What becomes of the tasks when the worker shuts down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tasks {
    /// They run on, and the next worker on this directory attaches to them.
    Keep,
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub node_id: NodeId,
    /// The addresses that the servers last gave, or else the configured ones.
    pub known_servers: Vec<String>,
    /// Finished allocations count until they are collected.
    pub allocations: usize,
    /// When a server last answered a heartbeat.
    pub last_heartbeat: Option<Timestamp>,
    pub heartbeat_ttl: Span,
}

impl Worker {
    /// Returns once the local state is open and locked, without waiting for a server.
    pub async fn start(config: &AgentConfig) -> anyhow::Result<Self> {
        let owned = config.clone();
        let (ctx, saved, collected) = blocking(move || {
            let ctx = NodeContext::open(&owned)?;
            let (saved, collected) = (ctx.store.allocations()?, ctx.store.collected()?);
            anyhow::Ok((Arc::new(ctx), saved, collected))
        })
        .await?;
        let disk_server = DiskServer::open(config, &ctx).await?;
        let dns_server = DnsServer::open(config, &ctx)?;
        tracing::info!(node_id = %ctx.node().id, allocations = saved.len(), "worker started");

        let allocs = Arc::new(Allocs::new(ctx.clone()));
        alloc::restore(&allocs, saved, collected);
        ctx.servers.open(Endpoints::new(ctx.clone(), allocs.clone()));
        let heartbeats = Arc::new(Heartbeats::default());
        let (pings, mut pinged) = mpsc::channel::<oneshot::Sender<()>>(1);
        let transfers = Transfers::default();
        let running = ctx.detach.clone().drop_guard();
        // One task holds the loops and answers pings, so a loop that panics or blocks is noticed.
        let loops = tokio::spawn({
            let (ctx, heartbeats, allocs) = (ctx.clone(), heartbeats.clone(), allocs.clone());
            let transfers = transfers.clone();
            async move {
                let answer_pings = async {
                    while let Some(ping) = pinged.recv().await {
                        // The asker may have given up.
                        let _ = ping.send(());
                    }
                };
                let serve_disks = async {
                    match &disk_server {
                        Some(disk_server) => disk_server.serve(&ctx, &allocs, &transfers).await,
                        None => std::future::pending().await,
                    }
                };
                tokio::select! {
                    () = sync::run(&ctx, &heartbeats, &allocs) => {}
                    () = ctx.discovery.run(&ctx.servers) => {}
                    () = integrations::fingerprint(&ctx) => {}
                    () = ctx.consul_services.keep_in_step(&ctx) => {}
                    () = gc::run(&allocs) => {}
                    () = serve_disks => {}
                    () = dns_server.serve(&ctx, &allocs) => {}
                    () = answer_pings => {}
                    () = ctx.detach.cancelled() => {}
                }
                ctx.servers.close();
            }
        });
        Ok(Self { ctx, heartbeats, allocs, transfers, loops, pings, running })
    }

    /// Rereads the certificates, for the next connection.
    pub fn reload(&self, config: &AgentConfig) -> anyhow::Result<()> {
        self.ctx.tls.renew(&load_tls(config)?);
        Ok(())
    }

    pub fn lifetime(&self, file: CertificateFile) -> Option<Lifetime> {
        self.ctx.tls.lifetime(file)
    }

    pub fn status(&self) -> Status {
        let beat = *self.heartbeats.last.lock();
        Status {
            node_id: self.ctx.node().id,
            known_servers: self.ctx.servers.known(),
            allocations: self.allocs.count(),
            last_heartbeat: beat.map(|beat| beat.at),
            heartbeat_ttl: beat.map(|beat| beat.ttl).unwrap_or_default(),
        }
    }

    /// Resolves if the main loops are running, and never otherwise. It needs no server.
    pub async fn alive(&self) {
        let (ping, answer) = oneshot::channel();
        if self.pings.send(ping).await.is_err() || answer.await.is_err() {
            std::future::pending().await
        }
    }

    /// Reports that are still queued are not lost: the next worker reports on every allocation.
    pub async fn shutdown(self, tasks: Tasks) {
        if tasks == Tasks::Keep {
            self.ctx.shutting_down.cancel();
            self.transfers.finish().await;
        }
        self.loops.abort();
        // It was either cancelled, or has panicked and said so.
        let _ = self.loops.await;
        self.ctx.servers.close();
        if tasks == Tasks::Stop {
            self.allocs.halt().await;
            self.ctx.consul_services.withdraw(&self.ctx).await;
        }
        drop(self.running);
        self.allocs.detached().await;
        self.ctx.store.unlock();
    }
}
