//! `Operator.*` and `System.*`

use std::sync::Arc;

use drover_model::{SchedulerConfig, ServerId, Span};

use super::{messages, methods};
use crate::Empty;

methods! {
    Read "Operator.RaftGetConfiguration": GetRaft => RaftConfiguration;
    Write "Operator.RaftRemovePeerByID": RemovePeer => Empty;
    Write "Operator.TransferLeadershipToPeer": TransferLeadership => Transferred;
    Read "Operator.AutopilotGetConfiguration": GetAutopilot => AutopilotConfig;
    Read "Operator.SchedulerGetConfiguration": GetScheduler => OneSchedulerConfig;
    Write "Operator.SchedulerSetConfiguration": SetScheduler => Updated;
    Write "System.GarbageCollect": GarbageCollect => Empty;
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

    AutopilotConfig {
        cleanup_dead_servers: bool,
        last_contact_threshold: Span,
        server_stabilization_time: Span,
        max_trailing_logs: u64,
        min_quorum: u64,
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
}
