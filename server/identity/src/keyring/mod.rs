//! What a server does with the root keys in its state: encrypts variables, and signs and verifies
//! identities. Any server can, so none of it waits for the leader or goes through the log.

mod jwt;
mod key;
mod login;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use aws_lc_rs::signature::RsaKeyPair;
use drover_config::KeyringConfig;
use drover_model::{
    Items, KeyId, KeySecret, RootKey, Sealed, SealedVariable, Variable, VariableKey,
};
use drover_rpc::{Error, ErrorKind};
use drover_storage::{KeyFile, State};
use parking_lot::Mutex;

pub use self::jwt::{Algorithm, Verified, json_web_key};
pub use self::key::Cipher;
use self::key::OpenKey;

#[derive(Clone)]
pub struct RootKeys(Arc<Shared>);

struct Shared {
    file: KeyFile,
    issuer: String,
    /// Made ahead, and not yet in any state.
    spare: Mutex<Option<Box<RootKey>>>,
    opened: Mutex<HashMap<KeyId, Arc<OpenKey>>>,
    verified: Mutex<jwt::Cache>,
}

impl RootKeys {
    /// Reads the key file, if there is one.
    pub fn new(config: &KeyringConfig) -> Result<Self, Error> {
        Ok(Self(Arc::new(Shared {
            file: KeyFile::read(config.key_file.as_deref()).map_err(Error::invalid)?,
            issuer: config.oidc_issuer.clone().unwrap_or_default(),
            spare: Mutex::default(),
            opened: Mutex::default(),
            verified: Mutex::default(),
        })))
    }

    pub fn file(&self) -> &KeyFile {
        &self.0.file
    }

    /// The private part under the key file's first key. `None` if it is so already.
    pub fn rewrap(&self, key: &RootKey) -> Result<Option<KeySecret>, Error> {
        key::rewrap(key, &self.0.file)
    }

    pub fn can_open(&self, key: &RootKey) -> bool {
        key::unwrap(key, &self.0.file).is_ok()
    }

    /// Fails if this server cannot use one of the keys.
    pub fn check(&self, state: &State) -> Result<(), Error> {
        state.root_keys().try_for_each(|key| self.open(state, key).map(drop))
    }

    /// Makes the first key before there is a leader, since its callers would wait while it did.
    pub async fn prepare_to_found(&self, state: &State) -> Result<(), Error> {
        if state.active_key().is_none() {
            let key = self.generate(state).await?;
            *self.0.spare.lock() = Some(key);
        }
        Ok(())
    }

    /// A key to add to `state`.
    pub async fn generate(&self, state: &State) -> Result<Box<RootKey>, Error> {
        // A server that lacks the key file must not replace protected keys with a bare one.
        self.check(state)?;
        if let Some(spare) = self.0.spare.lock().take() {
            return Ok(spare);
        }
        // It is encrypted as the active key is, since not every server may have a newer line yet.
        let active = state.active_key().map(|active| key::unwrap(active, &self.0.file));
        let line = active.transpose()?.and_then(|(_, line)| line).unwrap_or(0);
        let file = self.0.file.keys().skip(line).copied().collect();
        let generated = tokio::task::spawn_blocking(move || key::generate(&file));
        generated.await.map_err(Error::failed)?.map(Box::new)
    }

    /// A new key. It blocks the caller's thread.
    pub fn generate_here(&self) -> Result<RootKey, Error> {
        key::generate(&self.0.file)
    }

    /// A key that verifies what another system signed with this Ed25519 seed, or with this RSA key
    /// in PKCS #1.
    pub fn adopt(&self, id: KeyId, seed: &[u8; 32], rsa: Option<&[u8]>) -> Result<RootKey, Error> {
        let rsa = rsa.map(RsaKeyPair::from_der).transpose().map_err(Error::failed)?;
        key::assemble(id, seed, rsa, &self.0.file)
    }

    pub fn seal(&self, state: &State, at: &VariableKey, items: &Items) -> Result<Sealed, Error> {
        let key = self.active(state)?;
        let plain = serde_json::to_vec(items).map_err(Error::failed)?;
        Ok(Sealed { key: key.id, bytes: key.cipher.seal(&place(at), plain)?.into() })
    }

    pub fn unseal(&self, state: &State, variable: &SealedVariable) -> Result<Variable, Error> {
        let meta = variable.meta.clone();
        let Some(sealed) = &variable.items else {
            return Ok(Variable { meta, items: Items::default() });
        };
        let damaged = || Error::failed(format_args!("cannot decrypt variable {:?}", meta.path));
        let key = self.open(state, state.root_key(sealed.key).ok_or_else(damaged)?)?;
        let plain = key.cipher.open(&place(&meta.key()), &sealed.bytes);
        let items =
            plain.and_then(|plain| serde_json::from_slice(&plain).ok()).ok_or_else(damaged)?;
        Ok(Variable { meta, items })
    }

    fn active(&self, state: &State) -> Result<Arc<OpenKey>, Error> {
        let missing = || Error::retry(ErrorKind::Unavailable, "there is no root key yet");
        self.open(state, state.active_key().ok_or_else(missing)?)
    }

    fn open(&self, state: &State, key: &RootKey) -> Result<Arc<OpenKey>, Error> {
        if let Some(open) = self.0.opened.lock().get(&key.id) {
            return Ok(open.clone());
        }
        let open = Arc::new(OpenKey::new(key, &self.0.file)?);
        let mut opened = self.0.opened.lock();
        opened.retain(|id, _| state.root_key(*id).is_some());
        opened.insert(key.id, open.clone());
        Ok(open)
    }
}

/// Bound into the ciphertext, so that it cannot be moved to a path that others may read.
fn place(at: &VariableKey) -> Vec<u8> {
    format!("{}\0{}", at.namespace, at.path).into_bytes()
}
