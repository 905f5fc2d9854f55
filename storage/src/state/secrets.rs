//! The tables of root keys, variables and Vault tokens.

use std::sync::Arc;

use drover_model::{
    AllocId, KeyId, KeyState, Lock, LockId, Namespace, NodeStatus, RootKey, SealedVariable,
    VariableKey, VariableMeta, VaultAccessor,
};
use imbl::OrdMap;

use super::{EventTopic, EventType, RowChange, State, Topic, Topics};
use crate::event::{EventName, Events};
use crate::{EventPayload, EventSubject};

pub(super) const VARIABLE_EVENTS: Events<Arc<SealedVariable>> = Events {
    written: |_, cause| variable_event(cause),
    removed: |_, cause| variable_event(cause),
    subject: |it| {
        // A lock's ID is the power to release it.
        let lock = it.meta.lock.map(|lock| Lock { id: LockId::default(), ..lock });
        let payload = EventPayload::Variable(VariableMeta { lock, ..it.meta.clone() });
        Some(EventSubject::new(&it.meta.path, payload).within(&it.meta.namespace))
    },
};

/// A move to another root key is no change.
fn variable_event(cause: Option<EventType>) -> Option<EventName> {
    Some((EventTopic::Variable, cause.filter(|cause| *cause == EventType::VariableUpdated)?))
}

#[derive(Clone, Default)]
pub(super) struct VariableIndexes {
    locks: OrdMap<VariableKey, Lock>,
}

impl State {
    pub fn root_key(&self, id: KeyId) -> Option<&Arc<RootKey>> {
        self.root_keys.get(&id)
    }

    pub fn root_keys(&self) -> impl Iterator<Item = &Arc<RootKey>> {
        self.root_keys.values()
    }

    /// There is one from the moment that the cluster's first leader takes office.
    pub fn active_key(&self) -> Option<&Arc<RootKey>> {
        self.root_keys().find(|key| key.state == KeyState::Active)
    }

    /// Whether an allocation that has not ended may hold an identity that this key signed.
    pub fn has_live_identities(&self, key: &RootKey) -> bool {
        self.allocs(..)
            .any(|alloc| alloc.holds_resources() && alloc.create_index < key.retire_index)
    }

    pub fn variable(&self, key: &VariableKey) -> Option<&Arc<SealedVariable>> {
        self.variables.get(key)
    }

    pub fn has_variables_in(&self, namespace: &Namespace) -> bool {
        let first = VariableKey { namespace: namespace.clone(), path: String::new() };
        self.variables(first..).next().is_some_and(|variable| variable.meta.namespace == *namespace)
    }

    pub fn variables_sealed_by(&self, key: KeyId) -> impl Iterator<Item = &Arc<SealedVariable>> {
        let variables = self.variables.values();
        variables.filter(move |variable| variable.items.as_ref().is_some_and(|by| by.key == key))
    }

    pub fn locks(&self) -> impl Iterator<Item = (&VariableKey, &Lock)> {
        self.variables.indexes.locks.iter()
    }

    pub fn vault_accessors(&self) -> impl Iterator<Item = &Arc<VaultAccessor>> {
        self.vault_accessors.values()
    }

    /// Whether the allocation's tasks may have Vault tokens.
    pub fn may_use_vault(&self, id: AllocId) -> bool {
        let alloc = self.alloc(id).filter(|alloc| !alloc.client_status.is_terminal());
        let node = alloc.and_then(|alloc| self.node(alloc.node_id));
        node.is_some_and(|node| node.status != NodeStatus::Down)
    }

    pub(super) fn variable_changed(
        &mut self,
        change: RowChange<Arc<SealedVariable>>,
        topics: &mut Topics,
    ) {
        let locks = &mut self.variables.indexes.locks;
        change.update_map(locks, |it| it.meta.lock.map(|lock| (it.meta.key(), lock)));
        self.count_variable_in_quota(&change, topics);
        topics.insert(Topic::Variable(change.row.meta.key()));
    }
}
