//! The text that a job was made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// It is kept for people to read, and is never parsed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobSource {
    pub source: String,
    /// `hcl2` or `json`.
    pub format: String,
    /// From `-var` and the environment.
    pub variable_flags: BTreeMap<String, String>,
    /// The text of the variable files.
    pub variables: String,
}

impl JobSource {
    /// In bytes.
    pub fn size(&self) -> usize {
        let flags = self.variable_flags.iter().map(|(name, value)| name.len() + value.len());
        self.source.len() + self.format.len() + self.variables.len() + flags.sum::<usize>()
    }
}
