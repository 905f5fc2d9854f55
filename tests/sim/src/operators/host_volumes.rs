//! Registers the host volume that each node reports.

use drover_model::{HostAccessMode, HostVolume, HostVolumeCapability};
use drover_rpc::methods::host_volume::Register;

use super::{Operator, RETRY_PAUSE};
use crate::workload::HOST_VOLUME;

/// It goes on while there are faults, since one may cut a call short, and a restore take it back.
pub async fn run(operator: Operator) {
    while operator.pause(RETRY_PAUSE).await {
        let state = operator.witness.newest();
        for node in state.nodes(..) {
            let offered = &node.host_volumes[HOST_VOLUME];
            if state.host_volume(offered.id).is_some_and(|it| !it.host_path.is_empty()) {
                continue;
            }
            let modes = [HostAccessMode::Writer, HostAccessMode::SingleWriter];
            let capability =
                |access_mode| HostVolumeCapability { access_mode, ..Default::default() };
            let volume = HostVolume {
                id: offered.id,
                name: offered.name.clone(),
                node_id: node.id,
                host_path: offered.path.clone(),
                requested_capabilities: modes.map(capability).into(),
                ..HostVolume::default()
            };
            if operator.pause(RETRY_PAUSE / 4).await {
                operator.attempt(&Register { volume }).await;
            }
        }
    }
}
