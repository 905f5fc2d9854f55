//! Decides the next change to Raft's members, one server at a time.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use drover_gossip::{Member, Status};
use drover_meters::Metrics;
use drover_model::{AutopilotConfig, ServerId};
use drover_storage::Peer;
use tokio::time::Instant;

use crate::consensus::HEARTBEAT_INTERVAL;
use crate::members::peer_of;
use crate::{RaftStatus, ServerStatus};

/// A dead voter stays while fewer than this would remain. Of two voters either one stops the
/// cluster, while any two of three, the dead one included, can carry on.
const SAFE_VOTERS: usize = 3;
/// A server is dead for good after this many stabilization times.
const DEAD_AFTER: u32 = 3;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// As a learner, which gets the log and has no vote.
    Add(ServerId, Peer),
    Update(ServerId, Peer),
    Promote(ServerId),
    Remove(ServerId),
    /// Completes a change of voters that an earlier leader began.
    Finish,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(id, peer) => write!(f, "adding server {id} ({}) as a learner", peer.name),
            Self::Update(id, peer) => {
                write!(f, "noting the new address of server {id} ({})", peer.name)
            }
            Self::Promote(id) => write!(f, "promoting server {id} to a voter"),
            Self::Remove(id) => write!(f, "removing server {id} from Raft"),
            Self::Finish => f.write_str("finishing a change of voters"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// In contact and caught up.
    Good,
    Lagging,
    /// Neither gossip nor Raft hears from it.
    Dead,
    /// It has said so, or has been started again without its data.
    Left,
}

/// What autopilot makes of a server.
#[derive(Clone, Copy, Debug)]
pub struct ServerHealth {
    pub is_healthy: bool,
    pub since: Instant,
}

pub type HealthByServer = HashMap<ServerId, ServerHealth>;

#[derive(Clone)]
pub(super) struct Pilot {
    leader: ServerId,
    pub settings: AutopilotConfig,
    /// Each server's health, and since when.
    health: HashMap<ServerId, (Health, Instant)>,
}

impl Pilot {
    pub fn new(leader: ServerId, settings: AutopilotConfig) -> Self {
        Self { leader, settings, health: HashMap::new() }
    }

    /// `members` are those of this region.
    pub fn next_step(
        &mut self,
        members: &[&Member],
        raft: &RaftStatus,
        now: Instant,
    ) -> Option<Step> {
        self.health.retain(|id, _| raft.servers.contains_key(id));
        for (id, server) in &raft.servers {
            let gossip =
                members.iter().find(|member| member.profile.id == *id).map(|member| member.status);
            let health = if self.is_superseded(*id, server, members) {
                Health::Left
            } else {
                self.health_of(gossip, server, raft.last_log_index)
            };
            if self.health.get(id).is_none_or(|(known, _)| *known != health) {
                self.health.insert(*id, (health, now));
            }
        }

        let mut alive = members.iter().filter(|member| member.status == Status::Alive);
        let newcomer = alive.find_map(|member| {
            let (id, peer) = (member.profile.id, peer_of(&member.profile));
            match raft.servers.get(&id) {
                None => Some(Step::Add(id, peer)),
                Some(server) => (server.peer != peer).then_some(Step::Update(id, peer)),
            }
        });
        newcomer.or_else(|| {
            let mut others = raft.servers.iter().filter(|(id, _)| **id != self.leader);
            others.find_map(|(id, server)| self.step_for(*id, server, raft, now))
        })
    }

    /// As of the last step.
    pub fn server_health(&self) -> HealthByServer {
        let shown = |(health, since): &(Health, Instant)| ServerHealth {
            is_healthy: *health == Health::Good,
            since: *since,
        };
        self.health.iter().map(|(id, known)| (*id, shown(known))).collect()
    }

    /// By what [`Pilot::next_step`] last found.
    pub fn measure(&self, raft: &RaftStatus, metrics: &Metrics) {
        let is_good =
            |id: &ServerId| self.health.get(id).is_some_and(|(it, _)| *it == Health::Good);
        let voters = || raft.servers.iter().filter(|(_, server)| server.voter).map(|(id, _)| id);
        let (good, quorum) = (voters().filter(|id| is_good(id)).count(), voters().count() / 2 + 1);
        metrics.servers_healthy.set(raft.servers.keys().all(is_good).into());
        metrics.failure_tolerance.set(good.saturating_sub(quorum));
    }

    /// Whether a server with a new ID has a silent voter's name and address. Kept beside it, the old
    /// one would cost the quorum as soon as another server stops.
    fn is_superseded(&self, id: ServerId, server: &ServerStatus, members: &[&Member]) -> bool {
        let is_successor = |Member { profile, status }: &&Member| {
            *status == Status::Alive && profile.id != id && peer_of(profile) == server.peer
        };
        server.voter && !self.answers(server) && members.iter().any(is_successor)
    }

    fn health_of(
        &self,
        gossip: Option<Status>,
        server: &ServerStatus,
        last_log_index: u64,
    ) -> Health {
        let caught_up = server.matched.is_some_and(|matched| {
            last_log_index.saturating_sub(matched) <= self.settings.max_trailing_logs
        });
        match gossip {
            Some(Status::Leaving | Status::Left) => Health::Left,
            Some(Status::Alive) if self.answers(server) && caught_up => Health::Good,
            Some(Status::Failed) | None if !self.answers(server) => Health::Dead,
            _ => Health::Lagging,
        }
    }

