//! `Operator.*` and `System.*`

use std::sync::Arc;

use drover_model::{AutopilotConfig, SchedulerConfig, ServerId, Span, Time};

use super::{messages, methods};
use crate::Empty;

pub const GOSSIP_STATUSES: [&str; 5] = ["none", "alive", "leaving", "left", "failed"];

methods! {
    Read "Operator.RaftGetConfiguration": GetRaft => RaftConfiguration;
    Write "Operator.RaftRemovePeerByID": RemovePeer => Empty;
    Write "Operator.TransferLeadershipToPeer": TransferLeadership => Transferred;
    Read "Operator.AutopilotGetConfiguration": GetAutopilot => AutopilotConfig;
    Write "Operator.AutopilotSetConfiguration": SetAutopilot => bool;
    Read "Operator.ServerHealth": GetHealth => Health;
    Read "Operator.SchedulerGetConfiguration": GetScheduler => OneSchedulerConfig;
    Write "Operator.SchedulerSetConfiguration": SetScheduler => Updated;
    Write "System.GarbageCollect": GarbageCollect => Empty;
    Write "System.ReconcileJobSummaries": ReconcileSummaries => Empty;
}

messages! {
    GetRaft {}

    RaftConfiguration { servers: Vec<RaftServer> }

    RaftServer {
        #[serde(rename = "ID")] id: ServerId,
        node: String,
        address: String,
        leader: bool,
        voter: bool,
        raft_protocol: String,
    }

    /// Names a server by one of the two.
    PeerRef { #[serde(rename = "ID")] id: ServerId, address: String }

    RemovePeer { #[serde(flatten)] peer: PeerRef }

    TransferLeadership { #[serde(flatten)] peer: PeerRef }

    Transferred { from: PeerRef, to: PeerRef, noop: bool }

    GetAutopilot {}

    /// The reply says whether it was set.
    SetAutopilot {
        config: AutopilotConfig,
        /// Sets it only if its `ModifyIndex` is the stored one.
        #[serde(rename = "CAS")] check_index: bool,
    }

    GetHealth {}

    Health {
        healthy: bool,
        /// How many more voters may fail without an outage.
        failure_tolerance: usize,
        leader: ServerId,
        voters: Vec<ServerId>,
        servers: Vec<ServerHealth>,
    }

    ServerHealth {
        #[serde(rename = "ID")] id: ServerId,
        name: String,
        address: String,
        /// A position in [`GOSSIP_STATUSES`].
        serf_status: usize,
        version: String,
        leader: bool,
        last_contact: Span,
        last_term: u64,
        last_index: u64,
        healthy: bool,
        voter: bool,
        stable_since: Time,
    }

    GetScheduler {}

    OneSchedulerConfig { scheduler_config: Arc<SchedulerConfig> }

    SetScheduler {
        config: SchedulerConfig,
        /// Sets it only if its `ModifyIndex` is the stored one.
        #[serde(rename = "CAS")] check_index: bool,
    }

    Updated { updated: bool }

    GarbageCollect {}

    ReconcileSummaries {}
}
