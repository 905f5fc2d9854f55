//! Namespaces, which keep one team's jobs apart from another's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Extra, Index, Namespace, NamespaceCapabilities, NodePoolConfig, QuotaName};

/// Nomad's limits on a namespace that Drover lacks, by field and by block. Dropping one unnoticed would
/// leave open what an operator believes to be closed.
const RESTRICTIONS: [(&str, &str); 2] =
    [("VaultConfiguration", "vault"), ("ConsulConfiguration", "consul")];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NamespaceInfo {
    pub name: Namespace,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub required_extra_claims: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub optional_extra_claims: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub quota: QuotaName,
    #[serde(skip_serializing_if = "NamespaceCapabilities::is_unset")]
    pub capabilities: NamespaceCapabilities,
    #[serde(rename = "NodePoolConfiguration", skip_serializing_if = "NodePoolConfig::is_unset")]
    pub node_pool_config: NodePoolConfig,
    pub create_index: Index,
    pub modify_index: Index,
    /// What else a caller sent. It is checked, and not stored.
    #[serde(flatten)]
    pub extra: Extra,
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
        check_name_and_description("namespace", &self.name, &self.description)?;
        self.check_limits()?;
        self.validate_extra_claims()?;
        match self.restrictions().next() {
            Some(block) => Err(format!("Drover does not support a namespace's {block}")),
            None => Ok(()),
        }
    }

    /// The names of the blocks that it sets, and that Drover would not enforce.
    pub fn restrictions(&self) -> impl Iterator<Item = &'static str> {
        let is_set = |field: &str| self.extra.get(field).is_some_and(has_content);
        RESTRICTIONS.into_iter().filter(move |(field, _)| is_set(field)).map(|(_, block)| block)
    }
}

pub(crate) fn check_name_and_description(
    kind: &str,
    name: &str,
    description: &str,
) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if !(1..=128).contains(&name.len()) || !name.chars().all(allowed) {
        Err(format!("invalid name {name:?}: a {kind} has 1 to 128 letters, digits and dashes"))
    } else if description.len() > 256 {
        Err("description longer than 256".to_owned())
    } else {
        Ok(())
    }
}

/// Whether anything is set in it, at any depth.
pub fn has_content(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(has_content),
        Value::Array(items) => !items.is_empty(),
        Value::String(text) => !text.is_empty(),
        other => !other.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_restriction_is_refused_and_an_empty_one_is_not() {
        let check = |vault: Value| {
            let sent = json!({ "Name": "prod", "Quota": "", "VaultConfiguration": vault });
            crate::from_json::<NamespaceInfo>(sent).unwrap().validate()
        };
        assert_eq!(check(json!({ "Denied": [] })), Ok(()));
        assert!(check(json!({ "Denied": ["default"] })).unwrap_err().contains("vault"));
    }
}
