//! A server without threads or sockets of its own. [`Server`](crate::Server) gives it a machine's,
//! and the simulation its own.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_actors::{Consensus, Directory, Identity, Leadership, Members, SendPacket, Threads};
use drover_config::AgentConfig;
use drover_discovery::Consul;
use drover_gossip::{Key, Keyring, Profile, Role};
use drover_identity::{RootKeys, Vault};
use drover_login::Logins;
use drover_model::ServerId;
use drover_rpc::Connection;
use drover_rpc::tls::{Roles, Tls};
use drover_storage::Disk;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::connection_limiter::ConnectionLimiter;
use crate::events::Streams;
use crate::network::Network;
use crate::pipeline::AuditLog;
use crate::{Core, WorkerStats, membership, repair, rpc};

/// How long a server that leaves waits to lose its vote.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// For good: the others take this server out of Raft.
    Leave,
    /// It stays a voter, and shows as failed until it is back.
    Stay,
}

/// What a server needs of its machine.
pub struct Host {
    pub disk: Disk,
    pub threads: Threads,
    pub cores: usize,
    /// It dials the other servers.
    pub tls: Tls,
    pub send_packet: SendPacket,
    pub gossip_address: SocketAddr,
    pub rpc_address: SocketAddr,
}

#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
}

impl Engine {
    /// It needs an actix system.
    pub async fn start(
        config: &AgentConfig,
        host: Host,
        worker: Option<WorkerStats>,
    ) -> Result<Self> {
        let Host { disk, threads, cores, tls, send_packet, gossip_address, rpc_address } = host;
        let directory = config.data_dir.as_ref().context("a server needs data_dir")?;
        let audit = config.audit.enabled.then(|| AuditLog::start(&config.audit, directory));
        repair::drop_differing_state(config, &disk)?;
        let identity = Arc::new(Identity::load(disk, config.region.clone())?);
        let consul = Consul::new(config)?;
        let keys = RootKeys::new(&config.keyring)?;
        let profile = profile(config, &identity, gossip_address, rpc_address)?;
        let key = config.server.encrypt.as_deref().map(str::parse::<Key>).transpose();
        let keyring = key.context("server.encrypt")?.map(Keyring::from).unwrap_or_default();

        let directory = Directory::default();
        let config = Arc::new(config.clone());
        let consensus = Consensus::start(
            &threads,
            identity.clone(),
            directory.clone(),
            tls.dialer(Some(&config.region)),
            &config.server,
        )
        .await
        .context("cannot start Raft")?;
        #[expect(clippy::disallowed_methods)]
        let state = consensus.store().state();
        keys.check(&state)?;
        if config.server.bootstrap_expect > 0 {
            keys.prepare_to_found(&state).await?;
        }
        let vault = Vault::new(&config.vault)?;
        vault.iter().for_each(|vault| _ = threads.leader.spawn(vault.clone().keep_alive()));
        let members = Members::start(
            &threads,
            (profile.clone(), keyring),
            identity.clone(),
            consensus.clone(),
            directory.clone(),
            (send_packet, tls.dialer(None)),
        )?;
        let leadership = Leadership::start(
            &threads,
            identity.id,
            consensus.clone(),
            directory.clone(),
            config.clone(),
            (keys.clone(), vault.clone()),
        );
        let core = Arc::new(Core {
            network: Network::new(identity.clone(), tls, members, directory),
            audit: audit.transpose()?,
            streams: Streams::new(cores),
            task_connections: Default::default(),
            busy_volumes: Default::default(),
            // With a single permit, one large job would hold up every other.
            job_checks: Semaphore::new(cores.max(2)).into(),
            telemetry: Default::default(),
            logins: Logins::new(keys.clone()),
            one_time_tokens: Default::default(),
            config,
            profile,
            identity,
            consensus,
            leadership,
            csi: Default::default(),
            reloads: Default::default(),
            keys,
            vault,
            consul,
            resent_lists: Default::default(),
            worker,
        });
        actix_rt::spawn(membership::drop_dead_connections(core.clone()));
        threads.leader.spawn(crate::csi::run(core.clone(), threads.leader.clone()));
        threads
            .leader
            .spawn(crate::service_health::run(core.clone(), threads.schedulers[0].clone()));
        threads.leader.spawn(crate::stderr::run(core.clone(), threads.leader.clone()));
        Ok(Self { core })
    }

    pub fn id(&self) -> ServerId {
        self.core.identity.id
    }

    pub fn consensus(&self) -> &Consensus {
        &self.core.consensus
    }

    /// Takes what arrives at the gossip port.
    pub fn members(&self) -> &Members {
        &self.core.network.members
    }

    /// Serves a connection to the RPC port that has no TLS.
    pub async fn serve(self, connection: Connection, from: SocketAddr) -> io::Result<()> {
        let permit = ConnectionLimiter::new(usize::MAX, usize::MAX).admit(from.ip())?;
        rpc::serve_opened(self.core, connection, from, Roles::Unchecked, &permit).await
    }

    pub async fn retry_join(self) -> Result<()> {
        membership::retry_join(self.core).await
    }

    /// Gives up the lead, and with [`Departure::Leave`] the vote too.
    pub async fn step_down(&self, departure: Departure) {
        let consensus = &self.core.consensus;
        if let Err(error) = consensus.hand_over().await {
            tracing::warn!(%error, "cannot hand leadership over");
        }
        if departure == Departure::Leave {
            if let Err(error) = self.core.network.members.leave().await {
                tracing::warn!(%error, "cannot tell the others that this server leaves");
            }
            // Its own vote may be needed to commit its removal.
            if timeout(REMOVAL_TIMEOUT, self.vote_given_up()).await.is_err() {
                tracing::warn!("stopping while still a voter");
            }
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

pub(crate) fn server_name(config: &AgentConfig) -> io::Result<String> {
    Ok(match &config.name {
        Some(name) => name.clone(),
        None => nix::unistd::gethostname()?.to_string_lossy().into_owned(),
    })
}

fn profile(
    config: &AgentConfig,
    identity: &Identity,
    gossip_address: SocketAddr,
    rpc_address: SocketAddr,
) -> Result<Profile> {
    let expect =
        u32::try_from(config.server.bootstrap_expect).context("server.bootstrap_expect")?;
    Ok(Profile {
        id: identity.id,
        name: server_name(config)?,
        region: config.region.clone(),
        datacenter: config.datacenter.clone(),
        gossip_address,
        rpc_address,
        build: env!("CARGO_PKG_VERSION").to_owned(),
        revision: String::new(),
        bootstrap_expect: NonZeroU32::new(expect),
        cluster: identity.cluster(),
        role: Role::Server,
    })
}
