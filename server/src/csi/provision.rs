//! Creates, registers, expands and removes volumes.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{CsiClaim, CsiSecrets, CsiUse, CsiVolume, CsiVolumeKey, Index};
use drover_rpc::Error;
use drover_rpc::methods::csi_client::*;
use drover_storage::{Command, CsiCommand, CsiRefusal, Topic};
use tokio::time::timeout;

use super::calls::mounted;
use super::{Csi, refused};
use crate::pipeline::require;

/// How long a removal waits for claims that are being released, as they are just after `job stop`.
const RELEASE_WAIT: Duration = Duration::from_secs(10);

/// Where the storage of a volume with a new ID comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Existing,
    ToCreate,
}

impl Csi {
    /// Stores a volume that has been admitted. With a known ID, it is an update.
    pub async fn put(self: Arc<Self>, new: CsiVolume, storage: Storage) -> Result<Index, Error> {
        let csi = self.clone();
        self.to_the_end(async move {
            let known = csi.state().csi_volume(&new.key()).cloned();
            let volume = match known {
                Some(known) => csi.update(&known, &new).await?,
                None if storage == Storage::ToCreate => csi.create(new).await?,
                None => csi.adopt(new).await?,
            };
            let command = Command::Csi(CsiCommand::PutVolume(Arc::new(volume)));
            Ok(csi.leader.commit(command).await?.index)
        })
        .await
    }

    async fn adopt(&self, mut volume: CsiVolume) -> Result<CsiVolume, Error> {
        self.validate(&volume).await?;
        if let Some(requested) =
            volume.requested_topologies.as_ref().filter(|_| volume.topologies.is_empty())
        {
            volume.topologies = requested.required.clone();
        }
        Ok(volume)
    }

    async fn validate(&self, volume: &CsiVolume) -> Result<(), Error> {
        if self.controller_info(&volume.plugin_id)?.is_some() {
            let validate = ValidateVolume {
                volume: volume.remote_id().to_owned(),
                volume_capabilities: volume.requested_capabilities.clone(),
                mount_options: volume.mount_options.clone(),
                secrets: volume.secrets.clone(),
                parameters: volume.parameters.clone(),
                context: volume.context.clone(),
            };
            self.call_controller(&volume.plugin_id, validate).await?;
        }
        Ok(())
    }

    async fn create(&self, new: CsiVolume) -> Result<CsiVolume, Error> {
        require(!new.name.is_empty(), "missing volume name")?;
        if self.state().namespace(&new.namespace).is_none() {
            return Err(refused(CsiRefusal::NoNamespace(new.id, new.namespace)));
        }
        self.require_controller(&new.plugin_id, "creating volumes", |it| {
            it.supports_create_delete
        })?;
        let create = CreateVolume {
            name: new.name.clone(),
            volume_capabilities: new.requested_capabilities.clone(),
            mount_options: new.mount_options.clone(),
            secrets: new.secrets.clone(),
            parameters: new.parameters.clone(),
            capacity_min: new.requested_capacity_min,
            capacity_max: new.requested_capacity_max,
            snapshot_id: new.snapshot_id.clone(),
            clone_id: new.clone_id.clone(),
            requested_topologies: new.requested_topologies.clone(),
        };
        let created = self.call_controller(&new.plugin_id, create).await?;
        let volume = CsiVolume {
            external_id: created.volume,
            capacity: created.capacity_bytes,
            context: created.volume_context,
            topologies: created.topologies,
            ..new
        };
        // For a name that it knows, a plugin answers with the storage that it made before.
        let is_new = self.state().csi_aliases(&volume).all(|other| other.key() == volume.key());
        require(
            is_new,
            "another volume of this plugin has that name, and would share its storage",
        )?;
        Ok(volume)
    }

    async fn update(&self, known: &CsiVolume, new: &CsiVolume) -> Result<CsiVolume, Error> {
        let mut volume = known.updated(new).map_err(Error::invalid)?;
        self.validate(&volume).await?;
        if known.must_expand_to(&volume) {
            volume.capacity = self.expand(&volume).await?;
        }
        Ok(volume)
    }

