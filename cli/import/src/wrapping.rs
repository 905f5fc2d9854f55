//! How Nomad stores a root key: encrypted with another key, which lies beside it unless an outside
//! service has it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_identity::Cipher;
use drover_model::KeyId;
use serde::{Deserialize, Deserializer, de};
use serde_bytes::ByteBuf;

/// The provider that needs no outside service.
const BUILT_IN: &str = "aead";
const FILE_ENDING: &str = ".nks.json";

/// The first names are those in a snapshot, and the others those in a keystore file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Wrapping {
    provider: String,
    #[serde(alias = "KEK")]
    key_encryption_key: Option<Bytes>,
    #[serde(alias = "WrappedDEK")]
    wrapped_data_encryption_key: Option<Blob>,
    #[serde(rename = "WrappedRSAKey")]
    wrapped_rsa_key: Option<Blob>,
    /// What older files have in place of the two blobs.
    #[serde(rename = "DEK")]
    bare_key: Option<Bytes>,
    #[serde(rename = "RSAKey")]
    bare_rsa_key: Option<Bytes>,
}

#[derive(Deserialize)]
struct Blob {
    #[serde(rename = "Ciphertext", alias = "ciphertext", default)]
    ciphertext: Option<Bytes>,
}

/// Base64 in JSON.
struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            BASE64_STANDARD.decode(String::deserialize(from)?).map(Self).map_err(de::Error::custom)
        } else {
            Ok(Self(ByteBuf::deserialize(from)?.into_vec()))
        }
    }
}

pub struct Unwrapped {
    /// Encrypts variables, and is also the Ed25519 seed.
    pub key: [u8; 32],
    /// PKCS #1. A key from before 1.7 has none.
    pub rsa: Option<Vec<u8>>,
}

impl Wrapping {
    /// Those that a keystore directory has for one key.
    pub fn in_keystore(keystore: &Path, id: KeyId) -> Result<Vec<Self>> {
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        let (id, mut found) = (id.to_string(), Vec::new());
        for entry in fs::read_dir(keystore).with_context(|| unreadable(keystore))? {
            let path = entry.with_context(|| unreadable(keystore))?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(&id) && name.ends_with(FILE_ENDING) {
                let text = fs::read(&path).with_context(|| unreadable(&path))?;
                found.push(serde_json::from_slice(&text).with_context(|| unreadable(&path))?);
            }
        }
        Ok(found)
    }

    /// The outside service that it takes to open this one, if any.
    pub fn outside_service(&self) -> Option<&str> {
        Some(&*self.provider).filter(|provider| !["", BUILT_IN].contains(provider))
    }

    pub fn open(&self) -> Option<Unwrapped> {
        let wrapper = Cipher::new(&self.key_encryption_key.as_ref()?.0)?;
        let key = either(&self.wrapped_data_encryption_key, &self.bare_key)?;
        let rsa = match either(&self.wrapped_rsa_key, &self.bare_rsa_key) {
            Some(rsa) => Some(wrapper.open(&[], rsa)?).filter(|rsa| !rsa.is_empty()),
            None => None,
        };
        Some(Unwrapped { key: wrapper.open(&[], key)?.try_into().ok()?, rsa })
    }
}

fn either<'a>(blob: &'a Option<Blob>, bare: &'a Option<Bytes>) -> Option<&'a [u8]> {
    let forms = blob.iter().flat_map(|blob| &blob.ciphertext).chain(bare);
    forms.map(|bytes| &bytes.0[..]).find(|bytes| !bytes.is_empty())
}
