//! The server and the worker of one agent, started and stopped together.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use drover_config::AgentConfig;
use drover_model::{NodeId, Span, Timestamp};
use drover_rpc::tls::{CertificateFile, Lifetime};
use drover_server::{Departure, OwnAuthority, ReloadRequest, Server, WorkerStats};
use drover_worker::{Status, Tasks, Worker};
use tokio::sync::RwLock;

pub struct Parts {
    server: Option<Server>,
    /// Shared with the server, which reports on the worker but starts before it and stops after it.
    worker: Arc<RwLock<Option<Worker>>>,
    tasks: Tasks,
    /// As it was last loaded.
    config: RefCell<AgentConfig>,
}

impl Parts {
    /// `tasks` is what becomes of the worker's tasks at shutdown.
    pub async fn start(config: &AgentConfig, tasks: Tasks) -> Result<Self> {
        let mut parts =
            Self { server: None, worker: Arc::default(), tasks, config: config.clone().into() };
        if config.server.enabled {
            let worker = parts.worker.clone();
            let stats: WorkerStats =
                Arc::new(move || status(&worker).map(stats).unwrap_or_default());
            parts.server =
                Some(Server::start(config, config.client.enabled.then_some(stats)).await?);
        }
        if config.client.enabled {
            let mut config = config.clone();
            config.client.servers.extend(parts.addresses().map(|(_, rpc)| rpc.to_string()));
            match Worker::start(&config).await {
                Ok(worker) => *parts.worker.write().await = Some(worker),
                Err(error) => {
                    parts.shutdown(Departure::Stay).await;
                    return Err(error);
                }
            }
        }
        Ok(parts)
    }

    /// The server's HTTP and RPC addresses.
    pub fn addresses(&self) -> Option<(SocketAddr, SocketAddr)> {
        self.server.as_ref().map(|server| (server.http_address(), server.rpc_address()))
    }

    pub fn node_id(&self) -> Option<NodeId> {
        status(&self.worker).map(|status| status.node_id)
    }

    /// Rereads the certificates that `config` names.
    pub fn reload(&self, config: &AgentConfig) -> Result<()> {
        self.server.iter().try_for_each(|server| server.reload(config))?;
        self.worker.try_read()?.iter().try_for_each(|worker| worker.reload(config))?;
        self.config.replace(config.clone());
        Ok(())
    }

    /// Rereads the certificates, and no configuration.
    pub fn reload_certificates(&self) -> Result<()> {
        let config = self.config.borrow().clone();
        self.reload(&config)
    }

    pub fn own_authority(&self) -> Option<OwnAuthority> {
        self.server.as_ref().map(Server::own_authority)
    }

    /// The life of a certificate that is in use. Both parts read the same files.
    pub async fn lifetime(&self, file: CertificateFile) -> Option<Lifetime> {
        match &self.server {
            Some(server) => server.lifetime(file),
            None => self.worker.read().await.as_ref()?.lifetime(file),
        }
    }

    pub async fn reload_request(&self) -> ReloadRequest {
        match &self.server {
            Some(server) => server.reload_request().await,
            None => future::pending().await,
        }
    }

    /// Returns only if every part answers.
    pub async fn alive(&self) {
        if let Some(server) = &self.server {
            server.alive().await;
        }
        if let Some(worker) = &*self.worker.read().await {
            worker.alive().await;
        }
    }

    /// Returns if the agent cannot go on.
    pub async fn failed(&self) -> anyhow::Error {
        match &self.server {
            Some(server) => server.failed().await,
            None => future::pending().await,
        }
    }

    pub async fn shutdown(self, departure: Departure) {
        let worker = self.worker.write().await.take();
        if let Some(worker) = worker {
            worker.shutdown(self.tasks).await;
        }
        if let Some(server) = self.server {
            server.shutdown(departure).await;
        }
    }
}

fn status(worker: &RwLock<Option<Worker>>) -> Option<Status> {
    worker.try_read().ok()?.as_ref().map(Worker::status)
}

/// The `client` section of `agent-info`.
fn stats(status: Status) -> BTreeMap<String, String> {
    let silence = status.last_heartbeat.map_or(Span::ZERO, |at| Timestamp::now() - at);
    BTreeMap::from([
        ("node_id".to_owned(), status.node_id.to_string()),
        ("known_servers".to_owned(), status.known_servers.join(",")),
        ("num_allocations".to_owned(), status.allocations.to_string()),
        ("last_heartbeat".to_owned(), silence.to_string()),
        ("heartbeat_ttl".to_owned(), status.heartbeat_ttl.to_string()),
    ])
}
