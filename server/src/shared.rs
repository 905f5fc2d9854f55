//! What all the requests of one server share.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use drover_actors::{Consensus, Identity, Leadership};
use drover_config::AgentConfig;
use drover_discovery::Consul;
use drover_gossip::Profile;
use drover_identity::{RootKeys, Vault};
use drover_login::{Logins, OneTimeTokens};
use drover_model::{Index, NodeId, ServerId};
use drover_storage::State;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::WorkerStats;
use crate::csi::Csi;
use crate::events::Streams;
use crate::http::TaskConnections;
use crate::metrics::Telemetry;
use crate::network::Network;
use crate::pipeline::AuditLog;
use crate::reload::Reloads;
use crate::resources::BusyVolumes;

pub struct Core {
    pub config: Arc<AgentConfig>,
    pub profile: Profile,
    pub identity: Arc<Identity>,
    pub consensus: Consensus,
    pub leadership: Leadership,
    /// It is there while this server leads.
    pub csi: Mutex<Weak<Csi>>,
    pub network: Network,
    pub keys: RootKeys,
    pub logins: Logins,
    pub one_time_tokens: OneTimeTokens,
    /// `None` unless this server has a Vault token.
    pub vault: Option<Vault>,
    /// `None` unless the configuration has a `consul` block.
    pub consul: Option<Consul>,
    pub audit: Option<AuditLog>,
    pub telemetry: Telemetry,
    pub streams: Streams,
    pub task_connections: TaskConnections,
    pub reloads: Reloads,
    /// Limits how many submitted jobs are checked at once, so that a flood of them takes neither
    /// all the cores nor all the memory.
    pub job_checks: Arc<Semaphore>,
    /// The nodes that this process has sent their allocations although they claimed a later index.
    pub resent_lists: Mutex<HashSet<NodeId>>,
    pub busy_volumes: BusyVolumes,
    pub worker: Option<WorkerStats>,
}

impl Core {
    /// This server's state, which may be behind the leader's and behind what a caller has seen.
    #[expect(clippy::disallowed_methods)]
    pub fn ungated_state(&self) -> Arc<State> {
        self.consensus.store().state()
    }

    /// The index that this server has applied.
    pub fn index(&self) -> Index {
        self.ungated_state().index()
    }

    /// The leader, unless that is this server.
    pub fn remote_leader(&self) -> Option<ServerId> {
        self.consensus.leader().filter(|id| *id != self.identity.id)
    }

    /// The live servers of this region, this one included.
    pub fn live_servers(&self) -> Vec<Profile> {
        self.network.directory.live_servers(&self.config.region)
    }
}
