//! Root keys, and the variables that they encrypt.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use drover_identity::{Cipher, RootKeys};
use drover_model::{
    Index, Items, KeyId, KeyState, RootKey, SealedVariable, Timestamp, VariableMeta,
};
use drover_rpc::Body;
use drover_storage::Row;
use serde::{Deserialize, Deserializer, de};
use serde_bytes::ByteBuf;

use crate::wrapping::{Unwrapped, Wrapping};
use crate::{Import, Subject};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct KeyRecord {
    #[serde(rename = "KeyID", deserialize_with = "strip_redacted_suffix")]
    id: KeyId,
    state: String,
    create_time: Timestamp,
    publish_time: Timestamp,
    create_index: Index,
    modify_index: Index,
    /// From 1.9 on.
    wrapped_keys: Option<Vec<Wrapping>>,
}

/// `snapshot save -redact` adds a word to the ID of each key that it takes out.
fn strip_redacted_suffix<'de, D: Deserializer<'de>>(from: D) -> Result<KeyId, D::Error> {
    String::deserialize(from)?.trim_end_matches(" [REDACTED]").parse().map_err(de::Error::custom)
}

pub struct EncryptedVariable {
    meta: VariableMeta,
    items: Ciphertext,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Ciphertext {
    #[serde(rename = "KeyID")]
    key: KeyId,
    data: ByteBuf,
}

impl EncryptedVariable {
    pub fn new(body: &Body) -> Result<Self> {
        Ok(Self { meta: body.decode()?, items: body.decode()? })
    }

    /// The inner `None` is that of a variable which was made only to be locked.
    fn decrypt(&self, cipher: &Cipher) -> Option<Option<Items>> {
        let Ciphertext { key, data } = &self.items;
        serde_json::from_slice(&cipher.open(key.to_string().as_bytes(), data)?).ok()
    }
}

impl Import<'_> {
    pub(crate) fn add_secrets(
        &mut self,
        records: Vec<KeyRecord>,
        variables: Vec<EncryptedVariable>,
    ) -> Result<()> {
        let keys = RootKeys::new(&self.settings.config.keyring)?;
        let mut ciphers = BTreeMap::new();
        for mut record in records {
            let id = record.id;
            match self.open(&mut record)? {
                Ok(Unwrapped { key, rsa }) => {
                    let adopted = keys.adopt(id, &key, rsa.as_deref());
                    self.add_key(&record, adopted.with_context(|| format!("root key {id}"))?);
                    ciphers.extend(Cipher::new(&key).map(|cipher| (id, cipher)));
                }
                Err(why) => self.report.lose(
                    Subject::Keys,
                    format_args!("Root key {id}, and the identities that it signed: {why}"),
                ),
            }
        }
        if self.state.active_key().is_none() {
            let index = self.state.index();
            self.state.load(Row::RootKey(Arc::new(RootKey {
                state: KeyState::Active,
                create_time: self.now,
                create_index: index,
                modify_index: index,
                ..keys.generate_here()?
            })));
        }

        for variable in variables {
            let (at, key) = (variable.meta.key(), variable.items.key);
            let name = format!("Variable {:?} in namespace {:?}", at.path, &*at.namespace);
            let items = ciphers
                .get(&key)
                .ok_or("is missing")
                .and_then(|cipher| variable.decrypt(cipher).ok_or("does not decrypt it"));
            match items {
                Ok(items) => {
                    let items =
                        items.map(|items| keys.seal(&self.state, &at, &items)).transpose()?;
                    let sealed = SealedVariable { meta: variable.meta, items };
                    self.state.load(Row::Variable(Arc::new(sealed)));
                }
                Err(why) => {
                    self.report.lose(Subject::Variables, format_args!("{name}: key {key} {why}"));
                }
            }
        }
        Ok(())
    }

    /// The inner error says what the operator has to provide.
    fn open(&self, record: &mut KeyRecord) -> Result<Result<Unwrapped, String>> {
        let mut wrappings = record.wrapped_keys.take().unwrap_or_default();
        if let Some(keystore) = self.settings.keystore {
            wrappings.extend(Wrapping::in_keystore(keystore, record.id)?);
        }
        Ok(wrappings.iter().find_map(Wrapping::open).ok_or_else(|| {
            match (wrappings.iter().find_map(Wrapping::outside_service), self.settings.keystore) {
                (Some(service), _) => format!(
                    "only {service:?} can decrypt it. Give Nomad an active keyring \"aead\", and \
                     rotate with -full"
                ),
                (None, _) if !wrappings.is_empty() => "it is damaged".to_owned(),
                (None, Some(keystore)) => format!("{} has no file for it", keystore.display()),
                (None, None) => "it is not in the snapshot. Before Nomad 1.9, pass -keystore with \
                    a server's DATA_DIR/server/keystore; from 1.9, save without -redact"
                    .to_owned(),
            }
        }))
    }

    fn add_key(&mut self, record: &KeyRecord, mut key: RootKey) {
        key.state = match record.state.parse() {
            // The active key has to sign for other audiences too.
            _ if key.rsa_public.is_empty() => KeyState::Inactive,
            Ok(state @ (KeyState::Active | KeyState::Prepublished)) => state,
            // No rekeying is left to do, since every variable is encrypted anew.
            _ => KeyState::Inactive,
        };
        if key.state == KeyState::Inactive {
            // Retiring it now keeps it for as long as any imported allocation lives.
            (key.retire_index, key.retire_time) = (self.state.index(), self.now);
        }
        let KeyRecord { create_time, publish_time, create_index, modify_index, .. } = *record;
        let key = RootKey { create_time, publish_time, create_index, modify_index, ..key };
        self.state.load(Row::RootKey(Arc::new(key)));
    }
}
