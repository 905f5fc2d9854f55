//! Calls to a plugin, through the stock client that runs it.

use std::fmt::Display;
use std::time::Duration;

use drover_model::{CsiControllerInfo, CsiPluginId, CsiRole, CsiVolume, NodeId};
use drover_rpc::methods::csi_client::{MountedVolume, RETRYABLE, ToController};
use drover_rpc::{Error, ErrorKind, Method, NoPath};
use drover_storage::Topic;

use super::Csi;
use crate::relay;

/// A little more than a client gives its plugin.
const TIME_LIMIT: Duration = Duration::from_secs(150);

/// An error after which a client that claims a volume tries again.
pub(super) fn retryable(cause: impl Display) -> Error {
    Error::failed(format_args!("{RETRYABLE}: {cause}"))
}

pub(super) fn is_retryable(error: &Error) -> bool {
    error.message.contains(RETRYABLE)
}

pub(super) fn mounted(volume: &CsiVolume) -> MountedVolume {
    MountedVolume {
        plugin_id: volume.plugin_id.clone(),
        volume_id: volume.id.clone(),
        volume_namespace: volume.namespace.clone(),
        external_id: volume.remote_id().to_owned(),
    }
}

fn no_controller(plugin: &CsiPluginId) -> Error {
    retryable(format_args!("CSI plugin {plugin} has no healthy controller"))
}

impl Csi {
    /// What the plugin's controllers can do, or `None` if it runs without any.
    pub(super) fn controller_info(
        &self,
        plugin: &CsiPluginId,
    ) -> Result<Option<CsiControllerInfo>, Error> {
        let state = self.state();
        let unknown =
            || Error::invalid(format_args!("no CSI plugin named: {plugin} could be found"));
        if !state.csi_plugin(plugin).ok_or_else(unknown)?.controller_required {
            return Ok(None);
        }
        let first = state.working_csi_instances(plugin, CsiRole::Controller).next();
        let (_, instance) = first.ok_or_else(|| no_controller(plugin))?;
        Ok(Some(instance.controller_info.unwrap_or_default()))
    }

    /// Fails unless the plugin has a controller that `can` do `what`.
    pub fn require_controller(
        &self,
        plugin: &CsiPluginId,
        what: &str,
        can: fn(CsiControllerInfo) -> bool,
    ) -> Result<(), Error> {
        match self.controller_info(plugin)? {
            Some(info) if can(info) => Ok(()),
            Some(_) => Err(Error::invalid(format_args!("plugin {plugin} does not support {what}"))),
            None => Err(Error::invalid(format_args!("plugin {plugin} has no controller"))),
        }
    }

    /// Tries the controllers in the order of their nodes' IDs, so that one gets nearly all calls.
    pub async fn call_controller<M: Method>(
        &self,
        plugin: &CsiPluginId,
        args: M,
    ) -> Result<M::Reply, Error> {
        let nodes: Vec<_> = self
            .state()
            .working_csi_instances(plugin, CsiRole::Controller)
            .map(|it| it.0)
            .collect();
        let mut call = ToController { args, plugin_id: plugin.clone(), node_id: NodeId::default() };
        let mut failure = no_controller(plugin);
        for node in nodes {
            call.node_id = node;
            match self.call_node(node, &call).await {
                Err(error) if is_retryable(&error) => failure = error,
                outcome => return outcome,
            }
        }
        Err(failure)
    }

    pub(super) async fn call_node<M: Method>(
        &self,
        node: NodeId,
        args: &M,
    ) -> Result<M::Reply, Error> {
        // A deposed leader could detach what the next one has attached.
        self.core.consensus.confirm_leadership().await?;
        let outcome = tokio::select! {
            biased;
            () = self.node_is_lost(node) => return Err(retryable(format_args!("node {node} is down"))),
            outcome = relay::call_node(&self.core, node, args, TIME_LIMIT) => outcome,
        };
        // The kind is guessed from the text, and a plugin's "Permission denied" is not our caller's.
        outcome.map_err(|error| {
            let is_unreached =
                matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Unavailable)
                    || NoPath::in_text(&error.message).is_some();
            if is_unreached { retryable(error) } else { Error::failed(error) }
        })
    }

    pub(super) fn is_up(&self, node: NodeId) -> bool {
        self.state().node(node).is_some_and(|node| !node.status.is_silent())
    }

    async fn node_is_lost(&self, node: NodeId) {
        loop {
            let seen = self.core.index();
            if !self.is_up(node) {
                return;
            }
            self.core.consensus.store().changes(&Topic::Node(node), seen).await;
        }
    }
}
