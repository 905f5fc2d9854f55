//! The root keys, which encrypt variables and sign identities.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::keyword::keywords;
use crate::{Index, KeyId, Timestamp};

keywords! {
    KeyState "invalid root key state" {
        /// Still decrypts and verifies.
        Inactive = "inactive",
        /// The one key that encrypts and signs.
        Active = "active",
        /// Its public half is out, so that others know it before it signs anything.
        Prepublished = "prepublished",
        /// Inactive, and its variables are on their way to the active key.
        Rekeying = "rekeying",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RootKey {
    #[serde(rename = "ID")]
    pub id: KeyId,
    pub state: KeyState,
    pub secret: KeySecret,
    /// PKCS #1, in DER. Empty in a key that Nomad made before 1.7, which is never active.
    pub rsa_public: ByteBuf,
    pub ed25519_public: ByteBuf,
    pub create_time: Timestamp,
    /// When a prepublished key becomes the active one.
    pub publish_time: Timestamp,
    /// When it ceased to be active. It signed for no allocation that is newer.
    pub retire_time: Timestamp,
    pub retire_index: Index,
    pub create_index: Index,
    pub modify_index: Index,
}

/// The private part of a root key.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct KeySecret {
    pub bytes: ByteBuf,
    /// Whether the bytes are encrypted with the servers' key file.
    pub wrapped: bool,
}

impl fmt::Debug for KeySecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// What a root key has encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Sealed {
    pub key: KeyId,
    pub bytes: ByteBuf,
}