    fn answers(&self, server: &ServerStatus) -> bool {
        // An idle server is only asked once an interval, and that may come a tick late.
        const BETWEEN_HEARTBEATS: Duration = HEARTBEAT_INTERVAL.saturating_mul(2);
        server.silent_for
            <= self.settings.last_contact_threshold.to_std().saturating_add(BETWEEN_HEARTBEATS)
    }

    fn step_for(
        &self,
        id: ServerId,
        server: &ServerStatus,
        raft: &RaftStatus,
        now: Instant,
    ) -> Option<Step> {
        let (health, since) = self.health[&id];
        let stable = self.settings.server_stabilization_time.to_std();
        let may_shrink_to = |floor: usize| {
            let rest: Vec<_> =
                raft.servers.iter().filter(|(other, s)| s.voter && **other != id).collect();
            let answering = rest.iter().filter(|(_, server)| self.answers(server)).count();
            !server.voter
                || (rest.len() >= floor.max(self.settings.min_quorum) && answering > rest.len() / 2)
        };
        match health {
            Health::Good if !server.voter && now - since >= stable => Some(Step::Promote(id)),
            Health::Left if may_shrink_to(1) => Some(Step::Remove(id)),
            Health::Dead
                if self.settings.cleanup_dead_servers
                    && now - since >= stable.saturating_mul(DEAD_AFTER)
                    && may_shrink_to(SAFE_VOTERS) =>
            {
                Some(Step::Remove(id))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_gossip::{Profile, Role};

    use super::*;

    /// Servers are numbered from 1, the leader. Each is its place in Raft (`voter`, `learner`,
    /// `behind` for a learner without the log, `heir` for a learner with the name of the one before
    /// it, or `new`) and its status in gossip.
    fn step_after(seconds: u64, servers: &[(&str, Status)]) -> Option<Step> {
        let member = |(n, (place, status)): (u64, &(&str, _))| {
            member(n, n - u64::from(*place == "heir"), *status)
        };
        let members: Vec<_> = (1..).zip(servers).map(member).collect();
        let in_raft = members.iter().zip(servers).filter(|(_, (place, _))| *place != "new");
        let servers = in_raft.map(|(member, (place, status))| {
            let server = ServerStatus {
                peer: peer_of(&member.profile),
                voter: *place == "voter",
                matched: Some(if *place == "behind" { 10 } else { 1000 }),
                silent_for: if *status == Status::Alive { Duration::ZERO } else { Duration::MAX },
            };
            (member.profile.id, server)
        });
        let raft = RaftStatus {
            last_log_index: 1000,
            servers: servers.collect(),
            ..RaftStatus::default()
        };
        let members: Vec<_> = members.iter().collect();
        let settings = drover_config::Autopilot::default().into();
        let (mut pilot, start) = (Pilot::new(1.into(), settings), Instant::now());
        pilot.next_step(&members, &raft, start);
        pilot.next_step(&members, &raft, start + Duration::from_secs(seconds))
    }

    fn member(number: u64, name: u64, status: Status) -> Member {
        let address = "127.0.0.1:4647".parse().unwrap();
        let profile = Profile {
            id: number.into(),
            name: name.to_string(),
            region: "global".into(),
            datacenter: String::new(),
            gossip_address: address,
            rpc_address: address,
            build: String::new(),
            revision: String::new(),
            bootstrap_expect: None,
            cluster: None,
            role: Role::Server,
        };
        Member { profile, status }
    }

    const VOTER: (&str, Status) = ("voter", Status::Alive);
    const DEAD: (&str, Status) = ("voter", Status::Failed);

    #[test]
    fn a_new_server_votes_only_once_it_has_kept_up_for_a_while() {
        assert!(matches!(step_after(0, &[VOTER, ("new", Status::Alive)]), Some(Step::Add(..))));
        assert_eq!(step_after(60, &[VOTER, ("behind", Status::Alive)]), None);
        assert_eq!(step_after(9, &[VOTER, ("learner", Status::Alive)]), None);
        assert_eq!(
            step_after(10, &[VOTER, ("learner", Status::Alive)]),
            Some(Step::Promote(2.into()))
        );
    }

    #[test]
    fn a_server_that_stays_dead_is_removed_but_never_below_three_voters() {
        assert_eq!(step_after(29, &[VOTER, VOTER, VOTER, DEAD]), None);
        assert_eq!(step_after(30, &[VOTER, VOTER, VOTER, DEAD]), Some(Step::Remove(4.into())));
        assert_eq!(step_after(3600, &[VOTER, VOTER, DEAD]), None);
    }

    #[test]
    fn a_rebuilt_servers_former_self_is_removed_before_it_votes() {
        const HEIR: (&str, Status) = ("heir", Status::Alive);
        assert_eq!(step_after(0, &[VOTER, VOTER, DEAD, HEIR]), Some(Step::Remove(3.into())));
        assert_eq!(step_after(0, &[VOTER, VOTER, VOTER, HEIR]), None);
        assert_eq!(step_after(0, &[VOTER, VOTER, DEAD, ("learner", Status::Alive)]), None);
    }

    #[test]
    fn a_server_that_left_is_removed_at_once_if_a_quorum_remains() {
        const LEFT: (&str, Status) = ("voter", Status::Left);
        assert_eq!(step_after(0, &[VOTER, VOTER, LEFT]), Some(Step::Remove(3.into())));
        assert_eq!(step_after(0, &[VOTER, DEAD, LEFT]), None);
    }
}
