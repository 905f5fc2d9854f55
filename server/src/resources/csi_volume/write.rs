//! The `CSIVolume` methods that change volumes and claims.

use drover_model::CsiVolume;
use drover_rpc::methods::csi_volume::*;

use super::read::view;
use super::volume_key;
use crate::csi::{Csi, Storage};
use crate::resources::alloc::MISSING_ID;
use crate::resources::prelude::*;

/// The most volumes, or snapshots, in one request.
const MAX_AT_ONCE: usize = 100;

pub fn require_count(count: usize, what: &str) -> Result<(), Error> {
    require((1..=MAX_AT_ONCE).contains(&count), &format!("give 1 to {MAX_AT_ONCE} {what}"))
}

impl Endpoint for Register {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        put(call, &self.volumes, Storage::Existing).await
    }
}

impl Endpoint for Create {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        put(call, &self.volumes, Storage::ToCreate).await
    }
}

/// All are checked first, and then each is stored in turn.
async fn put(
    call: &Call<'_>,
    sent: &[CsiVolume],
    storage: Storage,
) -> Result<Answer<Volumes>, Error> {
    require_count(sent.len(), "volumes")?;
    let admitted = sent.iter().map(|volume| volume.clone().admit(&call.options.namespace));
    let admitted = admitted.collect::<Result<Vec<_>, _>>().map_err(Error::invalid)?;
    let (csi, mut answer) = (Csi::of(call)?, Answer::at(0, Volumes::default()));
    for volume in admitted {
        let key = volume.key();
        answer.meta.index = csi.clone().put(volume, storage).await?;
        answer.value.volumes.push(view(&call.core.ungated_state(), &*csi.volume(&key)?));
    }
    Ok(answer)
}

impl Endpoint for Deregister {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_count(self.volume_ids.len(), "volume IDs")?;
        let (csi, mut index) = (Csi::of(call)?, 0);
        for id in &self.volume_ids {
            index = csi.deregister(volume_key(call, id)?, self.force).await?;
        }
        Ok(Answer::at(index, Empty {}))
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_count(self.volume_ids.len(), "volume IDs")?;
        let (csi, mut index) = (Csi::of(call)?, 0);
        for id in &self.volume_ids {
            index = csi.clone().delete(volume_key(call, id)?, &self.secrets).await?;
        }
        Ok(Answer::at(index, Empty {}))
    }
}

impl Endpoint for Claim {
    /// A stock client that gives up on this call fails the allocation.
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let alloc = required(self.alloc_id.get(), MISSING_ID)?;
        Csi::of(call)?.claim((volume_key(call, &self.volume_id)?, alloc)).await
    }
}

impl Endpoint for Unpublish {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Claimant { alloc_id, node_id } = required(self.claim.clone(), "missing volume claim")?;
        let node = required(node_id.get(), "detach requires node ID")?;
        let (csi, key) = (Csi::of(call)?, (volume_key(call, &self.volume_id)?, alloc_id));
        if call.caller().node().is_none() {
            csi.detach(key.0, node).await?;
            return Ok(Answer::at(call.core.index(), Empty {}));
        }
        // A client calls even if it never got the claim.
        let holder = call.state_before_commit().csi_claim(&key).map(|claim| claim.node_id);
        let Some(holder) = holder else { return Ok(Answer::at(call.core.index(), Empty {})) };
        permit(holder == node)?;
        Ok(Answer::at(csi.mark_unmounted(&key).await?.index, Empty {}))
    }
}
