//! `Operator.*` and `System.*`

use drover_model::Span;
use drover_rpc::methods::operator::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Command, Refusal, Topic};

use super::require;
use crate::acl_upkeep;
use crate::pipeline::{Call, Core, Endpoint, Reply};

impl Core {
    /// Raft's members, as this server knows them.
    pub fn raft_servers(&self) -> Vec<RaftServer> {
        let leader = self.consensus.leader();
        let servers = self.consensus.status().servers.into_iter().map(|(id, server)| {
            // Gossip knows a new address before a quorum can record it.
            let gossiped = self.directory.member(id).map(|member| member.profile.rpc_address);
            RaftServer {
                id,
                node: server.peer.name,
                address: gossiped
                    .or(server.peer.address)
                    .map(|at| at.to_string())
                    .unwrap_or_default(),
                leader: leader == Some(id),
                voter: server.voter,
                raft_protocol: "3".to_owned(),
            }
        });
        servers.collect()
    }

    fn raft_server(&self, peer: &PeerRef) -> Result<RaftServer, Error> {
        let by_id = !peer.id.is_unset();
        require(by_id == peer.address.is_empty(), "must specify either an ID or an address")?;
        let mut named = (self.raft_servers().into_iter()).filter(|server| {
            if by_id { server.id == peer.id } else { server.address == peer.address }
        });
        let found = named.next();
        // A wiped server shares its address with its former self.
        require(named.next().is_none(), "several servers have that address; give an ID")?;
        found.ok_or_else(|| {
            let (what, name) =
                if by_id { ("id", peer.id.to_string()) } else { ("address", peer.address.clone()) };
            Error::not_found(format_args!(
                "{what} {name:?} was not found in the Raft configuration"
            ))
        })
    }
}

impl Endpoint for GetRaft {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let index = call.state().await?.index();
        Ok(Answer::at(index, RaftConfiguration { servers: call.core.raft_servers() }))
    }
}

impl Endpoint for RemovePeer {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let server = call.core.raft_server(&self.peer)?;
        require(!server.leader, "that server is the leader; transfer leadership first")?;
        call.leader()?.remove_server(server.id).await?;
        Ok(Answer::at(call.core.consensus.store().state().index(), Empty {}))
    }
}

impl Endpoint for TransferLeadership {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (own, to) = (&call.core.profile, call.core.raft_server(&self.peer)?);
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
        let settings = &call.core.config.autopilot;
        let config = AutopilotConfig {
            cleanup_dead_servers: settings.cleanup_dead_servers,
            last_contact_threshold: settings.last_contact_threshold.into(),
            server_stabilization_time: settings.server_stabilization_time.into(),
            max_trailing_logs: settings.max_trailing_logs,
            min_quorum: settings.min_quorum as u64,
        };
        Ok(Answer::at(call.state().await?.index(), config))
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
        match call.leader()?.commit(command).await {
            Ok(applied) => Ok(Answer::at(applied.index, Updated { updated: true })),
            Err(error) if error.message == Refusal::ConfigChanged.to_string() => Ok(Answer::at(
                call.core.consensus.store().state().index(),
                Updated { updated: false },
            )),
            Err(error) => Err(error),
        }
    }
}

impl Endpoint for GarbageCollect {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let leader = call.leader()?;
        leader.collect_now().await?;
        acl_upkeep::forget_tokens(call.core, &leader, Span::ZERO).await?;
        Ok(Answer::at(call.core.consensus.store().state().index(), Empty {}))
    }
}
