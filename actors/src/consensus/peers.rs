//! What the leader asks of the other servers, beside Raft's own messages.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::ServerId;
use drover_rpc::{Body, Error, ErrorKind};
use drover_storage::{Digests, EntryVersion};
use futures::future::join_all;
use tokio::time::timeout;

use super::protocol::{ORDER, Order, REPORT, Report};
use super::{CONTACT_TIMEOUT, Consensus, LeaderId};
use crate::threads::run_on;

impl Consensus {
    pub(crate) fn digests(&self) -> &Digests {
        &self.digests
    }

    /// The report of each other member of Raft, or `None` if it gave none in time.
    pub(crate) async fn reports(&self, patience: Duration) -> BTreeMap<ServerId, Option<Report>> {
        let applied = self.store.state().position().applied.map_or(0, |id| id.index);
        let others = self.status().servers.into_keys().filter(|id| *id != self.identity.id);
        let report = async |id| {
            let report = match self.call(id, REPORT, Body::encode(&applied), patience).await {
                Ok(reply) => reply.decode_exact().ok()?,
                // Version 1 lacks the method.
                Err(error) if error.kind == ErrorKind::Unsupported => {
                    Report { knows: EntryVersion::V1.into(), ..Report::default() }
                }
                Err(_) => return None,
            };
            self.links.knows(id, report.knows.try_into().unwrap_or(EntryVersion::LATEST));
            Some(report)
        };
        join_all(others.map(|id| async move { (id, report(id).await) })).await.into_iter().collect()
    }

    /// One that is lost is given again after the next report.
    pub(crate) async fn order(&self, leader_id: LeaderId, to: ServerId, order: Order) {
        if to == self.identity.id {
            self.repairs.apply_order(leader_id, order);
        } else if let Err(error) =
            self.call(to, ORDER, Body::encode(&(leader_id, order)), CONTACT_TIMEOUT).await
        {
            tracing::debug!(%error, server = %to, ?order, "an order did not arrive");
        }
    }

    /// On Raft's thread, since a new session is served by the thread that opens it.
    async fn call(
        &self,
        to: ServerId,
        method: &'static str,
        request: Body,
        patience: Duration,
    ) -> Result<Body, Error> {
        let links = self.links.clone();
        let known = self.status().servers.get(&to).and_then(|server| server.peer.address);
        let call = async move { links.session(to, known).await?.relay(method, &request).await };
        run_on(&self.thread, async move { timeout(patience, call).await })
            .await
            .map_err(Error::failed)?
    }
}
