//! CSI volumes.

use std::sync::Arc;

use drover_model::{CsiPluginId, CsiVolume, CsiVolumeKey, Namespace};
use imbl::OrdSet;

use crate::event::Events;
use crate::state::{RowChange, Topics};
use crate::{EventPayload, EventSubject, EventTopic, State, Topic};

pub(in crate::state) const EVENTS: Events<Arc<CsiVolume>> = Events {
    written: |_, cause| Some((EventTopic::CsiVolume, cause?)),
    removed: |_, cause| Some((EventTopic::CsiVolume, cause?)),
    subject: |it| {
        let subject = EventSubject::new(&it.id, EventPayload::CsiVolume(it.clone()));
        Some(subject.within(&it.namespace).also(&it.name).also(&it.plugin_id))
    },
};

#[derive(Clone, Default)]
pub(in crate::state) struct Indexes {
    /// By plugin, and then by the name that the plugin knows.
    by_storage: OrdSet<(CsiPluginId, String, CsiVolumeKey)>,
}

impl State {
    pub fn csi_volume(&self, key: &CsiVolumeKey) -> Option<&Arc<CsiVolume>> {
        self.csi_volumes.get(key)
    }

    pub(crate) fn has_csi_volumes_in(&self, namespace: &Namespace) -> bool {
        let first = self.csi_volumes(CsiVolumeKey::new(namespace, "")..).next();
        first.is_some_and(|volume| volume.namespace == *namespace)
    }

    pub(super) fn csi_volumes_of<'a>(
        &'a self,
        plugin: &'a CsiPluginId,
    ) -> impl Iterator<Item = &'a CsiVolumeKey> {
        let first = (plugin.clone(), String::new(), CsiVolumeKey::default());
        let onward = self.csi_volumes.indexes.by_storage.range(first..);
        onward.take_while(move |(id, ..)| id == plugin).map(|(.., key)| key)
    }

    /// Every registration of this volume's storage, its own included.
    pub fn csi_aliases<'a>(
        &'a self,
        volume: &'a CsiVolume,
    ) -> impl Iterator<Item = &'a Arc<CsiVolume>> {
        let (plugin, remote) = (&volume.plugin_id, volume.remote_id());
        let first = (plugin.clone(), remote.to_owned(), CsiVolumeKey::default());
        (self.csi_volumes.indexes.by_storage.range(first..))
            .take_while(move |(id, name, _)| id == plugin && name == remote)
            .filter_map(|(.., key)| self.csi_volume(key))
    }

    pub(in crate::state) fn csi_volume_changed(
        &mut self,
        change: RowChange<Arc<CsiVolume>>,
        topics: &mut Topics,
    ) {
        change.update_set(&mut self.csi_volumes.indexes.by_storage, |volume| {
            Some((volume.plugin_id.clone(), volume.remote_id().to_owned(), volume.key()))
        });
        match change.new {
            Some(_) => self.touch(Topic::Capacity, topics),
            // It may have been all that kept its plugin's row.
            None => self.touch(Topic::CsiPlugins, topics),
        }
    }
}
