//! Node pools, which keep some nodes for some jobs.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{
    ALL_NODE_POOLS, DEFAULT_NODE_POOL, Index, MaybeKeyword, SchedulerAlgorithm, SchedulerConfig,
    Span,
};

const DEFAULT_IDENTITY_TTL: Span = Span::hours(24);
/// A node renews its identity with a heartbeat, so a shorter one would lapse between two.
const IDENTITY_TTLS: RangeInclusive<Span> = Span::mins(1)..=Span::hours(365 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodePool {
    pub name: String,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_configuration: Option<PoolSchedulerConfig>,
    /// Zero stands for the default.
    #[serde(rename = "NodeIdentityTTL", with = "crate::text_in_json")]
    #[serde(skip_serializing_if = "is_zero")]
    pub node_identity_ttl: Span,
    /// It is a copy of the authoritative region's, and goes when that does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replicated: bool,
    pub create_index: Index,
    pub modify_index: Index,
}

fn is_zero(span: &Span) -> bool {
    *span == Span::ZERO
}

/// What is set here takes the place of the cluster's setting, for the pool's jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PoolSchedulerConfig {
    pub scheduler_algorithm: MaybeKeyword<SchedulerAlgorithm>,
    pub memory_oversubscription_enabled: Option<bool>,
}

impl PoolSchedulerConfig {
    pub fn apply_to(&self, config: &mut SchedulerConfig) {
        if let Some(algorithm) = self.scheduler_algorithm.known() {
            config.scheduler_algorithm = algorithm;
        }
        if let Some(is_enabled) = self.memory_oversubscription_enabled {
            config.memory_oversubscription_enabled = is_enabled;
        }
    }
}

impl NodePool {
    /// The pools that every cluster has, and that cannot be changed.
    pub fn builtin() -> [Self; 2] {
        [
            (ALL_NODE_POOLS, "Node pool with all nodes in the cluster."),
            (DEFAULT_NODE_POOL, "Default node pool."),
        ]
        .map(|(name, description)| Self {
            name: name.to_owned(),
            description: description.to_owned(),
            create_index: 1,
            modify_index: 1,
            ..Self::default()
        })
    }

    pub fn is_builtin(name: &str) -> bool {
        [ALL_NODE_POOLS, DEFAULT_NODE_POOL].contains(&name)
    }

    pub fn check_name(name: &str) -> Result<(), String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if (1..=128).contains(&name.len()) && name.chars().all(allowed) {
            return Ok(());
        }
        Err(format!(
            "invalid node pool {name:?}: a name has 1 to 128 letters, digits, dashes and underscores"
        ))
    }

    pub fn identity_ttl(&self) -> Span {
        if is_zero(&self.node_identity_ttl) { DEFAULT_IDENTITY_TTL } else { self.node_identity_ttl }
    }

    /// Whether it has anything that Drover 0.1 would drop.
    pub fn has_settings(&self) -> bool {
        self.scheduler_configuration.is_some()
            || !is_zero(&self.node_identity_ttl)
            || self.replicated
    }

    pub fn validate(&self) -> Result<(), String> {
        let name = &self.name;
        Self::check_name(name)?;
        let algorithm = self.scheduler_configuration.as_ref().map(|it| &it.scheduler_algorithm);
        if Self::is_builtin(name) {
            Err(format!("modifying node pool {name:?} is not allowed"))
        } else if self.description.len() > 256 {
            Err(format!("invalid node pool {name:?}: description longer than 256"))
        } else if let Some(MaybeKeyword::Unknown(word)) = algorithm {
            Err(format!("invalid scheduler algorithm {word:?}: it must be binpack or spread"))
        } else if !IDENTITY_TTLS.contains(&self.identity_ttl()) {
            let (low, high) = IDENTITY_TTLS.into_inner();
            Err(format!("invalid node pool {name:?}: node_identity_ttl must be {low} to {high}"))
        } else {
            Ok(())
        }
    }
}
