//! Typed IDs and names.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

/// A position in the replicated history. It never goes back.
pub type Index = u64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidId {
    #[error("missing {0}")]
    Missing(&'static str),
    #[error("invalid {0}: it must be a UUID of 36 characters")]
    Malformed(&'static str),
}

/// What the UUID types share, for code that is generic over them.
pub trait Id: Copy + Ord + fmt::Display + FromStr<Err = InvalidId> {
    fn from_bits(bits: u128) -> Self;
    fn bits(self) -> u128;

    /// The IDs whose text starts with `prefix`, if there can be any.
    fn with_prefix(prefix: &str) -> Option<std::ops::RangeInclusive<Self>> {
        let digits: String = prefix.chars().filter(|&c| c != '-').collect();
        let bound = |pad: &str| {
            let padded = format!("{digits}{}", pad.repeat(32_usize.checked_sub(digits.len())?));
            Uuid::try_parse(&padded).ok().map(|uuid| Self::from_bits(uuid.as_u128()))
        };
        Some(bound("0")?..=bound("f")?)
    }
}

fn parse_uuid(text: &str, what: &'static str) -> Result<Uuid, InvalidId> {
    match text.len() {
        0 => Err(InvalidId::Missing(what)),
        36 => Uuid::try_parse(text).map_err(|_| InvalidId::Malformed(what)),
        _ => Err(InvalidId::Malformed(what)),
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $what:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// The default is the unset ID, which is empty text on the wire.
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name(Uuid);

        impl $name {
            pub const MIN: Self = Self(Uuid::nil());
            pub const MAX: Self = Self(Uuid::max());

            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }

            /// The ID, unless it is unset.
            pub fn get(self) -> Option<Self> {
                (!self.0.is_nil()).then_some(self)
            }

            pub fn is_unset(&self) -> bool {
                self.0.is_nil()
            }
        }

        /// The order of the bytes, without a call to `memcmp` at each step of each lookup.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                self.0.as_u128().cmp(&other.0.as_u128())
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Id for $name {
            fn from_bits(bits: u128) -> Self {
                Self(Uuid::from_u128(bits))
            }

            fn bits(self) -> u128 {
                self.0.as_u128()
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                parse_uuid(text, $what).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(text_of(self.0, &mut Uuid::encode_buffer()))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(text_of(self.0, &mut Uuid::encode_buffer()))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(UuidVisitor($what)).map(Self)
            }
        }
    )*};
}

ids! {
    /// A client node.
    NodeId "node ID";
    /// What a node proves its identity with.
    NodeSecret "node secret ID";
    /// What an ACL token is known by. It grants nothing.
    AccessorId "token accessor ID";
    /// What the holder of an ACL token presents.
    TokenSecret "token secret ID";
    /// An ACL role.
    RoleId "role ID";
    /// A binding rule.
    BindingRuleId "binding rule ID";
    /// A root key.
    KeyId "root key ID";
    /// A CA of the cluster, by the fingerprint of its certificate.
    AuthorityId "CA ID";
    /// A join token, by the fingerprint of its secret. It grants nothing.
    JoinTokenId "join token ID";
    /// A machine that has joined, by the fingerprint of its public key.
    MachineId "machine ID";
    /// One holding of a variable's lock.
    LockId "lock ID";
    /// An allocation.
    AllocId "allocation ID";
    /// An evaluation.
    EvalId "evaluation ID";
    /// A deployment.
    DeploymentId "deployment ID";
    /// A dynamic host volume.
    HostVolumeId "volume ID";
    /// A sticky group's claim on a host volume.
    VolumeClaimId "claim ID";
    /// A scaling policy.
    ScalingPolicyId "scaling policy ID";
    /// A server. It is kept in the data directory, so a wiped server is a new one.
    ServerId "server ID";
    /// The Raft cluster of one region.
    ClusterId "cluster ID";
}

macro_rules! debug_as_text {
    ($($name:ident)*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

debug_as_text!(NodeId AllocId EvalId DeploymentId ScalingPolicyId ServerId ClusterId);
debug_as_text!(HostVolumeId VolumeClaimId);
debug_as_text!(AuthorityId JoinTokenId MachineId);

macro_rules! debug_as_hidden {
    ($($name:ident)*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("<secret>")
            }
        }
    )*};
}

debug_as_text!(AccessorId RoleId BindingRuleId KeyId);
debug_as_hidden!(NodeSecret TokenSecret LockId);

/// openraft's storage test suite makes its server IDs this way.
impl From<u64> for ServerId {
    fn from(number: u64) -> Self {
        Self::from_bits(number.into())
    }
}

fn text_of(uuid: Uuid, buffer: &mut [u8]) -> &str {
    if uuid.is_nil() { "" } else { uuid.hyphenated().encode_lower(buffer) }
}

struct UuidVisitor(&'static str);

impl de::Visitor<'_> for UuidVisitor {
    type Value = Uuid;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} as text", self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Uuid, E> {
        if text.is_empty() { Ok(Uuid::nil()) } else { parse_uuid(text, self.0).map_err(E::custom) }
    }
}

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

names! {
    /// A set of servers with one Raft log.
    Region;
    Namespace;
    /// An ACL policy's name.
    PolicyName;
    CsiPluginId;
    /// A CSI volume's name within its namespace.
    CsiVolumeId;
    /// A quota's name.
    QuotaName;
    /// An auth method's name.
    AuthMethodName;
    /// A job's name within its namespace.
    JobId;
    /// A task group's name within its job.
    GroupName;
    /// A service registration's ID, chosen by the client.
    ServiceId;
    ServiceName;
}

impl Namespace {
    pub const DEFAULT: &str = "default";
    /// Stands for every namespace in a list request.
    pub const ALL: &str = "*";
}

/// What tells one job from all others.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub namespace: Namespace,
    pub id: JobId,
}

impl JobKey {
    pub fn new(namespace: impl Into<Namespace>, id: impl Into<JobId>) -> Self {
        Self { namespace: namespace.into(), id: id.into() }
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_and_malformed_ids_are_told_apart() {
        assert_eq!("".parse::<AllocId>().unwrap_err().to_string(), "missing allocation ID");
        assert_eq!("abc".parse::<NodeId>(), Err(InvalidId::Malformed("node ID")));
    }

    #[test]
    fn a_prefix_covers_the_ids_that_start_with_it() {
        let id: NodeId = "39da8a99-d402-58ae-c6b8-380706c19909".parse().unwrap();
        for prefix in ["", "3", "39da8a99-d4", &id.to_string()] {
            assert!(NodeId::with_prefix(prefix).unwrap().contains(&id), "{prefix}");
        }
        assert!(!NodeId::with_prefix("39db").unwrap().contains(&id));
        assert_eq!(NodeId::with_prefix("web"), None);
        assert_eq!(NodeId::with_prefix(&"0".repeat(33)), None);
    }
}
