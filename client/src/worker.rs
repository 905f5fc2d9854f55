//! Starts and stops the worker's parts.

use std::sync::Arc;

use anyhow::Context as _;
use drover_jobspec::config::AgentConfig;
use drover_model::{NodeId, Span, Timestamp};
use drover_rpc::tls::{Role, Tls};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::alloc::{self, Allocs, Site};
use crate::answer::Answerer;
use crate::link::{Link, Outbox};
use crate::store::Store;
use crate::{blocking, fingerprint, host};

/// A running worker. Dropping it leaves its tasks running.
pub struct Worker {
    link: Arc<Link>,
    allocs: Arc<Allocs>,
    loops: JoinHandle<()>,
    pings: mpsc::Sender<oneshot::Sender<()>>,
    running: DropGuard,
    tls: Tls,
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
    /// Finished ones count until the servers collect them.
    pub allocations: usize,
    /// When a server last answered a heartbeat.
    pub last_heartbeat: Option<Timestamp>,
    pub heartbeat_ttl: Span,
}

impl Worker {
    /// Returns once the local state is open and locked, without waiting for a server.
    pub async fn start(config: &AgentConfig) -> anyhow::Result<Self> {
        let tls = load_tls(config)?;
        let owned = config.clone();
        let (site, saved) = blocking(move || {
            let site = open_site(&owned)?;
            let saved = site.store.allocations()?;
            anyhow::Ok((Arc::new(site), saved))
        })
        .await?;
        tracing::info!(node_id = %site.node.id, allocations = saved.len(), "worker started");

        let allocs = Arc::new(Allocs::new(site.clone()));
        allocs.restore(saved);
        let answerer = Answerer::new(site.clone(), allocs.clone());
        let link = Arc::new(Link::new(
            &config.client,
            site.clone(),
            tls.dialer(Some(&config.region)),
            answerer,
        ));
        let (pings, mut pinged) = mpsc::channel::<oneshot::Sender<()>>(1);
        let running = site.detach.clone().drop_guard();
        // One task holds the loops and answers pings, so a loop that panics or blocks is noticed.
        let loops = tokio::spawn({
            let (link, allocs) = (link.clone(), allocs.clone());
            async move {
                let answer_pings = async {
                    while let Some(ping) = pinged.recv().await {
                        // The asker may have given up.
                        let _ = ping.send(());
                    }
                };
                tokio::select! {
                    () = link.run(&allocs) => {}
                    () = answer_pings => {}
                    () = site.detach.cancelled() => {}
                }
                link.close();
            }
        });
        Ok(Self { link, allocs, loops, pings, running, tls })
    }

    /// Rereads the certificates, for the next connection.
    pub fn reload(&self, config: &AgentConfig) -> anyhow::Result<()> {
        self.tls.renew(&load_tls(config)?);
        Ok(())
    }

    pub fn status(&self) -> Status {
        let beat = self.link.last_beat();
        Status {
            node_id: self.link.node().id,
            known_servers: self.link.known_servers(),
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
        self.loops.abort();
        // It was either cancelled, or has panicked and said so.
        let _ = self.loops.await;
        self.link.close();
        if tasks == Tasks::Stop {
            self.allocs.halt().await;
        }
        drop(self.running);
        self.allocs.detached().await;
        self.link.site().store.unlock();
    }
}

fn load_tls(config: &AgentConfig) -> std::io::Result<Tls> {
    Tls::load(&config.tls, &[Role::Client, Role::Server], &config.region)
}

fn open_site(config: &AgentConfig) -> anyhow::Result<Site> {
    let directory = |given: &Option<_>, name: &str| {
        let path = given.clone().or_else(|| Some(config.data_dir.as_ref()?.join(name)));
        path.context("the worker needs data_dir, or client.state_dir and client.alloc_dir")
    };
    let store = Store::open(&directory(&config.client.state_dir, "client")?)?;
    let alloc_root = directory(&config.client.alloc_dir, "alloc")?;
    let alloc_root = alloc::prepare_root(&alloc_root)
        .with_context(|| format!("cannot create {}", alloc_root.display()))?;
    Ok(Site {
        node: fingerprint::node(config, store.identity()?, &alloc_root)?,
        region: config.region.clone(),
        max_kill_timeout: config.client.max_kill_timeout.into(),
        boot_id: host::boot_id()?,
        store,
        alloc_root,
        outbox: Outbox::default(),
        detach: CancellationToken::new(),
    })
}
