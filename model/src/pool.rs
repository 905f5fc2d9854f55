//! Node pools, which keep some nodes for some jobs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ALL_NODE_POOLS, DEFAULT_NODE_POOL, Extra, Index};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodePool {
    pub name: String,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    /// Read only to be refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_configuration: Option<Extra>,
    pub create_index: Index,
    pub modify_index: Index,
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

    pub fn validate(&self) -> Result<(), String> {
        let name = &self.name;
        Self::check_name(name)?;
        if Self::is_builtin(name) {
            Err(format!("modifying node pool {name:?} is not allowed"))
        } else if self.description.len() > 256 {
            Err(format!("invalid node pool {name:?}: description longer than 256"))
        } else if self.scheduler_configuration.is_some() {
            Err("Drover does not support scheduler_config in a node pool".to_owned())
        } else {
            Ok(())
        }
    }
}
