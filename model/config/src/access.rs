//! The settings of access control and its audit log.

use std::path::PathBuf;
use std::time::Duration;

use drover_model::{Region, Span, TokenSecret};

use super::AgentConfig;

#[derive(Clone, Debug, PartialEq)]
pub struct AclConfig {
    pub enabled: bool,
    /// Whether a new node needs a token in order to register.
    pub enforce_node: bool,
    /// A management token of the authoritative region.
    pub replication_token: Option<TokenSecret>,
    pub token_min_expiration_ttl: Duration,
    pub token_max_expiration_ttl: Duration,
    /// From the `server` block. `None` stands for the server's own region.
    pub authoritative_region: Option<Region>,
    /// From the `server` block: how long an expired token is still listed.
    pub acl_token_gc_threshold: Duration,
    /// From `server.client_introduction`.
    pub enforcement: Enforcement,
}

impl Default for AclConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            enforce_node: false,
            replication_token: None,
            token_min_expiration_ttl: Duration::from_mins(1),
            token_max_expiration_ttl: Duration::from_hours(24),
            authoritative_region: None,
            acl_token_gc_threshold: Duration::from_hours(1),
            enforcement: Enforcement::default(),
        }
    }
}

impl AclConfig {
    /// The shortest and the longest life of a token that expires.
    pub fn token_ttl_bounds(&self) -> [Span; 2] {
        [self.token_min_expiration_ttl, self.token_max_expiration_ttl].map(Span::from)
    }
}

impl AgentConfig {
    /// The other region whose ACLs and namespaces this one copies, if there is one.
    pub fn authority(&self) -> Option<&Region> {
        let named = self.acl.authoritative_region.as_ref();
        named.filter(|region| self.acl.enabled && **region != self.region)
    }
}

/// What becomes of a new node that brings no token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Enforcement {
    None,
    #[default]
    Warn,
    Strict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditConfig {
    pub enabled: bool,
    /// `None` stands for `audit/audit.log` under `data_dir`.
    pub path: Option<PathBuf>,
    /// A file of this size is set aside, and a new one begun.
    pub rotate_bytes: u64,
    /// How many of those are kept.
    pub rotate_max_files: usize,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self { enabled: false, path: None, rotate_bytes: 100 << 20, rotate_max_files: 10 }
    }
}
