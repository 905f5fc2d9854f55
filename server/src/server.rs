//! Starts a server's parts, and stops them in an order that disturbs the cluster least.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use actix_server::ServerHandle;
use anyhow::{Context, Result, anyhow};
use drover_actors::{Consensus, Directory, Identity, Lanes, Leadership, Members, RootKeys, Vault};
use drover_gossip::{Key, Keyring, Profile, Role};
use drover_jobspec::config::AgentConfig;
use drover_rpc::tls::{self, Tls};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use tokio::time::{sleep, timeout};

use crate::audit::AuditLog;
use crate::events::Streams;
use crate::intake::Intake;
use crate::listeners::{Listeners, exposure};
use crate::pipeline::{Core, Peers};
use crate::{acl_upkeep, data_dir, http, membership, metrics, rpc};

/// How long a server that leaves waits to lose its vote.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server that stops waits for its audit log to be written.
const AUDIT_TIMEOUT: Duration = Duration::from_secs(2);

/// What the worker in this process says of itself.
pub type WorkerStats = Arc<dyn Fn() -> BTreeMap<String, String> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// For good: the others take this server out of Raft.
    Leave,
    /// It stays a voter, and shows as failed until it is back.
    Stay,
}

pub struct Server {
    core: Arc<Core>,
    lanes: Lanes,
    http: ServerHandle,
    http_address: SocketAddr,
    rpc_address: SocketAddr,
    /// Resolves, with the reason, if `retry_join` gives up.
    join_failure: Shared<LocalBoxFuture<'static, String>>,
}

impl Server {
    /// Returns once the server listens, with or without a cluster. It needs an actix system.
    pub async fn start(config: &AgentConfig, worker: Option<WorkerStats>) -> Result<Self> {
        let tls = load_tls(config)?;
        let directory = config.data_dir.as_ref().context("a server needs data_dir")?;
        let disk = data_dir::open(directory)?;
        let audit = config.audit.enabled.then(|| AuditLog::start(&config.audit, directory));
        let identity = Arc::new(Identity::load(disk, config.region.clone())?);
        let keys = RootKeys::new(&config.keyring)?;
        let listeners = Listeners::bind(config).await?;
        let has_tls = config.tls.rpc && config.tls.http && !config.tls.rpc_upgrade_mode;
        let protections = [("TLS", has_tls), ("ACLs", config.acl.enabled)];
        if let Some(warning) = exposure(&[listeners.http.bound, listeners.rpc.bound], protections) {
            tracing::warn!("{warning}");
        }
        let profile = profile(config, &identity, &listeners)?;
        let key = config.server.encrypt.as_deref().map(str::parse::<Key>).transpose();
        let keyring = key.context("server.encrypt")?.map(Keyring::from).unwrap_or_default();

        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let lanes = Lanes::on_threads(config.server.num_schedulers.unwrap_or(cores));
        let directory = Directory::default();
        let config = Arc::new(config.clone());
        let consensus = Consensus::start(
            &lanes,
            identity.clone(),
            directory.clone(),
            tls.dialer(Some(&config.region)).into(),
            &config.server,
        )
        .await
        .context("cannot start Raft")?;
        keys.check(&consensus.store().state())?;
        if config.server.bootstrap_expect > 0 {
            keys.prepare_to_found(&consensus.store().state()).await?;
        }
        let vault = Vault::start(&lanes, &config.vault)?;
        let members = Members::start(
            &lanes,
            (profile.clone(), keyring),
            identity.clone(),
            consensus.clone(),
            directory.clone(),
            (membership::sender(&listeners.packets)?, tls.dialer(None).into()),
        )?;
        let leadership = Leadership::start(
            &lanes,
            identity.id,
            consensus.clone(),
            directory.clone(),
            config.clone(),
            (keys.clone(), vault.clone()),
        );
        let core = Arc::new(Core {
            peers: Peers::new(identity.clone(), tls.clone()),
            tls,
            connections: Arc::default(),
            audit: audit.transpose()?,
            streams: Streams::new(cores),
            intake: Intake::new(cores),
            telemetry: Default::default(),
            config,
            profile,
            identity,
            consensus,
            directory,
            members,
            leadership,
            keys,
            vault,
            worker,
        });

        let (http_address, rpc_address) = (listeners.http.local(), listeners.rpc.local());
        membership::listen(&lanes.liveness, &core, listeners.packets, listeners.gossip.socket);
        rpc::listen(&core, listeners.rpc.socket, cores)?;
        let http = http::listen(&core, listeners.http.socket, cores)?;

        actix_rt::spawn(membership::drop_dead_connections(core.clone()));
        actix_rt::spawn(metrics::keep_intervals(core.clone()));
        actix_rt::spawn(crate::snapshot::schedule::run(core.clone()));
        if core.config.acl.enabled {
            actix_rt::Arbiter::new().spawn(acl_upkeep::run(core.clone()));
        }

        membership::start_join(&core).await?;
        let retrying = actix_rt::spawn(membership::retry_join(core.clone()));
        let join_failure = async {
            match retrying.await {
                Ok(Err(reason)) => format!("{reason:#}"),
                _ => std::future::pending().await,
            }
        };
        let join_failure = join_failure.boxed_local().shared();
        Ok(Self { core, lanes, http, http_address, rpc_address, join_failure })
    }

