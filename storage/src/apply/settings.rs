//! What operators set for the whole region.

use std::sync::Arc;

use drover_model::{Index, Namespace, NamespaceInfo, SchedulerConfig};

use super::Txn;
use crate::{CsiRefusal, EntryVersion, HostVolumeRefusal, Key, Refusal, Row};

impl Txn<'_> {
    pub(super) fn put_namespaces(&mut self, namespaces: Vec<NamespaceInfo>) {
        for mut namespace in namespaces {
            let old = self.state.namespace(&namespace.name);
            namespace.create_index = old.map_or(self.index, |old| old.create_index);
            namespace.modify_index = self.index;
            namespace.extra.clear();
            if self.version < EntryVersion::V2 {
                // Version 1 let these into its log, and dropped them here.
                namespace.required_extra_claims.clear();
                namespace.optional_extra_claims.clear();
            }
            self.put(Row::Namespace(Arc::new(namespace)));
        }
    }

    pub(super) fn delete_namespaces(&mut self, names: Vec<Namespace>) -> Result<(), Refusal> {
        for name in &names {
            if &**name == Namespace::DEFAULT {
                return Err(Refusal::NamespaceIsDefault);
            }
            self.state.namespace(name).ok_or(Refusal::NamespaceNotFound)?;
            if self.state.has_csi_volumes_in(name) {
                return Err(CsiRefusal::NamespaceHasVolumes(name.clone()).into());
            }
            if let Some(job) = self.state.job_alive_in(name) {
                return Err(Refusal::NamespaceInUse(job.key.clone()));
            }
            if self.state.namespace_host_volumes(name).next().is_some() {
                return Err(HostVolumeRefusal::InNamespace(name.clone()).into());
            }
            if self.state.has_variables_in(name) {
                return Err(Refusal::NamespaceHasVariables(name.clone()));
            }
        }
        names.into_iter().for_each(|name| self.remove(Key::Namespace(name)));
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
