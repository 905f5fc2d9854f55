//! The tables of root keys, variables and Vault tokens.

use std::collections::HashSet;
use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{
    AllocId, KeyId, KeyState, Lock, Namespace, NodeStatus, RootKey, SealedVariable, VariableKey,
    VaultAccessor,
};
use imbl::OrdMap;

use super::State;
use crate::{Row, Topic};

#[derive(Clone, Default)]
pub(super) struct Secrets {
    keys: OrdMap<KeyId, Arc<RootKey>>,
    variables: OrdMap<VariableKey, Arc<SealedVariable>>,
    accessors: OrdMap<String, Arc<VaultAccessor>>,
    locks: OrdMap<VariableKey, Lock>,
}

impl Secrets {
    pub fn rows(&self) -> impl Iterator<Item = Row> + '_ {
        (self.keys.values().cloned().map(Row::RootKey))
            .chain(self.variables.values().cloned().map(Row::Variable))
            .chain(self.accessors.values().cloned().map(Row::VaultAccessor))
    }
}

impl State {
    pub fn root_key(&self, id: KeyId) -> Option<&Arc<RootKey>> {
        self.secrets.keys.get(&id)
    }

    pub fn root_keys(&self) -> impl Iterator<Item = &Arc<RootKey>> {
        self.secrets.keys.values()
    }

    /// There is one from the moment that the cluster's first leader takes office.
    pub fn active_key(&self) -> Option<&Arc<RootKey>> {
        self.root_keys().find(|key| key.state == KeyState::Active)
    }

    /// Whether an allocation that has not ended may hold an identity that this key signed.
    pub fn signed_for_live_work(&self, key: &RootKey) -> bool {
        self.allocs(..)
            .any(|alloc| alloc.holds_resources() && alloc.create_index < key.retire_index)
    }

    pub fn variable(&self, key: &VariableKey) -> Option<&Arc<SealedVariable>> {
        self.secrets.variables.get(key)
    }

    /// By namespace and then path.
    pub fn variables(
        &self,
        keys: impl RangeBounds<VariableKey>,
    ) -> impl DoubleEndedIterator<Item = &Arc<SealedVariable>> {
        self.secrets.variables.range(keys).map(|(_, variable)| variable)
    }

    pub fn has_variables_in(&self, namespace: &Namespace) -> bool {
        let first = VariableKey { namespace: namespace.clone(), path: String::new() };
        self.variables(first..).next().is_some_and(|variable| variable.meta.namespace == *namespace)
    }

    pub fn variables_sealed_by(&self, key: KeyId) -> impl Iterator<Item = &Arc<SealedVariable>> {
        let variables = self.secrets.variables.values();
        variables.filter(move |variable| variable.items.as_ref().is_some_and(|by| by.key == key))
    }

    pub fn locks(&self) -> impl Iterator<Item = (&VariableKey, &Lock)> {
        self.secrets.locks.iter()
    }

    pub fn vault_accessors(&self) -> impl Iterator<Item = &Arc<VaultAccessor>> {
        self.secrets.accessors.values()
    }

    /// Whether the allocation's tasks may have Vault tokens.
    pub fn may_use_vault(&self, id: AllocId) -> bool {
        let alloc = self.alloc(id).filter(|alloc| !alloc.client_status.is_terminal());
        let node = alloc.and_then(|alloc| self.node(alloc.node_id));
        node.is_some_and(|node| node.status != NodeStatus::Down)
    }

    pub(super) fn set_root_key(
        &mut self,
        id: KeyId,
        key: Option<Arc<RootKey>>,
        topics: &mut HashSet<Topic>,
    ) {
        replace(&mut self.secrets.keys, id, key);
        self.touch(Topic::Keyring, topics);
    }

    pub(super) fn set_variable(
        &mut self,
        key: &VariableKey,
        variable: Option<Arc<SealedVariable>>,
        topics: &mut HashSet<Topic>,
    ) {
        let lock = variable.as_ref().and_then(|variable| variable.meta.lock);
        replace(&mut self.secrets.locks, key.clone(), lock);
        replace(&mut self.secrets.variables, key.clone(), variable);
        self.touch(Topic::Variables, topics);
        topics.insert(Topic::Variable(key.clone()));
    }

    pub(super) fn set_vault_accessor(
        &mut self,
        name: &str,
        accessor: Option<Arc<VaultAccessor>>,
        topics: &mut HashSet<Topic>,
    ) {
        replace(&mut self.secrets.accessors, name.to_owned(), accessor);
        self.touch(Topic::VaultAccessors, topics);
    }
}

fn replace<K: Ord + Clone, V: Clone>(table: &mut OrdMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    };
}