    /// Rereads the certificates. Open connections go on as they are.
    pub fn reload(&self, config: &AgentConfig) -> Result<()> {
        self.core.tls.renew(&load_tls(config)?);
        Ok(())
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub fn rpc_address(&self) -> SocketAddr {
        self.rpc_address
    }

    /// Returns only if Raft and every core actor's thread answer.
    pub async fn alive(&self) {
        self.lanes.alive().await;
        self.core.consensus.alive().await;
    }

    /// Returns if the server cannot go on.
    pub async fn failed(&self) -> anyhow::Error {
        tokio::select! {
            reason = self.core.consensus.failed() => anyhow!("Raft cannot go on: {reason}"),
            reason = self.join_failure.clone() => anyhow!(reason),
        }
    }

    pub async fn shutdown(self, departure: Departure) {
        let consensus = &self.core.consensus;
        if let Err(error) = consensus.hand_over().await {
            tracing::warn!(%error, "cannot hand leadership over");
        }
        if departure == Departure::Leave {
            if let Err(error) = self.core.members.leave().await {
                tracing::warn!(%error, "cannot tell the others that this server leaves");
            }
            // Its own vote may be needed to commit its removal.
            if timeout(REMOVAL_TIMEOUT, self.vote_given_up()).await.is_err() {
                tracing::warn!("stopping while still a voter");
            }
        }
        self.http.stop(true).await;
        consensus.shutdown().await;
        if let Some(audit) = &self.core.audit
            && timeout(AUDIT_TIMEOUT, audit.drained()).await.is_err()
        {
            tracing::error!("stopping with lines of the audit log unwritten");
        }
    }

    async fn vote_given_up(&self) {
        let is_needed = || {
            let leader = self.core.consensus.leader();
            let servers = self.core.consensus.status().servers;
            leader.is_some_and(|leader| leader != self.core.identity.id)
                && servers.get(&self.core.identity.id).is_some_and(|server| server.voter)
        };
        while is_needed() {
            sleep(Duration::from_millis(50)).await;
        }
    }
}

fn load_tls(config: &AgentConfig) -> std::io::Result<Tls> {
    Tls::load(&config.tls, &[tls::Role::Server], &config.region)
}

fn profile(config: &AgentConfig, identity: &Identity, listeners: &Listeners) -> Result<Profile> {
    let name = match &config.name {
        Some(name) => name.clone(),
        None => nix::unistd::gethostname()?.to_string_lossy().into_owned(),
    };
    let expect =
        u32::try_from(config.server.bootstrap_expect).context("server.bootstrap_expect")?;
    Ok(Profile {
        id: identity.id,
        name,
        region: config.region.clone(),
        datacenter: config.datacenter.clone(),
        gossip_address: listeners.gossip.advertised,
        rpc_address: listeners.rpc.advertised,
        build: env!("CARGO_PKG_VERSION").to_owned(),
        revision: String::new(),
        bootstrap_expect: NonZeroU32::new(expect),
        cluster: identity.cluster(),
        role: Role::Server,
    })
}
