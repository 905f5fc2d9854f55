//! Parameterized jobs, and what is dispatched from them.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Job, PRIORITIES};
use crate::JobId;
use crate::keyword::keywords;
use crate::schema::closed_blocks;

pub const MAX_PAYLOAD_BYTES: usize = 16 << 10;
/// For an idempotency token, and for the prefix in a dispatched job's ID.
const MAX_LABEL_BYTES: usize = 512;

keywords! {
    PayloadRule "Unknown payload requirement:" {
        Optional = "optional",
        Required = "required",
        Forbidden = "forbidden",
    }
}

closed_blocks! {
    pub struct Parameterized {
        payload: PayloadRule as "Payload", hcl("payload");
        meta_required: Vec<String> as "MetaRequired", hcl("meta_required");
        meta_optional: Vec<String> as "MetaOptional", hcl("meta_optional");
    }
}

/// What a caller gives to one run of a parameterized job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Arguments {
    pub payload: Payload,
    pub meta: BTreeMap<String, String>,
    /// Zero keeps the job's.
    pub priority: i32,
    /// Goes into the new job's ID.
    pub id_prefix_template: String,
    /// While a job that was dispatched with the same one is stored, no other is.
    pub idempotency_token: String,
}

impl Job {
    /// Whether jobs can be dispatched from it.
    pub fn is_parameterized(&self) -> bool {
        self.parameterized_job.is_some() && !self.dispatched
    }

    /// The job that comes of dispatching this one. `suffix` makes its ID unique.
    pub fn dispatch(&self, arguments: Arguments, suffix: &str) -> Result<Self, String> {
        let name = &*self.id;
        let parameters = (self.parameterized_job.as_ref().filter(|_| !self.dispatched))
            .ok_or_else(|| format!("Specified job {name:?} is not a parameterized job"))?;
        if self.stop {
            return Err(format!("Specified job {name:?} is stopped"));
        }
        arguments.check()?;
        parameters.check(&arguments)?;

        let Arguments { payload, meta, priority, id_prefix_template: prefix, .. } = arguments;
        let dash = if prefix.is_empty() { "" } else { "-" };
        let mut child = self.child(JobId::from(format!("{name}/dispatch-{prefix}{dash}{suffix}")));
        child.dispatched = true;
        child.dispatch_idempotency_token = arguments.idempotency_token;
        child.payload = JobPayload(payload.0);
        child.meta.extend(meta);
        if priority != 0 {
            child.priority = priority;
        }
        Ok(child)
    }
}

impl Arguments {
    /// Checks what does not depend on the job.
    pub fn check(&self) -> Result<(), String> {
        let (size, prefix) = (self.payload.0.len(), &self.id_prefix_template);
        if size > MAX_PAYLOAD_BYTES {
            Err(format!("Payload exceeds maximum size; {size} > {MAX_PAYLOAD_BYTES}"))
        } else if self.priority != 0 && !PRIORITIES.contains(&self.priority) {
            let (low, high) = PRIORITIES.into_inner();
            Err(format!("dispatch job priority must be between [{low}, {high}]"))
        } else if prefix.contains(|c: char| c.is_whitespace() || c == '\0') {
            Err("ID prefix contains a space or a null character".to_owned())
        } else if prefix.len().max(self.idempotency_token.len()) > MAX_LABEL_BYTES {
            Err(format!("an ID prefix or idempotency token has at most {MAX_LABEL_BYTES} bytes"))
        } else {
            Ok(())
        }
    }
}

impl Parameterized {
    fn check(&self, arguments: &Arguments) -> Result<(), String> {
        let mut unpermitted: BTreeMap<_, _> = arguments.meta.iter().collect();
        for key in self.meta_required.iter().chain(&self.meta_optional) {
            unpermitted.remove(key);
        }
        let unpermitted = Vec::from_iter(unpermitted.into_keys().map(String::as_str));
        let missing = self.meta_required.iter().filter(|key| !arguments.meta.contains_key(*key));
        let missing = Vec::from_iter(missing.map(String::as_str));
        Err(match (self.payload, arguments.payload.0.is_empty()) {
            (PayloadRule::Required, true) => {
                "Payload is not provided but required by parameterized job".to_owned()
            }
            (PayloadRule::Forbidden, false) => {
                "Payload provided but forbidden by parameterized job".to_owned()
            }
            _ if !unpermitted.is_empty() => format!(
                "Dispatch request included unpermitted metadata keys: [{}]",
                unpermitted.join(" ")
            ),
            _ if !missing.is_empty() => {
                format!("Dispatch did not provide required meta keys: [{}]", missing.join(" "))
            }
            _ => return Ok(()),
        })
    }
}

