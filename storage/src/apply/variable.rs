//! Variables and their locks.

use std::sync::Arc;

use drover_model::{KeyState, QuotaResource, Sealed, SealedVariable, VariableMeta};

use super::Txn;
use crate::{Key, Refusal, Row, VariableChange, VariableWrite};

impl Txn<'_> {
    pub(super) fn write_variable(&mut self, write: VariableWrite) -> Result<(), Refusal> {
        let VariableWrite { key, check_index, holder, change } = write;
        let stored = self.state.variable(&key).map(|stored| SealedVariable::clone(stored));
        let held_by = stored.as_ref().and_then(|stored| stored.meta.lock).map(|lock| lock.id);
        // One who writes as the holder must not succeed after losing the lock.
        if held_by != holder {
            return Err(Refusal::VariableLocked);
        }
        let index = stored.as_ref().map_or(0, |stored| stored.meta.modify_index);
        if check_index.is_some_and(|expected| expected != index) {
            return Err(Refusal::VariableChanged);
        }

        let mut variable = stored.unwrap_or_else(|| {
            let (create_index, create_time) = (self.index, self.now);
            let meta = VariableMeta { create_index, create_time, ..key.clone().into() };
            SealedVariable { meta, items: None }
        });
        match change {
            VariableChange::Delete | VariableChange::Unlock if index == 0 => return Ok(()),
            VariableChange::Delete => {
                self.remove(Key::Variable(key));
                return Ok(());
            }
            VariableChange::Put { items, lock } => {
                self.state.namespace(&key.namespace).ok_or(Refusal::NamespaceNotFound)?;
                self.check_sealed(items.as_ref())?;
                let old_size = variable.size();
                variable.items = items.or(variable.items);
                let growth = variable.size() - old_size;
                self.state.check_storage_quota(&key.namespace, QuotaResource::Variables, growth)?;
                variable.meta.lock = lock.or(variable.meta.lock);
            }
            VariableChange::Unlock => variable.meta.lock = None,
        }
        (variable.meta.modify_index, variable.meta.modify_time) = (self.index, self.now);
        self.put(Row::Variable(Arc::new(variable)));
        Ok(())
    }

    /// A rotation may have entered the log since the items were encrypted.
    pub(super) fn check_sealed(&self, items: Option<&Sealed>) -> Result<(), Refusal> {
        let is_active = |id| self.state.root_key(id).is_some_and(|k| k.state == KeyState::Active);
        if items.is_none_or(|items| is_active(items.key)) {
            Ok(())
        } else {
            Err(Refusal::KeyRotated)
        }
    }
}
