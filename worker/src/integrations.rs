//! The Consul and the Vault that the configuration names, and what the node says of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use drover_config::{AgentConfig, VaultToken};
use drover_discovery::Consul;
use drover_discovery::vault::{Api, Request};
use drover_model::{Node, WorkerFeature};
use drover_rpc::Error;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::context::NodeContext;
use crate::files;
use crate::runtime::blocking;
use crate::store::Store;

const MAX_VAULT_CALLS: usize = 16;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);
/// What a stock client gives as the version of its own providers of secrets.
const PROVIDER_VERSION: &str = "1.0.0";

/// Each attribute, with its place in the reply of Consul or Vault.
const CONSUL_ATTRIBUTES: [(&str, &str); 7] = [
    ("consul.version", "/Config/Version"),
    ("consul.revision", "/Config/Revision"),
    ("consul.server", "/Config/Server"),
    ("consul.datacenter", "/Config/Datacenter"),
    ("consul.partition", "/Config/Partition"),
    ("consul.dns.port", "/DebugConfig/DNSPort"),
    ("unique.consul.name", "/Config/NodeName"),
];
const VAULT_ATTRIBUTES: [(&str, &str); 3] = [
    ("vault.version", "/version"),
    ("vault.cluster_id", "/cluster_id"),
    ("vault.cluster_name", "/cluster_name"),
];

type Attributes = BTreeMap<String, String>;

pub struct Integrations {
    pub consul: Option<Consul>,
    pub vault: Option<Vault>,
}

/// Vault, as the holder of one token sees it.
#[derive(Clone)]
pub struct Vault {
    api: Api,
    turns: Arc<Semaphore>,
    namespace: Option<String>,
    pub login_path: String,
}

impl Vault {
    /// An empty `namespace` is the configured one.
    pub fn as_holder(&self, token: &str, namespace: &str) -> Result<Self, Error> {
        let namespace = Some(namespace).filter(|it| !it.is_empty()).or(self.namespace.as_deref());
        Ok(Self { api: self.api.as_holder(token, namespace)?, ..self.clone() })
    }

    pub async fn call(&self, request: Request) -> Result<Value, Error> {
        self.api.call(&self.turns, request, "").await
    }
}

impl Integrations {
    /// It calls neither.
    pub fn new(config: &AgentConfig) -> anyhow::Result<Self> {
        let settings = &config.vault;
        let vault = |address: &String| -> Result<Vault, Error> {
            // The agent's own token is a server's, and no task may have the use of it.
            let api = Api::new(address, &VaultToken::default(), settings)?;
            Ok(Vault {
                api: api.as_holder("", None)?,
                turns: Semaphore::new(MAX_VAULT_CALLS).into(),
                namespace: settings.namespace.clone(),
                login_path: format!("auth/{}/login", settings.jwt_auth_backend_path),
            })
        };
        let vault = settings.address.as_ref().filter(|_| settings.enabled).map(vault).transpose();
        Ok(Self { consul: Consul::new(config)?, vault: vault.context("the vault block")? })
    }

    /// It starts from what the last agent learnt. A node that registered without those attributes
    /// would lose the system jobs that need them.
    pub fn describe(&self, node: &mut Node, store: &Store) {
        let has =
            |it: &WorkerFeature| WorkerFeature::advertised_by(node).is_some_and(|has| has(*it));
        let mut features = Vec::from_iter(WorkerFeature::ALL.into_iter().filter(has));
        let mut providers = vec!["nomad"];
        features.extend(self.consul.as_ref().map(|_| WorkerFeature::Consul));
        features.extend(self.vault.as_ref().map(|_| WorkerFeature::Vault));
        providers.extend(self.vault.as_ref().map(|_| "vault"));
        let mut learnt: Attributes = files::load(&store.integrations_record()).unwrap_or_default();
        learnt.retain(|name, _| {
            if name.starts_with("vault.") { self.vault.is_some() } else { self.consul.is_some() }
        });
        learnt.extend(WorkerFeature::attributes(&features));
        for name in providers {
            learnt.insert(format!("plugins.secrets.{name}.version"), PROVIDER_VERSION.to_owned());
        }
        add(node, learnt);
    }
}

fn add(node: &mut Node, attributes: Attributes) {
    let known = node.attributes.iter().map(|(name, value)| (name.clone(), value.clone()));
    node.attributes = Attributes::from_iter(known.chain(attributes)).into();
}

/// Keeps the node's attributes up to date, for ever. They outlast an outage of Consul or Vault.
pub async fn fingerprint(ctx: &Arc<NodeContext>) {
    let Integrations { consul, vault } = &ctx.integrations;
    let (mut retry, mut saved) = (FIRST_RETRY, Attributes::new());
    loop {
        let (mut learnt, mut failures) = (saved.clone(), Vec::new());
        if let Some(consul) = consul {
            match consul.describe_agent().await {
                Ok(reply) => learnt.extend(pick(&reply, &CONSUL_ATTRIBUTES)),
                Err(error) => failures.push(error.to_string()),
            }
        }
        if let Some(vault) = vault {
            match vault.call(Request::get("sys/seal-status")).await {
                Ok(reply) => {
                    learnt.extend(pick(&reply, &VAULT_ATTRIBUTES));
                    learnt.insert("vault.accessible".to_owned(), "true".to_owned());
                }
                Err(error) => failures.push(error.to_string()),
            }
        }
        if learnt != saved {
            saved = learnt.clone();
            let ctx = ctx.clone();
            blocking(move || publish(&ctx, learnt)).await;
        }
        if failures.is_empty() {
            retry = FIRST_RETRY;
            sleep(REFRESH_INTERVAL).await;
        } else {
            if retry == FIRST_RETRY {
                tracing::warn!("{}; still trying", failures.join("; "));
            }
            sleep(retry).await;
            retry = LONGEST_RETRY.min(retry * 2);
        }
    }
}

fn publish(ctx: &NodeContext, learnt: Attributes) {
    let record = ctx.store.integrations_record();
    let mut all: Attributes = files::load(&record).unwrap_or_default();
    all.extend(learnt.clone());
    if let Err(error) = files::save(&record, &all) {
        tracing::warn!(%error, "cannot save the attributes of Consul and Vault");
    }
    let node = ctx.node();
    if learnt.iter().any(|(name, value)| node.attributes.get(name) != Some(value)) {
        ctx.node.send_modify(|node| add(Arc::make_mut(node), learnt));
    }
}

fn pick(reply: &Value, places: &[(&str, &str)]) -> Attributes {
    let found = places.iter().filter_map(|(name, place)| {
        let value = reply.pointer(place)?;
        Some(((*name).to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    });
    found.collect()
}
