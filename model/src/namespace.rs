//! Namespaces, which keep one team's jobs apart from another's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Index, Namespace};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NamespaceInfo {
    pub name: Namespace,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    pub create_index: Index,
    pub modify_index: Index,
}

impl NamespaceInfo {
    /// The namespace that every cluster starts with.
    pub fn builtin() -> Self {
        Self {
            name: Namespace::DEFAULT.into(),
            description: "Default shared namespace".to_owned(),
            create_index: 1,
            modify_index: 1,
            ..Self::default()
        }
    }

    pub fn validate(&self) -> Result<(), String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
        if !(1..=128).contains(&self.name.len()) || !self.name.chars().all(allowed) {
            return Err(format!(
                "invalid name {:?}: a namespace has 1 to 128 letters, digits and dashes",
                &*self.name
            ));
        }
        if self.description.len() > 256 {
            return Err("description longer than 256".to_owned());
        }
        Ok(())
    }
}
