//! Keeps Raft's members in step with the servers that gossip sees.

mod pilot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_config::AgentConfig;
use drover_model::ServerId;
use drover_rpc::Error;
use openraft::ChangeMembers;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub use self::pilot::Verdicts;
use self::pilot::{Pilot, Step};
use super::term::Term;
use crate::{Consensus, Directory};

/// It compares the two on a timer, so no lost event can leave them apart.
const INTERVAL: Duration = Duration::from_millis(200);

pub(super) async fn run(
    term: Term,
    directory: Directory,
    config: AgentConfig,
    verdicts: watch::Sender<Verdicts>,
) {
    let consensus = &term.consensus;
    let mut pilot = Pilot::new(term.reign.node_id, config.autopilot);
    if consensus.is_changing_voters() {
        attempt(consensus, Step::Finish).await;
    }
    loop {
        let members = directory.members();
        let local: Vec<_> =
            members.iter().filter(|member| member.profile.region == config.region).collect();
        let raft = consensus.status();
        let step = pilot.next_step(&local, &raft, Instant::now());
        pilot.measure(&raft, term.metrics());
        verdicts.send_replace(pilot.verdicts());
        if let Some(step) = step {
            attempt(consensus, step).await;
        }
        sleep(INTERVAL).await;
    }
}

async fn attempt(consensus: &Consensus, step: Step) {
    tracing::info!("{step}");
    if let Err(error) = take(consensus, step).await {
        tracing::warn!(%error, "cannot change Raft's members");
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

pub(super) async fn remove(consensus: &Consensus, id: ServerId) -> Result<(), Error> {
    if consensus.status().servers.get(&id).is_some_and(|server| server.voter) {
        consensus.change_members(ChangeMembers::RemoveVoters(BTreeSet::from([id]))).await?;
    }
    consensus.change_members(ChangeMembers::RemoveNodes(BTreeSet::from([id]))).await
}
