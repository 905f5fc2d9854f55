//! The writes that need a volume's node.
//!
//! The row is added before the node makes a volume, and removed after the node has deleted it. So
//! whichever step an election interrupts, the volume is listed and the call can be made again.

use std::collections::HashSet;
use std::time::Duration;

use drover_model::{HostVolume, HostVolumeId};
use drover_rpc::methods::host_volume::{Create, Delete, Register, Stored, on_node};
use drover_rpc::{ErrorKind, Method};
use drover_scheduler::node_for_host_volume;
use drover_storage::{Applied, Command, HostVolumeCommand, HostVolumeRefusal, Refusal, State};
use parking_lot::Mutex;

use crate::blocking::run_blocking;
use crate::relay::call_node;
use crate::resources::prelude::*;

const DEFAULT_PLUGIN: &str = "mkdir";
/// A client gives a plugin a minute.
const NODE_TIMEOUT: Duration = Duration::from_secs(90);

/// The volumes whose nodes this server is calling.
#[derive(Default)]
pub struct BusyVolumes(Mutex<HashSet<HostVolumeId>>);

/// Keeps other operations off a volume until it is dropped.
struct Operation<'a> {
    call: &'a Call<'a>,
    id: HostVolumeId,
}

impl<'a> Operation<'a> {
    fn begin(call: &'a Call<'a>, id: HostVolumeId) -> Result<Self, Error> {
        if !call.core.busy_volumes.0.lock().insert(id) {
            let problem = format!("another operation on volume {id} is under way");
            return Err(Error::new(ErrorKind::Conflict, problem));
        }
        Ok(Self { call, id })
    }

    async fn commit(&self, command: HostVolumeCommand) -> Result<Applied, Error> {
        self.call.commit(Command::HostVolume(command)).await
    }

    /// Commits a later step. Its error must not have the whole call repeated, which could make a
    /// second volume.
    async fn conclude(&self, command: HostVolumeCommand) -> Result<Applied, Error> {
        self.commit(command).await.map_err(|error| match error.kind {
            ErrorKind::Unavailable | ErrorKind::Interrupted => {
                self.unfinished("the leader has changed")
            }
            _ => error,
        })
    }

    /// Calls the node, and commits `undo` if the node has certainly done nothing.
    async fn ask<M: Method>(
        &self,
        volume: &HostVolume,
        args: M,
        undo: Option<HostVolumeCommand>,
    ) -> Result<M::Reply, Error> {
        match call_node(self.call.core, volume.node_id, &args, NODE_TIMEOUT).await {
            Ok(reply) => Ok(reply),
            Err(error) if error.kind == ErrorKind::Interrupted => {
                Err(self.unfinished(&error.message))
            }
            Err(error) => {
                if let Some(undo) = undo {
                    self.conclude(undo).await?;
                }
                Err(Error::invalid(format_args!("{} error: {error}", M::NAME)))
            }
        }
    }

    fn unfinished(&self, cause: &str) -> Error {
        let advice = "repeat the call with that ID, or delete the volume";
        let id = self.id;
        Error::new(ErrorKind::Interrupted, format_args!("{cause}; see volume {id}, and {advice}"))
    }

    /// Adds the row of a new volume, and returns the command that takes it back.
    async fn reserve(&self, volume: &HostVolume) -> Result<Option<HostVolumeCommand>, Error> {
        let state = self.call.state_before_commit();
        if state.host_volume(volume.id).is_some() {
            return state.check_host_volume(volume).map(|()| None).map_err(Error::invalid);
        }
        let unmade = HostVolume { host_path: String::new(), ..volume.clone() };
        self.commit(HostVolumeCommand::Add(unmade.into())).await?;
        Ok(Some(HostVolumeCommand::Remove(volume.id)))
    }

    async fn store(&self, volume: HostVolume) -> Result<Answer<Stored>, Error> {
        let applied = self.conclude(HostVolumeCommand::Update(volume.clone().into())).await?;
        let stored = self.call.state_after(&applied).host_volume(volume.id).cloned();
        Ok(Answer::at(applied.index, Stored { volume: stored.unwrap_or_else(|| volume.into()) }))
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        self.call.core.busy_volumes.0.lock().remove(&self.id);
    }
}

impl Endpoint for Create {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let volume = prepare(call, &self.volume, |state, volume| {
            let old = state.host_volume(volume.id);
            (volume.host_path, volume.capacity_bytes) =
                old.map(|old| (old.host_path.clone(), old.capacity_bytes)).unwrap_or_default();
            if old.is_none() && volume.plugin_id.is_empty() {
                DEFAULT_PLUGIN.clone_into(&mut volume.plugin_id);
            }
            if volume.node_id.is_unset() {
                let node = node_for_host_volume(state, volume).map_err(|why| {
                    Error::invalid(format_args!("could not place volume {:?}: {why}", volume.name))
                })?;
                volume.node_id = node.id;
            }
            Ok(())
        });
        let volume = volume.await?;

