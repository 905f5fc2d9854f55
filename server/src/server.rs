//! Gives a server its threads and sockets, and stops it in an order that disturbs the cluster least.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use actix_server::ServerHandle;
use anyhow::{Context, Result, anyhow};
use drover_actors::Threads;
use drover_config::{AgentConfig, Port};
use drover_discovery::{Advertisement, Consul};
use drover_dns::Listener;
use drover_identity::{RootKeys, Vault};
use drover_rpc::methods::cluster::{Applicant, Issued};
use drover_rpc::tls::{self, CertificateFile, Lifetime, Tls};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use tokio::time::timeout;

use crate::Core;
use crate::engine::{Departure, Engine, Host};
use crate::enrolment::Registrar;
use crate::listeners::Listeners;
use crate::{MustRestart, acl_upkeep, check_ports, data_dir, http, membership, metrics, rpc};

/// How long a server that stops waits for its audit log to be written.
const AUDIT_TIMEOUT: Duration = Duration::from_secs(2);

/// What the worker in this process says of itself.
pub type WorkerStats = Arc<dyn Fn() -> BTreeMap<String, String> + Send + Sync>;

pub struct Server {
    core: Arc<Core>,
    threads: Threads,
    http: ServerHandle,
    http_address: SocketAddr,
    rpc_address: SocketAddr,
    advertisement: Option<Advertisement>,
    /// Resolves, with the reason, if `retry_join` gives up.
    join_failure: Shared<LocalBoxFuture<'static, String>>,
}

impl Server {
    /// Returns once the server listens, with or without a cluster. It needs an actix system.
    pub async fn start(config: &AgentConfig, worker: Option<WorkerStats>) -> Result<Self> {
        check_ports(config)?.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tls = load_tls(config)?;
        let directory = config.data_dir.as_ref().context("a server needs data_dir")?;
        let disk = data_dir::open(directory, &config.keyring)?;
        let listeners = Listeners::bind(config).await?;
        let dns = config.dns.enabled.then(|| Listener::bind(&config.dns.address, config.dns.port));
        let dns = dns.transpose()?;

        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = Threads::start(config.server.num_schedulers.unwrap_or(cores));
        let host = Host {
            disk,
            threads: threads.clone(),
            cores,
            tls,
            send_packet: membership::sender(&listeners.packets)?,
            gossip_address: listeners.gossip.advertised,
            rpc_address: listeners.rpc.advertised,
        };
        let Engine { core } = Engine::start(config, host, worker).await?;

        let (http_address, rpc_address) = (listeners.http.local(), listeners.rpc.local());
        let endpoints = [
            listeners.http.endpoint(Port::Http),
            listeners.rpc.endpoint(Port::Rpc),
            listeners.gossip.endpoint(Port::Serf),
        ];
        membership::listen(&threads.liveness, &core, listeners.packets, listeners.gossip.socket);
        rpc::listen(&core, listeners.rpc.socket, cores)?;
        let http = http::listen(&core, listeners.http.socket, listeners.more_http, cores)?;
        dns.map(|listener| crate::dns::listen(&core, listener)).transpose()?;

        actix_rt::spawn(metrics::keep_intervals(core.clone()));
        actix_rt::spawn(crate::snapshot::schedule::run(core.clone()));
        if core.config.acl.enabled {
            actix_rt::Arbiter::new().spawn(acl_upkeep::run(core.clone()));
        }

        membership::start_join(&core).await?;
        let consul = core.consul.clone().filter(|_| config.consul.auto_advertise);
        let advertisement = consul.map(|consul| Advertisement::start(consul, config, &endpoints));
        actix_rt::spawn(membership::look_while_leaderless(core.clone()));
        let retrying = actix_rt::spawn(membership::retry_join(core.clone()));
        let join_failure = async {
            match retrying.await {
                Ok(Err(reason)) => format!("{reason:#}"),
                _ => std::future::pending().await,
            }
        };
        let join_failure = join_failure.boxed_local().shared();
        Ok(Self { core, threads, http, http_address, rpc_address, advertisement, join_failure })
    }

    /// Reads the files of keys that a server reads at its start, other than those of TLS.
    pub fn check_keys(config: &AgentConfig) -> Result<()> {
        RootKeys::new(&config.keyring)?;
        Vault::new(&config.vault)?;
        Consul::new(config)?;
        Ok(())
    }

    /// Rereads the certificates, unless that would open a port. Connections go on as they are.
    pub fn reload(&self, config: &AgentConfig) -> Result<()> {
        check_ports(config)?;
        self.core.network.tls.renew(&load_tls(config)?);
        Ok(())
    }

    pub fn own_authority(&self) -> OwnAuthority {
        OwnAuthority(Arc::downgrade(&self.core))
    }

    pub fn lifetime(&self, file: CertificateFile) -> Option<Lifetime> {
        self.core.network.tls.lifetime(file)
    }

    /// Returns when a caller of the API asks the agent to reload.
    pub async fn reload_request(&self) -> crate::ReloadRequest {
        self.core.reloads.next().await
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub fn rpc_address(&self) -> SocketAddr {
        self.rpc_address
    }

    /// Returns only if Raft and every core actor's thread answer.
    pub async fn alive(&self) {
        self.threads.alive().await;
        self.core.consensus.alive().await;
    }

    /// Returns if the server cannot go on.
    pub async fn failed(&self) -> anyhow::Error {
        tokio::select! {
            reason = self.core.consensus.failed() => anyhow!("Raft cannot go on: {reason}"),
            () = self.core.consensus.must_restart() => MustRestart.into(),
            reason = self.join_failure.clone() => anyhow!(reason),
        }
    }

    pub async fn shutdown(self, departure: Departure) {
        Engine { core: self.core.clone() }.step_down(departure).await;
        if let Some(advertisement) = self.advertisement {
            advertisement.withdraw().await;
        }
        self.http.stop(true).await;
        self.core.consensus.shutdown().await;
        if let Some(audit) = &self.core.audit
            && timeout(AUDIT_TIMEOUT, audit.drained()).await.is_err()
        {
            tracing::error!("stopping with lines of the audit log unwritten");
        }
    }
}

/// Lets a server sign its own certificate. Servers whose certificates have all expired can elect no
/// leader to ask.
pub struct OwnAuthority(Weak<Core>);

impl OwnAuthority {
    /// Of the CA that signs now.
    pub fn id(&self) -> Option<drover_model::AuthorityId> {
        Some(self.0.upgrade()?.ungated_state().authority()?.id)
    }

    pub fn certify(&self, own: &Applicant) -> Result<Issued> {
        let core = self.0.upgrade().context("the server has stopped")?;
        let state = core.ungated_state();
        Ok(Registrar::new(&state, &core.keys, &core.config.region)?.certify(own)?)
    }
}

fn load_tls(config: &AgentConfig) -> std::io::Result<Tls> {
    Tls::load(&config.tls, &[tls::Role::Server], &config.region)
}
