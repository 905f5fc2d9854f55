//! What becomes of the connections to a server that has failed.

use std::sync::Arc;

use drover_gossip::Status;

use crate::pipeline::Core;

/// After a partition heals, TCP's own back-off would leave the old connections silent for long
/// enough to have healthy nodes marked down.
pub async fn drop_dead_connections(core: Arc<Core>) {
    let mut history = core.members.history();
    while history.changed().await.is_ok() {
        let members = core.directory.members();
        let failed = members.iter().filter(|member| member.status == Status::Failed);
        failed.for_each(|member| core.peers.disconnect(member.profile.id));
    }
}
