//! Puts into words what keeps an allocation from a CSI volume, and who holds it.

use drover_model::{Allocation, ClientStatus, CsiClaim, CsiClaimState};
use drover_storage::State;

use super::MAX_REASONS;
use crate::filter::CsiMismatch;

/// It follows the name of a node.
pub fn obstacle(state: &State, mismatch: &CsiMismatch) -> String {
    match mismatch {
        CsiMismatch::NoVolume(id) => {
            format!("cannot mount CSI volume {id}, which is not registered")
        }
        CsiMismatch::NoPlugin(id) => format!("lacks CSI plugin {id}"),
        CsiMismatch::UnhealthyPlugin(id) => format!("has an unhealthy CSI plugin {id}"),
        CsiMismatch::NoController(volume) => {
            format!("cannot mount CSI volume {}, whose plugin has no healthy controller", volume.id)
        }
        CsiMismatch::TooManyVolumes(id) => {
            format!("has all the volumes that CSI plugin {id} allows")
        }
        CsiMismatch::Topology(volume) => {
            format!("is outside the topology of CSI volume {}", volume.id)
        }
        CsiMismatch::ReadOnly(volume) => {
            format!("cannot write to CSI volume {}, which is read-only", volume.id)
        }
        CsiMismatch::Held { by, .. } => format!("cannot mount {}", held(state, by)),
    }
}

/// What the allocations that are placed, and have not started, are waiting for.
pub fn notes(state: &State, allocs: &[&Allocation]) -> Vec<String> {
    let mut notes = Vec::new();
    for alloc in
        allocs.iter().filter(|it| it.client_status == ClientStatus::Pending && !it.is_terminal())
    {
        for (key, usage) in state.csi_requests_of(alloc) {
            let key = (key, alloc.id);
            let Some(volume) = state.csi_volume(&key.0) else { continue };
            let holder = state.excluding_csi_claims(volume, usage, alloc.node_id).next();
            if let Some(by) = holder.filter(|_| state.csi_claim(&key).is_none()) {
                notes.push(format!("{} waits for {}", alloc.name, held(state, by)));
            }
        }
    }
    notes.sort();
    notes.truncate(MAX_REASONS);
    notes
}

fn held(state: &State, claim: &CsiClaim) -> String {
    let CsiClaim { volume, job_id, alloc_id, node_id, .. } = claim;
    let node = state.node(*node_id).map_or_else(|| node_id.to_string(), |node| node.name.clone());
    let progress = match claim.state {
        CsiClaimState::Unmounted => ", until its controller has detached it",
        CsiClaimState::Taken if state.is_due_for_release(claim) => {
            ", until that node has unmounted it"
        }
        CsiClaimState::Taken => "",
    };
    format!(
        "CSI volume {}, which job {job_id} holds with allocation {alloc_id:.8} on {node}{progress}",
        volume.id
    )
}