        let operation = Operation::begin(call, volume.id)?;
        let undo = operation.reserve(&volume).await?;
        let create = on_node::Create { volume: volume.clone() };
        let on_node::Created { host_path, capacity_bytes } =
            operation.ask(&volume, create, undo).await?;
        operation.store(HostVolume { host_path, capacity_bytes, ..volume }).await
    }
}

impl Endpoint for Register {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let volume = prepare(call, &self.volume, |_, volume| {
            require(!volume.node_id.is_unset(), "cannot register volume: node ID is required")?;
            require(!volume.host_path.is_empty(), "cannot register volume: host path is required")
        });
        let volume = volume.await?;

        let operation = Operation::begin(call, volume.id)?;
        let undo = operation.reserve(&volume).await?;
        operation.ask(&volume, on_node::Register { volume: volume.clone() }, undo).await?;
        operation.store(volume).await
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.volume_id.get(), "missing volume ID to delete")?;
        let operation = Operation::begin(call, id)?;
        let set_deleting = |deleting| HostVolumeCommand::SetDeleting { id, deleting };
        let applied = operation.commit(set_deleting(true)).await?;
        let volume = call.state_after(&applied).host_volume(id).cloned();
        let volume = volume.ok_or_else(|| Error::not_found(HostVolumeRefusal::NotFound(id)))?;

        let delete = on_node::Delete { volume: HostVolume::clone(&volume) };
        let undo = (!self.force).then(|| set_deleting(false));
        match operation.ask(&volume, delete, undo).await {
            Err(error) if !self.force => return Err(error),
            Err(error) => tracing::warn!(volume = %id, %error, "forgetting an undeleted volume"),
            Ok(Empty {}) => {}
        }
        let applied = operation.conclude(HostVolumeCommand::Remove(id)).await?;
        Ok(Answer::at(applied.index, Empty {}))
    }
}

/// Checks a specification and fills in what it leaves out, of which `complete` does the method's
/// own part. It runs on another thread, since constraints may take long to compile and to try.
async fn prepare(
    call: &Call<'_>,
    spec: &HostVolume,
    complete: fn(&State, &mut HostVolume) -> Result<(), Error>,
) -> Result<HostVolume, Error> {
    let (state, mut volume) = (call.state_before_commit(), spec.clone());
    if volume.namespace.is_empty() {
        volume.namespace = call.options.namespace.clone();
    }
    if volume.requested_capabilities.is_empty() {
        volume.requested_capabilities.push(Default::default());
    }
    let permit = call.core.job_checks.clone().acquire_owned().await;
    let prepared = run_blocking(permit, move || {
        let invalid = |why| Error::invalid(format_args!("volume validation failed: {why}"));
        volume.validate().map_err(invalid)?;
        identify(&state, &mut volume)?;
        complete(&state, &mut volume)?;
        let node = state.node(volume.node_id);
        let pool = &node.ok_or_else(|| Error::not_found(Refusal::NodeNotFound))?.node_pool;
        if !["", drover_model::ALL_NODE_POOLS, pool].contains(&&*volume.node_pool) {
            let (node, asked) = (volume.node_id, &volume.node_pool);
            return Err(Error::invalid(format_args!("node {node} is not in pool {asked:?}")));
        }
        Ok(HostVolume { node_pool: pool.clone(), ..volume })
    });
    let volume = prepared.await??;
    let pool = &volume.node_pool;
    if !call.caller().may_run_in_pool(pool) {
        return Err(Error::denied_because(format_args!(
            "the token's policies deny node pool {pool:?}"
        )));
    }
    if let Some(namespace) = call.state_before_commit().namespace(&volume.namespace) {
        namespace.admits_pool(pool).map_err(Error::invalid)?;
    }
    Ok(volume)
}

/// Gives a new volume its ID, and an updated one the node and the plugin that it has.
fn identify(state: &State, volume: &mut HostVolume) -> Result<(), Error> {
    let Some(id) = volume.id.get() else {
        volume.id = HostVolumeId::random();
        return Ok(());
    };
    match state.host_volume(id) {
        Some(old) if old.namespace == volume.namespace => {
            volume.node_id = volume.node_id.get().unwrap_or(old.node_id);
            if volume.plugin_id.is_empty() {
                volume.plugin_id = old.plugin_id.clone();
            }
            Ok(())
        }
        // Its node still has it, though a restore or a forced deletion has taken its row.
        None if state.node(volume.node_id).is_some_and(|node| volume.is_offered_by(node)) => Ok(()),
        _ => Err(Error::not_found(format_args!(
            "cannot update volume \"{id}\": volume does not exist"
        ))),
    }
}
