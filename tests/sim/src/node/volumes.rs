//! Claims each CSI volume before its task starts, and gives it up when that has ended.

use drover_model::{AllocId, CsiVolumeId};
use drover_rpc::ErrorKind;
use drover_rpc::methods::csi_client::RETRYABLE;
use drover_rpc::methods::csi_volume::{Claim, Claimant, Unpublish};
use futures::future::join_all;

use super::{Node, PACE};
use crate::caller::dawdle;
use crate::checks::{Check, require};

impl Node {
    pub(super) async fn tend_volumes(&self) {
        loop {
            dawdle(PACE).await;
            let (mut wanted, mut unmounted) = (Vec::new(), Vec::new());
            for (id, task) in self.tasks.borrow_mut().iter_mut() {
                wanted.extend(task.volume_to_claim().map(|volume| (*id, volume)));
                unmounted.extend(task.unmounted.drain(..).map(|volume| (*id, volume)));
            }
            let claims = join_all(wanted.into_iter().map(|(id, volume)| self.claim(id, volume)));
            let releases = unmounted.into_iter().map(|(id, volume)| self.unpublish(id, volume));
            tokio::join!(claims, join_all(releases));
        }
    }

    async fn claim(&self, alloc_id: AllocId, volume_id: CsiVolumeId) {
        let claim = Claim { volume_id, alloc_id };
        match self.caller.call_as_client(&self.options(), &claim).await {
            Ok(answer) => self.change_task(alloc_id, |task| {
                if task.mount(&claim.volume_id) {
                    self.witness.mounted(&answer.value.volume);
                }
            }),
            // A client would fail the allocation.
            Err(error) => require!(
                error.kind != ErrorKind::Failed || error.message.contains(RETRYABLE),
                Check::VolumesAreReleased,
                "a claim failed for good: {error}"
            ),
        }
    }

    /// A client does not persist, and may have died before the call.
    async fn unpublish(&self, alloc_id: AllocId, volume_id: CsiVolumeId) {
        let unpublish =
            Unpublish { volume_id, claim: Some(Claimant { alloc_id, node_id: self.id() }) };
        if rand::random() {
            drop(self.caller.call_as_client(&self.options(), &unpublish).await);
        }
    }
}
