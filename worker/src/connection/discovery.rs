//! Looks for servers whenever none that the worker knows of answers.

use std::time::Duration;

use drover_config::{AgentConfig, JoinSource, Port};
use drover_discovery::{Consul, discover};

use super::Servers;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Keeps a fleet that has lost its servers from flooding Consul or a cloud's API.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Discovery {
    /// The entries of `retry_join` that are not plain addresses.
    sources: Vec<JoinSource>,
    consul: Option<Consul>,
}

impl Discovery {
    /// Also gives the addresses that need no looking up.
    pub fn new(config: &AgentConfig) -> anyhow::Result<(Self, Vec<String>)> {
        let (mut sources, mut addresses) = (Vec::new(), config.client.servers.clone());
        for entry in &config.client.server_join.retry_join {
            match entry.parse::<JoinSource>().map_err(anyhow::Error::msg)? {
                JoinSource::Address(address) => addresses.push(address),
                source => sources.push(source),
            }
        }
        let consul = if config.worker_looks_in_consul() { Consul::new(config)? } else { None };
        Ok((Self { sources, consul }, addresses))
    }

    /// Runs for ever.
    pub async fn run(&self, servers: &Servers) {
        let mut pause = FIRST_PAUSE;
        loop {
            if tokio::time::timeout(LONGEST_PAUSE, servers.all_failed()).await.is_err() {
                pause = FIRST_PAUSE;
                servers.all_failed().await;
            }
            servers.offer(self.look().await);
            tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn look(&self) -> Vec<String> {
        let mut found = discover(&self.sources).await;
        if let Some(consul) = &self.consul {
            match consul.servers(Port::Rpc, None).await {
                Ok(none) if none.is_empty() => found.failures.push("Consul lists none".to_owned()),
                Ok(addresses) => found.addresses.extend(addresses),
                Err(error) => found.failures.push(error.to_string()),
            }
        }
        if !found.failures.is_empty() {
            tracing::warn!("looking for servers: {}", found.failures.join("; "));
        }
        found.addresses
    }
}
