//! Starts and stops the worker's parts.

use std::sync::Arc;

use drover_config::AgentConfig;
use drover_model::{NodeId, Span, Timestamp};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use crate::alloc::Allocs;
use crate::blocking;
use crate::context::{Site, load_tls};
use crate::disk::{Offer, Transfers};
use crate::endpoints::Answerer;
use crate::sync::Link;

/// A running worker. Dropping it leaves its tasks running.
pub struct Worker {
    site: Arc<Site>,
    link: Arc<Link>,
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
    /// Finished ones count until they are collected.
    pub allocations: usize,
    /// When a server last answered a heartbeat.
    pub last_heartbeat: Option<Timestamp>,
    pub heartbeat_ttl: Span,
}

impl Worker {
    /// Returns once the local state is open and locked, without waiting for a server.
    pub async fn start(config: &AgentConfig) -> anyhow::Result<Self> {
        let owned = config.clone();
        let (site, saved, collected) = blocking(move || {
            let site = Site::open(&owned)?;
            let (saved, collected) = (site.store.allocations()?, site.store.collected()?);
            anyhow::Ok((Arc::new(site), saved, collected))
        })
        .await?;
        let offer = Offer::open(config, &site).await?;
        tracing::info!(node_id = %site.node().id, allocations = saved.len(), "worker started");

        let allocs = Arc::new(Allocs::new(site.clone()));
        allocs.restore(saved, collected);
        site.servers.open(Answerer::new(site.clone(), allocs.clone()));
        let link = Arc::new(Link::new(site.clone()));
        let (pings, mut pinged) = mpsc::channel::<oneshot::Sender<()>>(1);
        let transfers = Transfers::default();
        let running = site.detach.clone().drop_guard();
        // One task holds the loops and answers pings, so a loop that panics or blocks is noticed.
        let loops = tokio::spawn({
            let (site, link, allocs) = (site.clone(), link.clone(), allocs.clone());
            let transfers = transfers.clone();
            async move {
                let answer_pings = async {
                    while let Some(ping) = pinged.recv().await {
                        // The asker may have given up.
                        let _ = ping.send(());
                    }
                };
                let offer_disks = async {
                    match &offer {
                        Some(offer) => offer.serve(&site, &allocs, &transfers).await,
                        None => std::future::pending().await,
                    }
                };
                tokio::select! {
                    () = link.run(&allocs) => {}
                    () = allocs.collect_as_needed() => {}
                    () = offer_disks => {}
                    () = answer_pings => {}
                    () = site.detach.cancelled() => {}
                }
                site.servers.close();
            }
        });
        Ok(Self { site, link, allocs, transfers, loops, pings, running })
    }

    /// Rereads the certificates, for the next connection.
    pub fn reload(&self, config: &AgentConfig) -> anyhow::Result<()> {
        self.site.tls.renew(&load_tls(config)?);
        Ok(())
    }

    pub fn status(&self) -> Status {
        let beat = self.link.last_beat();
        Status {
            node_id: self.site.node().id,
            known_servers: self.site.servers.known(),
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
            self.site.leaving.cancel();
            self.transfers.finish().await;
        }
        self.loops.abort();
        // It was either cancelled, or has panicked and said so.
        let _ = self.loops.await;
        self.site.servers.close();
        if tasks == Tasks::Stop {
            self.allocs.halt().await;
        }
        drop(self.running);
        self.allocs.detached().await;
        self.site.store.unlock();
    }
}
