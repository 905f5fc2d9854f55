//! The operator's settings for keeping Raft's members.

use serde::{Deserialize, Serialize};

use crate::{Index, Span};

const MAX_SPAN: Span = Span::hours(24);

/// Once it is stored, it takes the place of every server's `autopilot` block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AutopilotConfig {
    pub cleanup_dead_servers: bool,
    #[serde(with = "crate::time::text_in_json")]
    pub last_contact_threshold: Span,
    #[serde(with = "crate::time::text_in_json")]
    pub server_stabilization_time: Span,
    pub max_trailing_logs: u64,
    pub min_quorum: usize,
    /// Zero, like the next, while the settings come from a server's files.
    pub create_index: Index,
    pub modify_index: Index,
}

impl AutopilotConfig {
    pub fn validate(&self) -> Result<(), String> {
        for (name, span) in [
            ("LastContactThreshold", self.last_contact_threshold),
            ("ServerStabilizationTime", self.server_stabilization_time),
        ] {
            if !(Span::ZERO..=MAX_SPAN).contains(&span) {
                return Err(format!("{name} must be from 0s to {MAX_SPAN}, not {span}"));
            }
        }
        Ok(())
    }
}
