//! Keeps a server's ports registered with the local Consul agent.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use drover_config::{AgentConfig, Port};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Consul, ConsulError, REGION};

/// How soon a Consul agent that has lost its data lists the server again.
const SYNC_INTERVAL: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const WITHDRAW_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Endpoint {
    pub port: Port,
    pub advertised: SocketAddr,
    /// Where this machine reaches it.
    pub local: SocketAddr,
}

pub struct Advertisement {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// By ID.
type Registrations = BTreeMap<String, Value>;

impl Advertisement {
    pub fn start(consul: Consul, config: &AgentConfig, endpoints: &[Endpoint]) -> Self {
        let wanted = endpoints.iter().map(|endpoint| registration(config, endpoint)).collect();
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(keep(consul, wanted, stopped)) }
    }

    /// Takes the server out of the catalog, if Consul answers soon.
    pub async fn withdraw(self) {
        drop(self.stop);
        if timeout(WITHDRAW_TIMEOUT, self.task).await.is_err() {
            tracing::warn!("stopping while still advertised in Consul");
        }
    }
}

async fn keep(consul: Consul, wanted: Registrations, mut stopped: oneshot::Receiver<()>) {
    // What an earlier run has left may have other tags or checks.
    let (mut is_current, mut retry) = (false, FIRST_RETRY);
    loop {
        let pause = match register(&consul, &wanted, is_current).await {
            Ok(()) => {
                (is_current, retry) = (true, FIRST_RETRY);
                SYNC_INTERVAL
            }
            Err(error) => {
                if retry == FIRST_RETRY {
                    tracing::warn!(%error, "cannot advertise this server in Consul; still trying");
                }
                retry = SYNC_INTERVAL.min(retry * 2);
                retry
            }
        };
        if timeout(pause, &mut stopped).await.is_ok() {
            break;
        }
    }
    for id in wanted.keys() {
        if let Err(error) = consul.deregister(id).await {
            return tracing::warn!(%error, "cannot take this server out of Consul");
        }
    }
}

async fn register(
    consul: &Consul,
    wanted: &Registrations,
    only_missing: bool,
) -> Result<(), ConsulError> {
    let present = if only_missing { consul.local_services().await? } else { BTreeMap::new() };
    for (id, registration) in wanted {
        if !present.contains_key(id) {
            consul.register(registration).await?;
        }
    }
    Ok(())
}

fn registration(config: &AgentConfig, endpoint: &Endpoint) -> (String, Value) {
    let (tag, ip, port) =
        (endpoint.port.name(), endpoint.advertised.ip(), endpoint.advertised.port());
    let id = format!("_nomad-server-{tag}-{ip}-{port}");
    let tags = [tag].into_iter().chain(config.consul.tags.iter().map(String::as_str));
    let registration = json!({
        "ID": id,
        "Name": config.consul.server_service_name,
        "Tags": Vec::from_iter(tags),
        "Address": ip,
        "Port": port,
        "Meta": {"external-source": "nomad", REGION: config.region},
        "Checks": Vec::from_iter(check(config, endpoint)),
    });
    (id, registration)
}

fn check(AgentConfig { consul, tls, .. }: &AgentConfig, endpoint: &Endpoint) -> Option<Value> {
    let address = if consul.checks_use_advertise { endpoint.advertised } else { endpoint.local };
    let mut check = match endpoint.port {
        // Consul has no certificate to show.
        Port::Http if tls.http && tls.verify_https_client => return None,
        Port::Http => {
            let scheme = if tls.http { "https" } else { "http" };
            let url = format!("{scheme}://{address}/v1/agent/health?type=server");
            json!({"Name": consul.server_http_check_name, "HTTP": url, "TLSSkipVerify": tls.http})
        }
        Port::Rpc => json!({"Name": consul.server_rpc_check_name, "TCP": address}),
        Port::Serf => json!({"Name": consul.server_serf_check_name, "TCP": address}),
    };
    (check["Interval"], check["Timeout"]) = ("10s".into(), "6s".into());
    Some(check)
}
