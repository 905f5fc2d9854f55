//! Namespaces, which keep one team's jobs apart from another's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Extra, Index, Namespace};

/// Nomad's limits on a namespace, by field and by block. Dropping one unnoticed would leave open what
/// an operator believes to be closed.
const RESTRICTIONS: [(&str, &str); 5] = [
    ("Capabilities", "capabilities"),
    ("NodePoolConfiguration", "node_pool_config"),
    ("VaultConfiguration", "vault"),
    ("ConsulConfiguration", "consul"),
    ("Quota", "quota"),
];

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

fn has_content(value: &Value) -> bool {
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
        let check = |capabilities: Value| {
            let sent = json!({ "Name": "prod", "Quota": "", "Capabilities": capabilities });
            crate::from_json::<NamespaceInfo>(sent).unwrap().validate()
        };
        assert_eq!(check(json!({ "DisabledTaskDrivers": [] })), Ok(()));
        assert!(
            check(json!({ "DisabledTaskDrivers": ["raw_exec"] }))
                .unwrap_err()
                .contains("capabilities")
        );
    }
}
