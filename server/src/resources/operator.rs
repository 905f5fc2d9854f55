//! `Operator.*` and `System.*`

use actix_web::http::StatusCode;
use drover_model::{AutopilotConfig, SchedulerConfig, Span, Time, Timestamp};
use drover_rpc::methods::operator::*;
use drover_storage::{Command, Refusal, Topic};
use serde_json::json;

use super::prelude::*;
use crate::{Core, acl_upkeep};

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    operator;
    GetRaft: Management, none;
    RemovePeer: Management, none;
    TransferLeadership: Management, none;
    GetAutopilot: Operator(Read), none;
    SetAutopilot: Operator(Write), none;
    GetHealth: Operator(Read), none;
    GetScheduler: Operator(Read), none;
    SetScheduler: Operator(Write), none;
    GarbageCollect: Management, none;
    ReconcileSummaries: Management, none;
}

/// Raft's members, as this server knows them.
pub fn raft_servers(core: &Core) -> Vec<RaftServer> {
    let leader = core.consensus.leader();
    let servers = core.consensus.status().servers.into_iter().map(|(id, server)| {
        // Gossip knows a new address before a quorum can record it.
        let gossiped = core.network.directory.member(id).map(|member| member.profile.rpc_address);
        RaftServer {
            id,
            node: server.peer.name,
            address: gossiped.or(server.peer.address).map(|at| at.to_string()).unwrap_or_default(),
            leader: leader == Some(id),
            voter: server.voter,
            raft_protocol: "3".to_owned(),
        }
    });
    servers.collect()
}

fn raft_server(core: &Core, peer: &PeerRef) -> Result<RaftServer, Error> {
    let by_id = !peer.id.is_unset();
    require(by_id == peer.address.is_empty(), "must specify either an ID or an address")?;
    let mut matching = (raft_servers(core).into_iter())
        .filter(|server| if by_id { server.id == peer.id } else { server.address == peer.address });
    let found = matching.next();
    // A wiped server shares its address with its former self.
    require(matching.next().is_none(), "several servers have that address; give an ID")?;
    found.ok_or_else(|| {
        let (what, name) =
            if by_id { ("id", peer.id.to_string()) } else { ("address", peer.address.clone()) };
        Error::not_found(format_args!("{what} {name:?} was not found in the Raft configuration"))
    })
}

impl Endpoint for GetRaft {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let index = call.gated_state().await?.index();
        Ok(Answer::at(index, RaftConfiguration { servers: raft_servers(call.core) }))
    }
}

impl Endpoint for RemovePeer {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let server = raft_server(call.core, &self.peer)?;
        require(!server.leader, "that server is the leader; transfer leadership first")?;
        call.leader()?.remove_server(server.id).await?;
        Ok(Answer::at(call.core.index(), Empty {}))
    }
}

impl Endpoint for TransferLeadership {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (own, to) = (&call.core.profile, raft_server(call.core, &self.peer)?);
        require(to.voter, "that server is not a voter")?;
        if !to.leader {
            call.core.consensus.transfer_leadership(to.id).await?;
        }
        let transferred = Transferred {
            from: PeerRef { id: own.id, address: own.rpc_address.to_string() },
            to: PeerRef { id: to.id, address: to.address },
            noop: to.leader,
        };
        Ok(Answer::at(0, transferred))
    }
}

impl Endpoint for GetAutopilot {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let from_files = call.core.config.autopilot.into();
        call.read(Topic::Autopilot, |state| Ok(state.autopilot_config().unwrap_or(from_files)))
            .await
    }
}

impl Endpoint for SetAutopilot {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        self.config.validate().map_err(Error::invalid)?;
        let enforce_index = self.check_index.then_some(self.config.modify_index);
        set_config(call, Command::SetAutopilotConfig { config: self.config, enforce_index }).await
    }
}

/// Answers `false` if the settings are no longer at the index that the command names.
async fn set_config(call: &Call<'_>, command: Command) -> Result<Answer<bool>, Error> {
    match call.leader()?.try_commit(command).await? {
        Ok(applied) => Ok(Answer::at(applied.index, true)),
        Err(Refusal::ConfigChanged) => Ok(Answer::at(call.core.index(), false)),
        Err(refusal) => Err(drover_actors::refused(&refusal)),
    }
}

