//! Takes a volume back: the node unmounts it, the controller detaches it, and the claim goes.
//!
//! Each step is committed, and can be repeated.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_actors::{LeaderTask, Term, Wake};
use drover_model::{
    CsiClaim, CsiClaimKey, CsiClaimState, CsiRole, CsiVolume, CsiVolumeKey, Index, NodeId,
};
use drover_rpc::Error;
use drover_rpc::methods::csi_client::{DetachVolume, UnmountVolume};
use drover_storage::{Applied, Command, CsiCommand, CsiRefusal, Topic};
use tokio::time::sleep;

use super::calls::mounted;
use super::{Csi, refused};

/// The pause after a failure doubles from the first of these up to the second.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(10)];

/// Starts a release for each claim that falls due. They run apart, so a node that does not answer
/// holds up no other.
#[derive(Clone)]
pub struct Releaser {
    csi: Arc<Csi>,
    /// With the index that made each, since an allocation can claim a volume anew.
    started: BTreeSet<(CsiClaimKey, Index)>,
}

impl Releaser {
    pub fn new(csi: Arc<Csi>) -> Self {
        Self { csi, started: BTreeSet::new() }
    }
}

impl LeaderTask for Releaser {
    const NAME: &str = "csi_releaser";
    const PACE: Duration = Duration::from_millis(100);

    async fn run(&mut self, _: &Term) -> Result<Wake, Error> {
        let state = self.csi.state();
        let due = BTreeSet::from_iter(state.due_csi_claims().map(|it| (it.key(), it.create_index)));
        for (key, _) in due.difference(&self.started) {
            let (csi, key) = (self.csi.clone(), key.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = csi.leader.deposed() => {}
                    () = csi.release_until_done(&key) => {}
                }
            });
        }
        self.started = due;
        Ok(Wake::on(Topic::CsiClaims))
    }
}

impl Csi {
    async fn release_until_done(&self, key: &CsiClaimKey) {
        let ([mut pause, longest], mut logged) = (RETRY_PAUSES, None);
        while let Err(error) = self.release(key).await {
            if logged.as_ref() != Some(&error) {
                let (volume, alloc) = (&key.0.id, key.1);
                tracing::warn!(%volume, %alloc, %error, "cannot release a CSI volume; trying again");
                logged = Some(error);
            }
            sleep(pause).await;
            pause = longest.min(pause * 2);
        }
    }

    fn due(&self, key: &CsiClaimKey) -> Option<(Arc<CsiVolume>, Arc<CsiClaim>)> {
        let state = self.state();
        let claim = state.csi_claim(key).filter(|claim| state.is_due_for_release(claim))?;
        Some((state.csi_volume(&key.0)?.clone(), claim.clone()))
    }

    async fn release(&self, key: &CsiClaimKey) -> Result<(), Error> {
        let Some((volume, claim)) = self.due(key) else { return Ok(()) };
        if claim.state == CsiClaimState::Taken {
            // A lost node cannot unmount. The controller then takes the volume away from it.
            if self.is_up(claim.node_id) {
                let CsiClaim { alloc_id, node_id, usage, .. } = *claim;
                let unmount = UnmountVolume { volume: mounted(&volume), alloc_id, node_id, usage };
                self.call_node(node_id, &unmount).await?;
            }
            self.mark_unmounted(key).await?;
        }
        let _turn = self.turn(&volume.plugin_id).await;
        let Some((volume, claim)) = self.due(key) else { return Ok(()) };
        if let Some(node) = &claim.attached_to {
            self.detach_if_unused(&volume, node, Some(key)).await?;
        }
        self.leader.commit_for_node(Command::Csi(CsiCommand::Release(key.clone()))).await.map(drop)
    }

    pub async fn mark_unmounted(&self, key: &CsiClaimKey) -> Result<Applied, Error> {
        self.leader.commit_for_node(Command::Csi(CsiCommand::MarkUnmounted(key.clone()))).await
    }

    /// Detaches the volume from the node of this name, unless a claim other than the one that is
    /// `leaving` needs it there. The caller has the plugin's turn.
    pub(super) async fn detach_if_unused(
        &self,
        volume: &CsiVolume,
        node: &str,
        leaving: Option<&CsiClaimKey>,
    ) -> Result<(), Error> {
        let is_needed =
            self.state().csi_claims_attached_to(volume, node).any(|it| Some(&it.key()) != leaving);
        if is_needed {
            return Ok(());
        }
        if self.controller_info(&volume.plugin_id)?.is_some_and(|it| it.supports_attach_detach) {
            let detach = DetachVolume {
                volume: volume.remote_id().to_owned(),
                node: node.to_owned(),
                secrets: volume.secrets.clone(),
            };
            self.call_controller(&volume.plugin_id, detach).await?;
        }
        Ok(())
    }

    /// For an operator, who thereby vouches that a node without a working plugin has unmounted.
    pub async fn detach(self: Arc<Self>, key: CsiVolumeKey, node: NodeId) -> Result<(), Error> {
        let (csi, state, volume) = (self.clone(), self.state(), self.volume(&key)?);
        let claims =
            Vec::from_iter(state.node_csi_claims(node).filter(|it| it.volume == key).cloned());
        if let Some(live) = claims.iter().find(|claim| !state.is_due_for_release(claim)) {
            return Err(refused(CsiRefusal::in_use(live)));
        }
        let (known, plugin) = (state.node(node), &volume.plugin_id);
        let can_unmount =
            known.is_some_and(|it| state.working_csi_instance(it, plugin, CsiRole::Node).is_some());
        let name = known.and_then(|it| it.csi_node_info(plugin)).map(|info| info.id.clone());
        self.to_the_end(async move {
            if claims.is_empty() {
                let unknown = format!("node {node} has no claim, and lacks the volume's plugin");
                let name = name.ok_or_else(|| Error::not_found(unknown))?;
                let _turn = csi.turn(&volume.plugin_id).await;
                return csi.detach_if_unused(&volume, &name, None).await;
            }
            for claim in claims {
                if !can_unmount {
                    csi.mark_unmounted(&claim.key()).await?;
                }
                csi.release(&claim.key()).await?;
            }
            Ok(())
        })
        .await
    }
}
