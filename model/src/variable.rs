//! Variables: small maps of secrets under a path, each of which can be locked.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Index, LockId, Namespace, Sealed, Span, Timestamp};

const MAX_PATH_BYTES: usize = 128;
/// Of all keys and values together.
const MAX_ITEM_BYTES: usize = 64 << 10;
const LOCK_TTLS: RangeInclusive<Span> = Span::secs(10)..=Span::hours(24);
const DEFAULT_LOCK_SPAN: Span = Span::secs(15);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VariableKey {
    pub namespace: Namespace,
    pub path: String,
}

impl VariableKey {
    /// Checks that a variable may be written here.
    pub fn validate(&self) -> Result<(), String> {
        let path = &self.path;
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_~/".contains(c);
        if &*self.namespace == Namespace::ALL {
            return Err(r#"can not target wildcard ("*") namespace"#.to_owned());
        }
        if !(1..=MAX_PATH_BYTES).contains(&path.len()) || !path.chars().all(allowed) {
            return Err(format!(
                "invalid path \"{path:.MAX_PATH_BYTES$}\": it must be 1 to {MAX_PATH_BYTES} \
                 letters, digits and -_~/"
            ));
        }
        match path.split('/').collect::<Vec<_>>()[..] {
            ["nomad", "jobs", ..] | ["nomad", "job-templates", _] => Ok(()),
            ["nomad", ..] => Err(format!(
                "invalid path {path:?}: \"nomad\" is reserved, but for nomad/jobs and below, and \
                 nomad/job-templates/NAME"
            )),
            _ => Ok(()),
        }
    }
}

/// All of a variable that is not encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VariableMeta {
    pub namespace: Namespace,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}

impl VariableMeta {
    pub fn key(&self) -> VariableKey {
        VariableKey { namespace: self.namespace.clone(), path: self.path.clone() }
    }
}

impl From<VariableKey> for VariableMeta {
    fn from(VariableKey { namespace, path }: VariableKey) -> Self {
        Self { namespace, path, ..Self::default() }
    }
}

/// A variable as callers see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Variable {
    #[serde(flatten)]
    pub meta: VariableMeta,
    #[serde(skip_serializing_if = "Items::is_empty")]
    pub items: Items,
}

/// A variable as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct SealedVariable {
    pub meta: VariableMeta,
    /// `None` for a variable that was made only to be locked.
    pub items: Option<Sealed>,
}

impl SealedVariable {
    /// The bytes that it counts for in a quota.
    pub fn size(&self) -> i64 {
        self.items.as_ref().map_or(0, |items| items.bytes.len() as i64)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Items(pub BTreeMap<String, String>);

impl Items {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn validate(&self) -> Result<(), String> {
        let size: usize = self.0.iter().map(|(key, value)| key.len() + value.len()).sum();
        if size > MAX_ITEM_BYTES {
            return Err(format!("variables are limited to 64KiB in total size; got {size} bytes"));
        }
        Ok(())
    }
}

impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} items>", self.0.len())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    /// Whoever knows it holds the lock.
    #[serde(rename = "ID")]
    pub id: LockId,
    /// How long the lock is held without being renewed.
    #[serde(rename = "TTL", with = "crate::time::text_in_json")]
    pub ttl: Span,
    /// How long nobody can take it after that, so that a late holder has stopped by then.
    #[serde(rename = "LockDelay", with = "crate::time::text_in_json")]
    pub delay: Span,
}

impl Lock {
    /// A new lock on the terms that were asked for.
    pub fn granted(asked: Self, id: LockId) -> Result<Self, String> {
        let or_default = |span| if span == Span::ZERO { DEFAULT_LOCK_SPAN } else { span };
        let (ttl, delay) = (or_default(asked.ttl), or_default(asked.delay));
        if !LOCK_TTLS.contains(&ttl) {
            return Err("TTL must be between 10 seconds and 24 hours".to_owned());
        }
        if !(Span::ZERO..=*LOCK_TTLS.end()).contains(&delay) {
            return Err("Lock delay must be positive, and at most 24 hours".to_owned());
        }
        Ok(Self { id, ttl, delay })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    #[test]
    fn paths_are_plain_and_keep_out_of_what_is_reserved() {
        let valid = |path: &str| {
            VariableKey { namespace: "default".into(), path: path.to_owned() }.validate().is_ok()
        };
        for path in ["a", "a/B-_~1", "nomadic", "nomad/jobs", "nomad/job-templates/web"] {
            assert!(valid(path), "{path}");
        }
        let long = "a".repeat(129);
        for path in ["", "a.b", "é", &long, "nomad", "nomad/jobsx", "nomad/job-templates/a/b"] {
            assert!(!valid(path), "{path}");
        }
    }

    #[test]
    fn a_locks_times_are_text_in_json_and_numbers_in_messagepack() {
        let asked: Variable = from_json(json!({"Lock": {"TTL": "1m", "LockDelay": ""}})).unwrap();
        let lock = Lock::granted(asked.meta.lock.unwrap(), LockId::default()).unwrap();
        assert_eq!(json!(lock), json!({"ID": "", "TTL": "1m0s", "LockDelay": "15s"}));
        let packed = rmp_serde::to_vec_named(&lock).unwrap();
        let unpacked: serde_json::Value = rmp_serde::from_slice(&packed).unwrap();
        assert_eq!(unpacked["TTL"], 60_000_000_000_i64);
        assert_eq!(rmp_serde::from_slice::<Lock>(&packed).unwrap(), lock);
        assert!(Lock::granted(Lock { ttl: Span::secs(9), ..lock }, lock.id).is_err());
    }
}
