//! The `limits` block. As in Nomad, 0 turns a limit off.

use std::time::Duration;

use super::read::Setting::Set;
use super::read::{Field, Outcome, Section, Unused};
use super::settings::field;
use crate::hcl1::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitsConfig {
    pub https_handshake_timeout: Duration,
    pub http_max_conns_per_client: usize,
    /// For TLS or, without it, for the byte that says what the connection is for.
    pub rpc_handshake_timeout: Duration,
    pub rpc_max_conns_per_client: usize,
}

impl LimitsConfig {
    /// This many of a client's RPC connections cannot be used for streams, so that heartbeats get one.
    pub const KEPT_FOR_CALLS: usize = 20;
}

impl Default for LimitsConfig {
    fn default() -> Self {
        // Nomad's 5 s is too short for a whole fleet's handshakes to queue on one server.
        let handshake = Duration::from_secs(15);
        Self {
            https_handshake_timeout: handshake,
            http_max_conns_per_client: 100,
            rpc_handshake_timeout: handshake,
            rpc_max_conns_per_client: 100,
        }
    }
}

pub(super) const LIMITS: Section = Section {
    honoured: &[
        field!(limits / https_handshake_timeout, timeout),
        field!(limits / http_max_conns_per_client, connections),
        field!(limits / rpc_handshake_timeout, timeout),
        field!(limits / rpc_max_conns_per_client, rpc_connections),
    ],
    unused: Unused::Keys(""),
};

pub(super) fn timeout(longest: &mut Duration, value: &Value) -> Outcome {
    longest.absorb(value)?;
    if longest.is_zero() {
        *longest = Duration::MAX;
    }
    Ok(())
}

fn connections(most: &mut usize, value: &Value) -> Outcome {
    most.absorb(value)?;
    if *most == 0 {
        *most = usize::MAX;
    }
    Ok(())
}

fn rpc_connections(most: &mut usize, value: &Value) -> Outcome {
    const TOO_FEW: usize = LimitsConfig::KEPT_FOR_CALLS + 5;
    connections(most, value)?;
    if *most > TOO_FEW { Ok(()) } else { Err(format!("must be over {TOO_FEW}, or 0 for no limit")) }
}
