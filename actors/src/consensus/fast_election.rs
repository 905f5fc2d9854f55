//! Elections that need not wait for a time-out.
//!
//! When a leader's process ends, its kernel closes its connections and refuses new ones. A server
//! that sees both stops waiting for it. One that is misled, as by a firewall, deposes nobody: it
//! asks for a pre-vote, which only others who have seen the same will grant.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use tokio::time::sleep;

use super::Consensus;

/// An ending process may close its listener a moment after its connections.
const PROBES: usize = 3;
const PROBE_PAUSE: Duration = Duration::from_millis(20);
/// Voters stand one after another, this far apart, so that they do not split the vote.
const TURN: Duration = Duration::from_millis(100);

impl Consensus {
    /// Stands for election if the leader's process is gone.
    pub(super) async fn check_on_leader(&self) {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (vote, leader) = (metrics.vote, metrics.vote.leader_id.node_id);
        if !vote.committed || leader == metrics.id || !self.repairs.may_vote() {
            return;
        }
        let membership = metrics.membership_config.membership();
        let address = membership.get_node(&leader).and_then(|peer| peer.address);
        let mut probes = 1;
        while !self.links.is_refused_by(leader, address).await {
            if probes == PROBES {
                return;
            }
            probes += 1;
            sleep(PROBE_PAUSE).await;
        }
        tracing::info!(%leader, "the leader refuses connections; not waiting for it");
        // A transfer to another server ends the leader's lease here, and does nothing else.
        let release = TransferLeaderRequest::new(vote, leader, None);
        let released = self.raft.handle_transfer_leader(release).await;
        let turn =
            membership.voter_ids().filter(|id| *id != leader).position(|id| id == metrics.id);
        let (Ok(_), Some(turn)) = (released, turn) else { return };
        sleep(TURN * (turn as u32 + 1)).await;
        if self.raft.metrics().borrow_watched().vote == vote {
            // It fails only if Raft has stopped.
            let _ = self.raft.trigger().elect(true).await;
        }
    }

    /// The only voter has nobody to wait for.
    pub(super) async fn campaign_if_alone(&self) {
        if self.repairs.may_vote() && self.is_only_voter().await {
            let _ = self.raft.trigger().elect(true).await;
        }
    }

    pub(super) async fn is_only_voter(&self) -> bool {
        let id = self.identity.id;
        let alone = self
            .raft
            .with_raft_state(move |raft| raft.membership_state.effective().voter_ids().eq([id]));
        alone.await.unwrap_or(false)
    }
}
