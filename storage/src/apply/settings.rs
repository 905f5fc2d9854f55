//! What operators set for the whole region.

use std::sync::Arc;

use drover_model::{AutopilotConfig, Index, Namespace, NamespaceInfo, SchedulerConfig};

use super::Txn;
use crate::disk::HistoryChange;
use crate::{EntryVersion, Key, QuotaRefusal, Refusal, Row};

impl Txn<'_> {
    pub(super) fn put_namespaces(&mut self, namespaces: Vec<NamespaceInfo>) -> Result<(), Refusal> {
        for NamespaceInfo { name, quota, .. } in &namespaces {
            if !quota.is_empty() && self.state.quota(quota).is_none() {
                let (quota, namespace) = (quota.clone(), name.clone());
                return Err(QuotaRefusal::Missing { quota, namespace }.into());
            }
        }
        for mut namespace in namespaces {
            let old = self.state.namespace(&namespace.name);
            namespace.create_index = old.map_or(self.index, |old| old.create_index);
            namespace.modify_index = self.index;
            namespace.extra.clear();
            if self.version < EntryVersion::V2 {
                // Version 1 let these into its log, and dropped them here.
                namespace.required_extra_claims.clear();
                namespace.optional_extra_claims.clear();
                namespace.node_pool_config.allowed = None;
            }
            self.put(Row::Namespace(Arc::new(namespace)));
        }
        Ok(())
    }

    pub(super) fn delete_namespaces(&mut self, names: Vec<Namespace>) -> Result<(), Refusal> {
        for name in &names {
            if &**name == Namespace::DEFAULT {
                return Err(Refusal::NamespaceIsDefault);
            }
            self.state.namespace(name).ok_or(Refusal::NamespaceNotFound)?;
            self.state.check_namespace_is_unused(name)?;
        }
        for name in names {
            self.change_history(HistoryChange::ForgetNamespace(name.clone()));
            self.remove(Key::Namespace(name));
        }
        Ok(())
    }

    pub(super) fn set_autopilot_config(
        &mut self,
        mut config: AutopilotConfig,
        enforce_index: Option<Index>,
    ) -> Result<(), Refusal> {
        let old = self.state.autopilot_config();
        if enforce_index.is_some_and(|index| index != old.map_or(0, |old| old.modify_index)) {
            return Err(Refusal::ConfigChanged);
        }
        config.create_index = old.map_or(self.index, |old| old.create_index);
        config.modify_index = self.index;
        self.put(Row::AutopilotConfig(config));
        Ok(())
    }

    pub(super) fn set_scheduler_config(
        &mut self,
        mut config: SchedulerConfig,
        enforce_index: Option<Index>,
    ) -> Result<(), Refusal> {
        let old = self.state.scheduler_config();
        if enforce_index.is_some_and(|index| index != old.modify_index) {
            return Err(Refusal::ConfigChanged);
        }
        config.create_index = if old.create_index == 0 { self.index } else { old.create_index };
        config.modify_index = self.index;
        self.put(Row::SchedulerConfig(Arc::new(config)));
        Ok(())
    }
}
