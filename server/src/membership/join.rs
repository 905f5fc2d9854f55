//! Joining the addresses that an operator names.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_config::{JoinSource, Ports, ServerJoin};
use drover_discovery::discover;
use drover_gossip::Error;
use futures::future::join_all;

use crate::Core;
use crate::listeners::resolve;

#[derive(Default)]
pub struct Joined {
    /// How many other servers answered.
    pub count: usize,
    /// Whether one of the addresses is this server's own.
    pub found_itself: bool,
    pub failures: Vec<String>,
}

/// Tries every address of every host at once.
pub async fn join(core: &Core, hosts: &[String]) -> Joined {
    let mut joined = Joined::default();
    let mut addresses = Vec::new();
    for found in join_all(hosts.iter().map(|host| resolve(host, Ports::default().serf))).await {
        match found {
            Ok(found) => addresses.extend(found),
            Err(error) => joined.failures.push(format!("{error:#}")),
        }
    }
    let results =
        join_all(addresses.iter().map(|address| core.network.members.join(*address))).await;
    for (address, result) in addresses.iter().zip(results) {
        match result {
            Ok(_) => joined.count += 1,
            Err(Error::OwnAddress) => joined.found_itself = true,
            Err(error) => joined.failures.push(format!("cannot join {address}: {error}")),
        }
    }
    joined
}

pub async fn start_join(core: &Core) -> Result<()> {
    let Joined { count, found_itself, failures } =
        join(core, &core.config.server.server_join.start_join).await;
    let hopeless = count == 0 && !found_itself && !failures.is_empty();
    ensure!(!hopeless, "start_join failed: {}", failures.join("; "));
    Ok(())
}

/// Goes on until another server answers, or `retry_max` is spent.
pub async fn retry_join(core: Arc<Core>) -> Result<()> {
    let ServerJoin { retry_join, retry_interval, retry_max, .. } = &core.config.server.server_join;
    let sources = retry_join.iter().map(|entry| entry.parse::<JoinSource>());
    let sources: Vec<_> = sources.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
    // Without a limit on tries, the first few come sooner, as the others may just be starting.
    let mut pause = if *retry_max == 0 { Duration::from_secs(1) } else { *retry_interval };
    for attempt in 1.. {
        let found = discover(&sources).await;
        let Joined { count, mut failures, .. } = join(&core, &found.addresses).await;
        failures.extend(found.failures);
        if attempt == 1 {
            super::consul::look(&core).await;
            core.network.members.first_join_pass_ended();
        }
        if count > 0 || retry_join.is_empty() {
            break;
        }
        // A name that stands for this server alone may stand for more later.
        if !failures.is_empty() {
            let failures = failures.join("; ");
            ensure!(*retry_max == 0 || attempt <= *retry_max, "retry_join gave up: {failures}");
            tracing::warn!(attempt, "no server joined yet: {failures}");
        }
        pause = pause.min(*retry_interval);
        tokio::time::sleep(pause).await;
        pause = pause.saturating_mul(2);
    }
    Ok(())
}
