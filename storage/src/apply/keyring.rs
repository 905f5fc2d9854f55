//! Root keys. One is active, and none goes while a variable needs it.

use std::sync::Arc;

use drover_model::{KeyId, KeySecret, KeyState, RootKey, SealedVariable};

use super::Txn;
use crate::command::commands;
use crate::{Key, Refusal, Row};

commands! { for txn; pub enum KeyChange {
    /// The key is active at once, unless its time to be published is still to come. With `rekey`,
    /// all variables are to move to it.
    Add { key: Box<RootKey>, rekey: bool } since V1, cause None => txn.add_key(*key, rekey);
    /// Makes a prepublished key the active one.
    Activate(id: KeyId) since V1, cause None => {
        let key = txn.root_key(id)?;
        if key.state == KeyState::Prepublished {
            txn.activate(key, false);
        }
    };
    /// The same variables under the active key. One that has changed since is left alone.
    Reseal(variables: Vec<SealedVariable>) since V1, cause None
        => variables.into_iter().for_each(|variable| txn.reseal(variable));
    FinishRekeying(id: KeyId) since V1, cause None => {
        let key = txn.root_key(id)?;
        if key.state == KeyState::Rekeying && txn.state.variables_sealed_by(id).next().is_none() {
            txn.put_key(key, KeyState::Inactive);
        }
    };
    /// With `force`, even if running tasks lose their identities.
    Remove { key: KeyId, force: bool } since V1, cause None => txn.remove_key(key, force)?;
    /// The same private parts, encrypted with another key of the key file.
    Rewrap(secrets: Vec<(KeyId, KeySecret)>) since V2, cause None => {
        for (id, secret) in secrets {
            // It may have been removed meanwhile.
            if let Ok(key) = txn.root_key(id) {
                let state = key.state;
                txn.put_key(RootKey { secret, ..key }, state);
            }
        }
    };
}}

impl Txn<'_> {
    fn add_key(&mut self, key: RootKey, rekey: bool) {
        let key = RootKey { create_index: self.index, create_time: self.now, ..key };
        if key.publish_time > self.now {
            self.put_key(key, KeyState::Prepublished);
        } else {
            self.activate(key, rekey);
        }
    }

    fn root_key(&self, id: KeyId) -> Result<RootKey, Refusal> {
        self.state.root_key(id).map(|key| RootKey::clone(key)).ok_or(Refusal::KeyNotFound)
    }

    fn put_key(&mut self, key: RootKey, state: KeyState) {
        self.put(Row::RootKey(Arc::new(RootKey { state, modify_index: self.index, ..key })));
    }

    fn activate(&mut self, key: RootKey, rekey: bool) {
        let retired = if rekey { KeyState::Rekeying } else { KeyState::Inactive };
        for mut old in self.state.root_keys().map(|key| RootKey::clone(key)).collect::<Vec<_>>() {
            if old.state == KeyState::Active {
                (old.retire_index, old.retire_time) = (self.index, self.now);
                self.put_key(old, retired);
            } else if old.state == KeyState::Inactive && rekey {
                self.put_key(old, retired);
            }
        }
        self.put_key(key, KeyState::Active);
    }

    /// Keeps the variable's index, so that no template is rendered and no check-and-set fails.
    fn reseal(&mut self, variable: SealedVariable) {
        let stored = self.state.variable(&variable.meta.key());
        if stored.is_some_and(|stored| stored.meta == variable.meta)
            && self.check_sealed(variable.items.as_ref()).is_ok()
        {
            self.put(Row::Variable(Arc::new(variable)));
        }
    }

    fn remove_key(&mut self, id: KeyId, force: bool) -> Result<(), Refusal> {
        let key = self.root_key(id)?;
        if key.state == KeyState::Active {
            return Err(Refusal::KeyIsActive);
        }
        if self.state.variables_sealed_by(id).next().is_some() {
            return Err(Refusal::KeySealsVariables);
        }
        if !force && self.state.has_live_identities(&key) {
            return Err(Refusal::KeySignedLiveWork);
        }
        self.remove(Key::RootKey(id));
        Ok(())
    }
}
