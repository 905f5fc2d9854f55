//! Joining the servers that Consul lists.

use std::sync::Arc;
use std::time::Duration;

use drover_config::Port;
use tokio::time::sleep;

use super::join::join;
use crate::Core;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Looks whenever the server has no leader, so also after all its peers have changed address.
pub async fn look_while_leaderless(core: Arc<Core>) {
    let mut pause = FIRST_PAUSE;
    while core.config.server_looks_in_consul() {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        if core.consensus.leader().is_none() {
            look(&core).await;
        }
    }
}

pub async fn look(core: &Core) {
    let is_allowed = core.config.server_looks_in_consul();
    let Some(consul) = core.consul.as_ref().filter(|_| is_allowed) else { return };
    match consul.servers(Port::Serf, Some(core.profile.gossip_address)).await {
        Ok(found) if found.is_empty() => tracing::info!("Consul lists no other server yet"),
        Ok(found) => {
            let joined = join(core, &found).await;
            // During a migration the catalog also lists Nomad's servers, which cannot be joined.
            if joined.count == 0 && !joined.failures.is_empty() {
                let failures = joined.failures.join("; ");
                tracing::warn!("no server that Consul lists has joined yet: {failures}");
            }
        }
        Err(error) => tracing::warn!(%error, "cannot look for servers in Consul"),
    }
}
