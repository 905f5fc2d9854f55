//! What a server says of itself and its cluster.

use drover_model::{Principal, Span};
use drover_rpc::methods::acl::OwnToken;
use drover_rpc::methods::status::*;
use drover_rpc::{Answer, Empty};

use super::acl::shown_token;
use crate::membership::describe;
use crate::pipeline::{AnsweredBy, Call, Endpoint, Reply};

impl Endpoint for Ping {
    async fn answer(&self, _: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(0, Empty {}))
    }
}

impl Endpoint for Leader {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::LeaderUnlessStale;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let leader = call.core.raft_servers().into_iter().find(|server| server.leader);
        Ok(Answer::at(0, leader.map(|leader| leader.address).unwrap_or_default()))
    }
}

impl Endpoint for Peers {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::LeaderUnlessStale;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(
            0,
            call.core.raft_servers().into_iter().map(|server| server.address).collect(),
        ))
    }
}

impl Endpoint for Members {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let own = &call.core.profile;
        let list = MemberList {
            server_name: own.name.clone(),
            server_region: own.region.clone(),
            server_datacenter: own.datacenter.clone(),
            members: call.core.directory.members().iter().map(describe).collect(),
        };
        Ok(Answer::at(0, list))
    }
}

impl Endpoint for HasNodeConnection {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let silence = call.core.connections.get(self.node_id).map(|(_, silence)| silence);
        let silent_for = silence.map_or(Span::ZERO, Span::from);
        Ok(Answer::at(0, NodeConnection { connected: silence.is_some(), silent_for }))
    }
}

impl Endpoint for CommittedIndex {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(call.state().await?.index(), Empty {}))
    }
}

impl Endpoint for Regions {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(0, call.core.directory.regions().into_iter().collect()))
    }
}

impl Endpoint for WhoAmI {
    /// A stock client asks before each template query, and goes no further without an identity.
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.core.consensus.store().state();
        let mut identity = Identity::default();
        match call.caller().principal {
            Principal::Workload(task) => {
                identity.claims = Some(TaskClaims {
                    namespace: task.job.namespace.clone(),
                    job_id: task.job.id.clone(),
                    alloc_id: task.alloc,
                    task_name: task.task.clone(),
                });
            }
            _ if !call.core.config.acl.enabled => identity.token = Some(OwnToken::while_disabled()),
            Principal::Anonymous => identity.token = Some(OwnToken::anonymous()),
            Principal::Token(token) => {
                identity.token = Some(OwnToken::Stored(shown_token(state.acl(), &token)));
            }
            _ => {}
        }
        Ok(Answer::at(state.index(), Caller { identity }))
    }
}
