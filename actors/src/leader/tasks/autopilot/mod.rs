//! Keeps Raft's members in step with the servers that gossip sees.

mod pilot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_config::AgentConfig;
use drover_model::{Region, ServerId};
use drover_rpc::Error;
use openraft::ChangeMembers;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::pilot::HealthByServer;
use self::pilot::{Pilot, Step};
use super::{LeaderTask, Wake};
use crate::{Consensus, Directory, Term};

/// It compares the two on a timer, so no lost event can leave them apart.
const INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Autopilot {
    pilot: Pilot,
    directory: Directory,
    region: Region,
    pub server_health: watch::Sender<HealthByServer>,
    is_new: bool,
}

impl Autopilot {
    pub fn new(term: &Term, directory: &Directory, config: &AgentConfig) -> Self {
        Self {
            pilot: Pilot::new(term.leader_id.node_id, config.autopilot.into()),
            directory: directory.clone(),
            region: config.region.clone(),
            server_health: watch::Sender::default(),
            is_new: true,
        }
    }
}

impl LeaderTask for Autopilot {
    const NAME: &str = "autopilot";

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (members, raft) = (self.directory.members(), term.consensus.status());
        let local = Vec::from_iter(members.iter().filter(|it| it.profile.region == self.region));
        if let Some(stored) = term.store().state().autopilot_config() {
            self.pilot.settings = stored;
        }
        let mut step = self.pilot.next_step(&local, &raft, Instant::now());
        self.pilot.measure(&raft, term.metrics());
        self.server_health.send_replace(self.pilot.server_health());
        if std::mem::take(&mut self.is_new) && term.consensus.is_changing_voters() {
            step = Some(Step::Finish);
        }
        if let Some(step) = step {
            tracing::info!("{step}");
            take(&term.consensus, step).await?;
        }
        Ok(Wake::after(INTERVAL))
    }
}

async fn take(consensus: &Consensus, step: Step) -> Result<(), Error> {
    let change = match step {
        Step::Add(id, peer) => ChangeMembers::AddNodes(BTreeMap::from([(id, peer)])),
        Step::Update(id, peer) => ChangeMembers::SetNodes(BTreeMap::from([(id, peer)])),
        Step::Promote(id) => ChangeMembers::AddVoterIds(BTreeSet::from([id])),
        Step::Finish => ChangeMembers::AddVoterIds(BTreeSet::new()),
        Step::Remove(id) => return remove(consensus, id).await,
    };
    consensus.change_members(change).await
}

pub async fn remove(consensus: &Consensus, id: ServerId) -> Result<(), Error> {
    if consensus.status().servers.get(&id).is_some_and(|server| server.voter) {
        consensus.change_members(ChangeMembers::RemoveVoters(BTreeSet::from([id]))).await?;
    }
    consensus.change_members(ChangeMembers::RemoveNodes(BTreeSet::from([id]))).await
}
