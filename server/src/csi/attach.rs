//! Gives an allocation its volume.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{CsiClaim, CsiClaimKey, CsiVolume};
use drover_rpc::methods::csi_client::{AttachOptions, AttachVolume};
use drover_rpc::methods::csi_volume::Claimed;
use drover_rpc::{Answer, Error};
use drover_storage::{Command, CsiCommand};

use super::calls::{is_retryable, retryable};
use super::{Csi, refused};

/// The gRPC status with which a plugin says that the volume is attached elsewhere.
const ATTACHED_ELSEWHERE: &str = "FailedPrecondition";
/// The statuses of an attempt that was cut short, or that met an earlier one.
const UNFINISHED: [&str; 3] = ["Aborted", "DeadlineExceeded", "Unavailable"];

impl Csi {
    /// It can be repeated, and then attaches again.
    pub async fn claim(self: Arc<Self>, key: CsiClaimKey) -> Result<Answer<Claimed>, Error> {
        if self.state().check_csi_claim(&key).is_err() {
            // A deposed leader may not know the allocation, and its refusal would fail it.
            self.core.consensus.confirm_leadership().await?;
        }
        let claim = self.state().check_csi_claim(&key).map_err(refused)?;
        let turn = self.turn(&self.volume(&key.0)?.plugin_id).await;
        let csi = self.clone();
        self.to_the_end(async move {
            let _turn = turn;
            let attached_to = csi.name_to_attach_to(&*csi.volume(&key.0)?, &claim)?;
            let command = CsiCommand::Claim { key: key.clone(), attached_to };
            let index = csi.leader.commit_for_node(Command::Csi(command)).await?.index;
            let claim = csi.state().check_csi_claim(&key).map_err(refused)?;
            let volume = CsiVolume::clone(&*csi.volume(&key.0)?);
            let publish_context = csi.attach(&volume, &claim).await?;
            Ok(Answer::at(index, Claimed { volume, publish_context }))
        })
        .await
    }

    /// The storage system's name for the claim's node, if a controller has to attach the volume.
    fn name_to_attach_to(
        &self,
        volume: &CsiVolume,
        claim: &CsiClaim,
    ) -> Result<Option<String>, Error> {
        let (state, plugin, node) = (self.state(), &volume.plugin_id, claim.node_id);
        if !self.controller_info(plugin)?.is_some_and(|info| info.supports_attach_detach) {
            return Ok(None);
        }
        let info = state.node(node).and_then(|node| node.csi_node_info(plugin));
        let name = info.map(|info| info.id.clone()).filter(|name| !name.is_empty());
        name.map(Some)
            .ok_or_else(|| retryable(format_args!("node {node} lacks CSI plugin {plugin}")))
    }

    async fn attach(
        &self,
        volume: &CsiVolume,
        claim: &CsiClaim,
    ) -> Result<BTreeMap<String, String>, Error> {
        let Some(node) = claim.attached_to.clone() else { return Ok(BTreeMap::new()) };
        let options = volume.mount_options.clone();
        let attach = AttachVolume {
            volume: volume.remote_id().to_owned(),
            node,
            usage: claim.usage,
            mount_options: options
                .map(|it| AttachOptions { filesystem: it.fs_type, mount_flags: it.mount_flags }),
            secrets: volume.secrets.clone(),
            volume_context: volume.context.clone(),
        };
        let error = match self.call_controller(&volume.plugin_id, attach).await {
            Ok(attached) => return Ok(attached.publish_context),
            Err(error) if is_retryable(&error) => return Err(error),
            Err(error) => error,
        };
        if error.message.contains(ATTACHED_ELSEWHERE) {
            self.detach_strays(volume).await;
        } else if !UNFINISHED.iter().any(|status| error.message.contains(status)) {
            return Err(error);
        }
        Err(retryable(error))
    }

    /// An earlier leader's call to attach may have arrived after the release. Nothing else would
    /// undo that.
    async fn detach_strays(&self, volume: &CsiVolume) {
        for node in &volume.detached_from {
            if let Err(error) = self.detach_if_unused(volume, node, None).await {
                tracing::warn!(volume = %volume.id, node, %error, "cannot detach a CSI volume");
            }
        }
    }
}
