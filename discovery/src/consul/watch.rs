//! Follows what a template reads, by blocking queries.

use std::time::Duration;

use drover_template::{ConsulQuery, ConsulTable};
use serde_json::Value;
use tokio::sync::oneshot;
use ureq::http::{Method, Response};

use super::{Consul, ConsulError, body_of};
use crate::http::{self, escape, escape_path};

/// By default, Consul takes 200 connections from one address.
pub(super) const MAX_WATCHES: usize = 128;
const WAIT: &str = "60s";
/// Consul adds up to a sixteenth to the wait.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(65);
/// For a query that cannot block.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

impl Consul {
    /// Answers at once without an `index`, and otherwise once the answer may have changed. It gives
    /// null for a key that does not exist, and the index for the next call.
    pub async fn watch(
        &self,
        query: &ConsulQuery,
        index: Option<u64>,
    ) -> Result<(Value, u64), ConsulError> {
        let path = self.path(query).await?;
        let blocking = index.filter(|index| *index > 0);
        let reply = match blocking.zip(self.0.watches.clone().try_acquire_owned().ok()) {
            Some((index, turn)) => {
                self.hold(&format!("{path}&index={index}&wait={WAIT}"), turn).await?
            }
            None => {
                if index.is_some() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                self.exchange(self.head(Method::GET, &path), None).await?
            }
        };
        let header = reply.headers().get("X-Consul-Index");
        let next: Option<u64> = header.and_then(|index| index.to_str().ok()?.parse().ok());
        // Without an index, it is a proxy in front of Consul that has found nothing.
        if let Some(next) = next.filter(|_| reply.status() == 404) {
            return Ok((Value::Null, next));
        }
        Ok((serde_json::from_str(&body_of(reply)?)?, next.unwrap_or_default()))
    }

    /// The thread is not the runtime's, which would wait for it at shutdown.
    async fn hold(
        &self,
        path: &str,
        turn: impl Send + 'static,
    ) -> Result<Response<String>, ConsulError> {
        let (agent, head) = (self.0.patient.clone(), self.head(Method::GET, path));
        let (sender, reply) = oneshot::channel();
        let ask = move || {
            let _turn = turn;
            // The template may have stopped waiting.
            let _ = sender.send(http::send(&agent, head, None));
        };
        let thread = std::thread::Builder::new().name("consul-watch".to_owned());
        thread.spawn(ask).map_err(|error| self.unreachable(error))?;
        reply.await.map_err(|error| self.unreachable(error))?.map_err(|it| self.unreachable(it))
    }

    async fn path(&self, query: &ConsulQuery) -> Result<String, ConsulError> {
        let ConsulQuery { table, name, datacenter } = query;
        let path = match table {
            ConsulTable::Key => format!("kv/{}?", escape_path(name)),
            ConsulTable::Keys => format!("kv/{}?recurse&", escape_path(name)),
            ConsulTable::Service => format!("health/service/{}?", escape(name)),
            ConsulTable::Services => "catalog/services?".to_owned(),
            ConsulTable::Node if name.is_empty() => {
                let agent = self.describe_agent().await?;
                let name = agent["Config"]["NodeName"].as_str().unwrap_or_default();
                format!("catalog/node/{}?", escape(name))
            }
            ConsulTable::Node => format!("catalog/node/{}?", escape(name)),
            ConsulTable::Nodes => "catalog/nodes?".to_owned(),
            ConsulTable::Datacenters => "catalog/datacenters?".to_owned(),
        };
        Ok(format!("{path}dc={}", escape(datacenter)))
    }
}