impl Endpoint for GetHealth {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::Leader;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (core, index) = (call.core, call.gated_state().await?.index());
        let (checks, raft) = (call.leader()?.server_health(), core.consensus.status());
        let describe = |RaftServer { id, node, address, leader, voter, .. }| {
            let (status, check) = (raft.servers.get(&id)?, checks.get(&id));
            let member = core.network.directory.member(id);
            let gossip = member.as_ref().map(|member| member.status.to_string());
            let since = check.map_or(Span::ZERO, |check| check.since.elapsed().into());
            Some(ServerHealth {
                id,
                name: node,
                address,
                serf_status: (GOSSIP_STATUSES.iter())
                    .position(|name| Some(*name) == gossip.as_deref())
                    .unwrap_or_default(),
                version: member.map(|member| member.profile.build).unwrap_or_default(),
                leader,
                last_contact: status.silent_for.into(),
                last_term: status.matched.map_or(0, |_| raft.term),
                last_index: status.matched.unwrap_or_default(),
                healthy: check.is_some_and(|check| check.is_healthy),
                voter,
                stable_since: Time(Timestamp::now() + Span(-since.0)),
            })
        };
        let servers: Vec<_> = raft_servers(core).into_iter().filter_map(describe).collect();
        let voters = || servers.iter().filter(|server| server.voter);
        let quorum = voters().count() / 2 + 1;
        let health = Health {
            healthy: servers.iter().all(|server| server.healthy),
            failure_tolerance: voters().filter(|it| it.healthy).count().saturating_sub(quorum),
            leader: core.identity.id,
            voters: voters().map(|server| server.id).collect(),
            servers,
        };
        Ok(Answer::at(index, health))
    }
}

impl Endpoint for GetScheduler {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::SchedulerConfig, |state| {
            Ok(OneSchedulerConfig { scheduler_config: state.scheduler_config().clone() })
        })
        .await
    }
}

impl Endpoint for SetScheduler {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let enforce_index = self.check_index.then_some(self.config.modify_index);
        let command = Command::SetSchedulerConfig { config: self.config.clone(), enforce_index };
        let Answer { meta, value: updated } = set_config(call, command).await?;
        Ok(Answer { meta, value: Updated { updated } })
    }
}

impl Endpoint for GarbageCollect {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let leader = call.leader()?;
        leader.collect_now().await?;
        acl_upkeep::forget_tokens(call.core, leader.term(), Span::ZERO).await?;
        Ok(Answer::at(call.core.index(), Empty {}))
    }
}

impl Endpoint for ReconcileSummaries {
    /// A summary is counted from the allocations as they change, so it is already what this asks for.
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        Ok(Answer::at(call.gated_state().await?.index(), Empty {}))
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/operator/raft/configuration", async |r| r.reply(GetRaft {}).await);
    routes.delete("/v1/operator/raft/peer", async |r| {
        r.reply_empty(RemovePeer { peer: peer(&r)? }).await
    });
    routes.put("/v1/operator/raft/transfer-leadership", async |r| {
        r.reply(TransferLeadership { peer: peer(&r)? }).await
    });
    routes.get("/v1/operator/autopilot/configuration", async |r| {
        r.reply_with(GetAutopilot {}, |config| config).await
    });
    routes.put("/v1/operator/autopilot/configuration", async |r| {
        let mut config: AutopilotConfig = any_case::decode_whole(r.json(&[]).await?)?;
        let expected = r.param("cas")?;
        config.modify_index = expected.unwrap_or_default();
        r.reply_with(SetAutopilot { config, check_index: expected.is_some() }, |is_set| is_set)
            .await
    });
    routes.get("/v1/operator/autopilot/health", health);
    routes.get("/v1/operator/scheduler/configuration", async |r| r.reply(GetScheduler {}).await);
    routes.put("/v1/operator/scheduler/configuration", async |r| {
        let mut config: SchedulerConfig = any_case::decode_whole(r.json(&[]).await?)?;
        let expected = r.param("cas")?;
        config.modify_index = expected.unwrap_or_default();
        r.reply(SetScheduler { config, check_index: expected.is_some() }).await
    });
    routes.put("/v1/system/gc", async |r| r.reply_empty(GarbageCollect {}).await);
    routes.put("/v1/system/reconcile/summaries", async |r| {
        r.reply_empty(ReconcileSummaries {}).await
    });
}

fn peer(request: &Request) -> Result<PeerRef, Error> {
    let id = request.param("id")?.unwrap_or_default();
    Ok(PeerRef { id, address: request.text("address").to_owned() })
}

async fn health(request: Request) -> Response {
    let health = request.call(GetHealth {}).await?.value;
    let mut shown = json!(health);
    for (position, server) in health.servers.iter().enumerate() {
        let shown = &mut shown["Servers"][position];
        shown["LastContact"] = server.last_contact.to_string().into();
        shown["SerfStatus"] = json!(GOSSIP_STATUSES.get(server.serf_status));
    }
    let mut response = request.respond(None, &shown)?;
    if !health.healthy {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    Ok(response)
}
