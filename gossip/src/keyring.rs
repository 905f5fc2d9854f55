//! The keys that encrypt and authenticate gossip.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Each key may be tried on each packet.
pub(crate) const MAX_KEYS: usize = 16;

/// An AES-GCM key, written in base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key {
    text: String,
    cipher: Arc<LessSafeKey>,
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = BASE64_STANDARD.decode(text.trim()).map_err(|_| Error::KeyEncoding)?;
        let key = [&aead::AES_128_GCM, &aead::AES_192_GCM, &aead::AES_256_GCM]
            .into_iter()
            .find_map(|algorithm| UnboundKey::new(algorithm, &bytes).ok())
            .ok_or(Error::KeyLength(bytes.len()))?;
        Ok(Self { text: BASE64_STANDARD.encode(bytes), cipher: Arc::new(LessSafeKey::new(key)) })
    }
}

impl TryFrom<String> for Key {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.text
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<key>")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeyOperation {
    List,
    /// Accept messages under this key too.
    Install(Key),
    /// Send under this installed key.
    Use(Key),
    Remove(Key),
}

/// How the live members took a key operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyReport {
    /// How many were asked, this server included.
    pub members: usize,
    /// How many hold each key afterwards, by its base64 text.
    pub keys: BTreeMap<String, usize>,
    /// What went wrong, by member name.
    pub failures: BTreeMap<String, String>,
}

impl KeyReport {
    pub(crate) fn add(&mut self, member: String, outcome: Result<Keyring, Error>) {
        self.members += 1;
        match outcome {
            Ok(keyring) => {
                for key in keyring.0 {
                    *self.keys.entry(key.text).or_default() += 1;
                }
            }
            Err(error) => {
                self.failures.insert(member, error.to_string());
            }
        }
    }
}

/// The first key seals, and any key opens. The default is empty, and leaves gossip in the clear.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Keyring(Vec<Key>);

impl From<Key> for Keyring {
    fn from(key: Key) -> Self {
        Self(vec![key])
    }
}

impl Keyring {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn primary(&self) -> Option<&Key> {
        self.0.first()
    }

    /// The keyring as it is after `operation`.
    pub(crate) fn after(&self, operation: &KeyOperation) -> Result<Self, Error> {
        if self.is_empty() {
            return Err(Error::EncryptionOff);
        }
        let mut keys = self.0.clone();
        match operation {
            KeyOperation::List => {}
            KeyOperation::Install(key) if keys.contains(key) => {}
            KeyOperation::Install(_) if keys.len() >= MAX_KEYS => return Err(Error::KeyringFull),
            KeyOperation::Install(key) => keys.push(key.clone()),
            KeyOperation::Use(key) => {
                let place = keys.iter().position(|k| k == key).ok_or(Error::KeyNotInstalled)?;
                keys.swap(0, place);
            }
            KeyOperation::Remove(key) if *key == keys[0] => return Err(Error::KeyInUse),
            KeyOperation::Remove(key) => keys.retain(|k| k != key),
        }
        Ok(Self(keys))
    }

    /// Encrypts `body`, if there is a key, and binds it to `context`.
    pub(crate) fn seal(&self, context: &[u8], mut body: Vec<u8>) -> Vec<u8> {
        let Some(key) = self.0.first() else { return body };
        let mut nonce = [0; NONCE_LEN];
        aws_lc_rs::rand::fill(&mut nonce).expect("the system supplies random bytes");
        key.cipher
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(context), &mut body)
            .expect("a message is far shorter than AES-GCM allows");
        [&nonce[..], &body].concat()
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>, Error> {
        let (nonce, sealed) = sealed
            .split_first_chunk::<NONCE_LEN>()
            .ok_or_else(|| Error::malformed("it is cut short"))?;
        let open = |key: &Key| {
            let mut body = sealed.to_vec();
            let opened = key.cipher.open_in_place(nonce.into(), Aad::from(context), &mut body);
            let length = opened.ok()?.len();
            body.truncate(length);
            Some(body)
        };
        self.0.iter().find_map(open).ok_or(Error::WrongKey)
    }
}
