//! What both ends of a transfer agree on.

use std::time::Duration;

/// The allocation's ID goes between the two parts.
pub const SNAPSHOT_PATH: [&str; 2] = ["/v1/client/allocation/", "/snapshot"];
pub const TOKEN_HEADER: &str = "X-Nomad-Token";
/// How long the other side may take to say what it wants, or to begin its answer.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
