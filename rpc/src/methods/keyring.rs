//! `Keyring.*`

use drover_model::{Index, KeyId, KeyState, RootKey, Span, Timestamp};
use serde_bytes::ByteBuf;

use super::{messages, methods};
use crate::Empty;

methods! {
    Status "Keyring.CanOpen": CanOpen => bool;
    Write "Keyring.Rotate": Rotate => Rotated;
    Write "Keyring.Delete": Delete => Empty;
    Read "Keyring.List": List => Keys;
    Read "Keyring.ListPublic": ListPublic => PublicKeys;
    Status "Keyring.GetConfig": GetConfig => Config;
}

messages! {
    /// Drover's own: whether this server's key file decrypts the key.
    CanOpen { key: RootKey }

    Rotate {
        algorithm: String,
        /// Encrypts all variables again.
        full: bool,
        /// When the key becomes active, if not now.
        publish_time: Timestamp,
    }

    Rotated { key: KeyMeta }

    Delete { #[serde(rename = "KeyID")] key_id: KeyId, force: bool }

    List {}

    Keys { keys: Vec<KeyMeta> }

    KeyMeta {
        #[serde(rename = "KeyID")] key_id: KeyId,
        algorithm: String,
        state: KeyState,
        create_time: Timestamp,
        publish_time: Timestamp,
        create_index: Index,
        modify_index: Index,
    }

    ListPublic {}

    PublicKeys { public_keys: Vec<PublicKey>, rotation_threshold: Span }

    PublicKey {
        #[serde(rename = "KeyID")] name: String,
        public_key: ByteBuf,
        algorithm: String,
        #[serde(rename = "Use")] purpose: String,
        create_time: Timestamp,
    }

    GetConfig {}

    Config { #[serde(rename = "OIDCDiscovery")] discovery: Option<Discovery> }

    Discovery {
        issuer: String,
        #[serde(rename = "JWKS")] jwks: String,
        #[serde(rename = "IDTokenAlgs")] algorithms: Vec<String>,
        response_types: Vec<String>,
        subjects: Vec<String>,
    }
}

impl KeyMeta {
    /// The one cipher for variables.
    pub const ALGORITHM: &str = "aes256-gcm";

    pub fn new(key: &RootKey) -> Self {
        Self {
            key_id: key.id,
            algorithm: Self::ALGORITHM.to_owned(),
            state: key.state,
            create_time: key.create_time,
            publish_time: key.publish_time,
            create_index: key.create_index,
            modify_index: key.modify_index,
        }
    }
}
