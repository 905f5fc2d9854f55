//! What becomes of the connections to a server that has failed.

use std::sync::Arc;

use drover_gossip::Status;

use crate::Core;

/// After a partition heals, TCP's own back-off would leave the old connections silent for long
/// enough to have healthy nodes marked down.
pub async fn drop_dead_connections(core: Arc<Core>) {
    let mut history = core.network.members.history();
    while history.changed().await.is_ok() {
        let members = core.network.directory.members();
        let failed = members.iter().filter(|member| member.status == Status::Failed);
        failed.for_each(|member| core.network.disconnect(member.profile.id));
    }
}
