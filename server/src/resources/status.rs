//! What a server says of itself and its cluster.

use drover_model::{Principal, Span};
use drover_rpc::methods::acl::OwnToken;
use drover_rpc::methods::status::*;

use super::acl::shown_token;
use super::operator::raft_servers;
use super::prelude::*;
use crate::membership::describe;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    status;
    Ping: Anyone, none;
    Leader: Anyone, none;
    Peers: Anyone, none;
    Regions: Anyone, none;
    WhoAmI: Recognized, none;
    Members: Node(Read), none;
    HasNodeConnection: Server, none;
    CommittedIndex: Server, none;
}

impl Endpoint for Ping {
    async fn answer(&self, _: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(0, Empty {}))
    }
}

impl Endpoint for Leader {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::LeaderUnlessStale;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let leader = raft_servers(call.core).into_iter().find(|server| server.leader);
        Ok(Answer::at(0, leader.map(|leader| leader.address).unwrap_or_default()))
    }
}

impl Endpoint for Peers {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::LeaderUnlessStale;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(
            0,
            raft_servers(call.core).into_iter().map(|server| server.address).collect(),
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
            members: call.core.network.directory.members().iter().map(describe).collect(),
        };
        Ok(Answer::at(0, list))
    }
}

impl Endpoint for HasNodeConnection {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let silence = call.core.network.nodes.get(self.node_id).map(|it| it.silence());
        let silent_for = silence.map_or(Span::ZERO, Span::from);
        Ok(Answer::at(0, NodeConnection { connected: silence.is_some(), silent_for }))
    }
}

impl Endpoint for CommittedIndex {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(call.gated_state().await?.index(), Empty {}))
    }
}

impl Endpoint for Regions {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(0, call.core.network.directory.regions().into_iter().collect()))
    }
}

impl Endpoint for WhoAmI {
    /// A stock client asks before each template query, and goes no further without an identity.
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.core.ungated_state();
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
            Principal::NodeCall(relayed) => {
                identity.token = Some(OwnToken::of_call(&relayed, &call.options.auth_token))
            }
            Principal::Token(token) => {
                identity.token = Some(OwnToken::Stored(shown_token(state.acl(), &token)));
            }
            _ => {}
        }
        Ok(Answer::at(state.index(), Caller { identity }))
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/status/leader", async |r| r.reply_with(Leader {}, |leader| leader).await);
    routes.get("/v1/status/peers", async |r| r.reply_with(Peers {}, |peers| peers).await);
    routes.get("/v1/regions", async |r| r.reply_with(Regions {}, |regions| regions).await);

    routes.get("/v1/agent/members", async |r| r.reply_with(Members {}, |list| list).await);
}
