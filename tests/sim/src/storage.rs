//! The storage system, and the CSI plugin that every node runs for it. The plugin is slow, and
//! sometimes fails before or after its work.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::{AllocId, CsiControllerInfo, CsiInstance, CsiNodeInfo, Node};
use drover_rpc::methods::client::GetChecks;
use drover_rpc::methods::csi_client::*;
use drover_rpc::{Body, Call, Empty, Error, Method, Service};
use parking_lot::Mutex;

use crate::caller::dawdle;
use crate::node::probes;
use crate::world::now;

pub const PLUGIN: &str = "disks";
const LONGEST_CALL: Duration = Duration::from_millis(600);
/// One call in this many fails at each of its two chances.
const FAILS_ONCE_IN: u32 = 20;

/// Volumes and nodes go by the storage system's names.
pub struct Storage {
    attached: BTreeMap<String, BTreeSet<String>>,
    /// When each volume was last detached from each node.
    pub detached_at: BTreeMap<(String, String), Duration>,
    /// The allocations whose tasks have each volume mounted, and have not ended.
    pub mounts: BTreeSet<(String, AllocId)>,
}

/// A process makes one run.
pub static STORAGE: Mutex<Storage> = Mutex::new(Storage {
    attached: BTreeMap::new(),
    detached_at: BTreeMap::new(),
    mounts: BTreeSet::new(),
});

pub fn add_plugin(node: &mut Node) {
    let instance =
        CsiInstance { healthy: true, requires_controller_plugin: true, ..CsiInstance::default() };
    let controller_info =
        Some(CsiControllerInfo { supports_attach_detach: true, ..CsiControllerInfo::default() });
    let node_info = Some(CsiNodeInfo { id: node.name.clone(), ..CsiNodeInfo::default() });
    let controller = CsiInstance { controller_info, ..instance.clone() };
    node.csi_controller_plugins.insert(PLUGIN.to_owned(), controller);
    node.csi_node_plugins.insert(PLUGIN.to_owned(), CsiInstance { node_info, ..instance });
}

pub struct Plugin;

impl Service for Plugin {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        // Registering a host volume takes nothing.
        if call.method.starts_with("HostVolume.") {
            return Ok(Body::encode(&Empty {}));
        }
        dawdle(LONGEST_CALL).await;
        sometimes_fail()?;
        if call.method == GetChecks::NAME {
            let checks = probes::answer(call.request.decode::<GetChecks>()?.alloc_id);
            dawdle(LONGEST_CALL).await;
            return Ok(Body::encode(&checks));
        }
        STORAGE.lock().carry_out(&call)?;
        dawdle(LONGEST_CALL).await;
        sometimes_fail().map(|()| Body::encode(&Empty {}))
    }
}

fn sometimes_fail() -> Result<(), Error> {
    if rand::random_ratio(1, FAILS_ONCE_IN) { Err(Error::failed(RETRYABLE)) } else { Ok(()) }
}

impl Storage {
    fn carry_out(&mut self, Call { method, request, .. }: &Call) -> Result<(), Error> {
        match method.as_str() {
            AttachVolume::NAME => {
                let AttachVolume { volume, node, usage, .. } = request.decode()?;
                tracing::info!(volume, node, "attach");
                let nodes = self.attached.entry(volume).or_default();
                if !usage.access_mode.spans_nodes() && nodes.iter().any(|other| *other != node) {
                    return Err(Error::failed("FailedPrecondition: it is attached elsewhere"));
                }
                nodes.insert(node);
            }
            DetachVolume::NAME => {
                let DetachVolume { volume, node, .. } = request.decode()?;
                tracing::info!(volume, node, "detach");
                self.attached.entry(volume.clone()).or_default().remove(&node);
                self.detached_at.insert((volume, node), now());
            }
            ValidateVolume::NAME | UnmountVolume::NAME => {}
            other => return Err(Error::unknown_method(other)),
        }
        Ok(())
    }
}