    /// Gives the new capacity. That is stored only once the nodes have grown too, so after a failure
    /// the same request does all of it again.
    async fn expand(&self, volume: &CsiVolume) -> Result<i64, Error> {
        let plugin = &volume.plugin_id;
        self.require_controller(plugin, "expanding volumes", |it| it.supports_expand)?;
        let range = CapacityRange {
            required_bytes: volume.requested_capacity_min,
            limit_bytes: volume.requested_capacity_max,
        };
        let in_use = volume.access_mode.known().zip(volume.attachment_mode.known());
        let expand = ExpandVolume {
            volume: volume.remote_id().to_owned(),
            capacity_range: range.clone(),
            secrets: volume.secrets.clone(),
            volume_capability: in_use.map(|(access_mode, attachment_mode)| {
                let usage = CsiUse { access_mode, attachment_mode, read_only: false };
                NumberedCapability::new(usage, volume.mount_options.clone())
            }),
        };
        let turn = self.turn(plugin).await;
        let expanded = self.call_controller(plugin, expand).await?;
        drop(turn);

        let state = self.state();
        let must_grow = |claim: &&Arc<CsiClaim>| {
            expanded.node_expansion_required && !state.is_due_for_release(claim)
        };
        let claims = Vec::from_iter(state.csi_claims(&volume.key()).filter(must_grow).cloned());
        for claim in claims {
            let CsiClaim { alloc_id, node_id, usage, .. } = *claim;
            let CsiUse { access_mode, attachment_mode, read_only } = usage;
            let mode = u8::from(!read_only);
            let claim = NomadClaim { alloc_id, node_id, mode, access_mode, attachment_mode };
            let expand =
                ExpandMountedVolume { volume: mounted(volume), capacity: range.clone(), claim };
            self.call_node(node_id, &expand).await?;
        }
        Ok(expanded.capacity_bytes)
    }

    /// Forgets a volume, and leaves its storage.
    pub async fn deregister(&self, volume: CsiVolumeKey, force: bool) -> Result<Index, Error> {
        if !force {
            self.await_release(&volume).await;
        }
        let command = Command::Csi(CsiCommand::RemoveVolume { volume, force });
        Ok(self.leader.commit(command).await?.index)
    }

    /// Destroys a volume's storage too. No claim can be taken meanwhile, since that needs the turn.
    pub async fn delete(
        self: Arc<Self>,
        key: CsiVolumeKey,
        secrets: &CsiSecrets,
    ) -> Result<Index, Error> {
        self.await_release(&key).await;
        let plugin = self.volume(&key)?.plugin_id.clone();
        let turn = self.turn(&plugin).await;
        let (csi, state, volume) = (self.clone(), self.state(), self.volume(&key)?);
        if let Some(claim) = state.csi_claims(&key).next() {
            return Err(refused(CsiRefusal::in_use(claim)));
        }
        require(
            state.csi_aliases(&volume).all(|other| other.key() == key),
            "volume in use: another volume's ID has the same storage. Deregister one of them first",
        )?;
        self.require_controller(&plugin, "deleting volumes", |it| it.supports_create_delete)?;
        let secrets = volume.secrets.overridden_by(secrets);
        let delete = DeleteVolume { volume: volume.remote_id().to_owned(), secrets };
        self.to_the_end(async move {
            let _turn = turn;
            csi.call_controller(&plugin, delete).await?;
            csi.deregister(key, false).await
        })
        .await
    }

    /// Returns at once if the volume has no claim, or one that is still in use.
    async fn await_release(&self, volume: &CsiVolumeKey) {
        let is_being_released = || {
            let state = self.state();
            let is_claimed = state.csi_claims(volume).next().is_some();
            is_claimed && state.csi_claims(volume).all(|claim| state.is_due_for_release(claim))
        };
        let released = async {
            let mut seen = self.core.index();
            while is_being_released() {
                self.core.consensus.store().changes(&Topic::CsiClaims, seen).await;
                seen = self.core.index();
            }
        };
        // The caller is then refused, and told who holds the volume.
        let _ = timeout(RELEASE_WAIT, released).await;
    }
}
