//! Where an agent is, and where its peers are.
//!
//! | Part | Does |
//! |---|---|
//! | `templates` | Fills in the configuration's address templates from the machine's interfaces |
//! | `exec`, `aws` | Turn an entry of `retry_join` into addresses |
//! | `consul` | Advertises a server, lists the servers, writes the entries of gateways, and serves the worker |
//! | `vault` | Calls Vault, for a server or for a task |
//!
//! This crate is internal to Drover and has no stable interface.

mod aws;
mod consul;
mod exec;
pub mod http;
mod templates;
pub mod vault;

use drover_config::JoinSource;
use futures::future::join_all;

pub use self::consul::{Advertisement, CheckState, Consul, ConsulError, Endpoint};
pub use self::templates::{TemplateError, expand_templates, interfaces};

/// The most addresses that are taken from one source.
const MAX_ADDRESSES: usize = 256;

#[derive(Debug, Default)]
pub struct Found {
    /// IP addresses and host names, with or without a port.
    pub addresses: Vec<String>,
    /// One line for each source that gave none. They hold no secrets.
    pub failures: Vec<String>,
}

/// Asks all the sources at once.
pub async fn discover(sources: &[JoinSource]) -> Found {
    let mut found = Found::default();
    for (source, outcome) in sources.iter().zip(join_all(sources.iter().map(ask)).await) {
        match outcome {
            Ok(addresses) if addresses.is_empty() => {
                found.failures.push(format!("{source} found no addresses"));
            }
            Ok(addresses) => found.addresses.extend(addresses.into_iter().take(MAX_ADDRESSES)),
            Err(why) => found.failures.push(format!("{source} failed: {why}")),
        }
    }
    found
}

async fn ask(source: &JoinSource) -> Result<Vec<String>, String> {
    match source {
        JoinSource::Address(address) => Ok(vec![address.clone()]),
        JoinSource::Exec { program, arguments } => {
            exec::addresses(program, arguments).await.map_err(|error| error.to_string())
        }
        JoinSource::Aws(query) => {
            let query = query.clone();
            let asked = tokio::task::spawn_blocking(move || aws::addresses(&query)).await;
            asked.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
        }
    }
}

/// An environment variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