/// Bytes, which are base64 in JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Payload(pub Vec<u8>);

/// A dispatched job's payload. In MessagePack it is compressed, as clients expect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobPayload(pub Vec<u8>);

impl Serialize for JobPayload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.serialize_str(&BASE64_STANDARD.encode(&self.0));
        }
        let compressed = snap::raw::Encoder::new().compress_vec(&self.0);
        serializer.serialize_bytes(&compressed.map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for JobPayload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_plain = deserializer.is_human_readable();
        let Payload(bytes) = Payload::deserialize(deserializer)?;
        if is_plain || bytes.is_empty() {
            return Ok(Self(bytes));
        }
        if snap::raw::decompress_len(&bytes).is_ok_and(|size| size > MAX_PAYLOAD_BYTES) {
            return Err(de::Error::custom("Payload exceeds maximum size"));
        }
        snap::raw::Decoder::new().decompress_vec(&bytes).map(Self).map_err(de::Error::custom)
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text_is_base64 = deserializer.is_human_readable();
        deserializer.deserialize_any(PayloadVisitor { text_is_base64 }).map(Self)
    }
}

struct PayloadVisitor {
    /// In MessagePack, Go writes bytes as text.
    text_is_base64: bool,
}

impl Visitor<'_> for PayloadVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a payload")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<u8>, E> {
        if self.text_is_base64 {
            BASE64_STANDARD.decode(text).map_err(E::custom)
        } else {
            Ok(text.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    #[test]
    fn a_jobs_payload_is_snappy_for_clients_and_base64_for_people() {
        let job = Job { payload: JobPayload(b"hello".to_vec()), ..Job::default() };
        assert_eq!(json!(job)["Payload"], "aGVsbG8=");
        assert_eq!(from_json::<Job>(json!(job)).unwrap(), job);
        let packed = rmp_serde::to_vec_named(&job).unwrap();
        assert!(packed.windows(7).any(|bytes| bytes == b"\x05\x10hello"));
        assert_eq!(rmp_serde::from_slice::<Job>(&packed).unwrap(), job);
    }

    #[test]
    fn arguments_are_held_to_the_parameters() {
        let meta = || json!({"a": "1"});
        let too_long = BASE64_STANDARD.encode([0; MAX_PAYLOAD_BYTES + 1]);
        for (rule, arguments, expected) in [
            (
                "optional",
                json!({"Meta": meta()}),
                "j/dispatch-7 50 {\"a\": \"1\", \"o\": \"usual\"}",
            ),
            (
                "required",
                json!({"Meta": {"a": "", "o": "x"}, "Payload": "eA==", "Priority": 9, "IdPrefixTemplate": "p"}),
                "j/dispatch-p-7 9 {\"a\": \"\", \"o\": \"x\"}",
            ),
            ("optional", json!({}), "did not provide required meta keys: [a]"),
            ("optional", json!({"Meta": {"y": "", "z": ""}}), "unpermitted metadata keys: [y z]"),
            ("required", json!({"Meta": meta()}), "not provided but required"),
            ("forbidden", json!({"Meta": meta(), "Payload": "eA=="}), "provided but forbidden"),
            ("optional", json!({"Payload": too_long}), "maximum size; 16385 > 16384"),
            ("optional", json!({"Priority": 101}), "between [1, 100]"),
            ("optional", json!({"IdPrefixTemplate": "a b"}), "contains a space"),
            ("optional", json!({"IdempotencyToken": "t".repeat(513)}), "at most 512 bytes"),
        ] {
            let parameters = json!({"Payload": rule, "MetaRequired": ["a"], "MetaOptional": ["o"]});
            let job = json!({"ID": "j", "Priority": 50, "Meta": {"o": "usual"}, "ParameterizedJob": parameters});
            let child = from_json::<Job>(job).unwrap().dispatch(from_json(arguments).unwrap(), "7");
            let found = child.map_or_else(
                |error| error,
                |it| format!("{} {} {:?}", it.id, it.priority, it.meta),
            );
            assert!(found.contains(expected), "{found}");
        }
    }
}
