//! Asks the other servers how their replicas stand, and has any mended that is not the cluster's.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::ServerId;
use drover_rpc::Error;
use tokio::time::timeout;

use super::{LeaderTask, Wake};
use crate::Term;
use crate::consensus::{Order, Report};
use crate::leader::restore::Restorer;
use crate::leader::upgrade;

const INTERVAL: Duration = Duration::from_secs(1);
/// For this many rounds, a difference waits for the voters that could put the leader in the wrong.
const MAX_UNDECIDED_ROUNDS: u32 = 10;

#[derive(Clone)]
pub struct ReplicaCheck {
    pub restorer: Restorer,
    pub undecided_rounds: u32,
}

impl LeaderTask for ReplicaCheck {
    const NAME: &str = "replica_check";

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let reports = term.consensus.reports(INTERVAL).await;
        admit_copies(term, &reports).await;
        let restores = term.store().state().position().restores.count;
        if reports.values().flatten().any(|report| report.trusted_at == Some(restores)) {
            self.restorer.restore_own_state(0);
        }
        let must_decide = self.undecided_rounds >= MAX_UNDECIDED_ROUNDS;
        let servers = differing(term.leader_id.node_id, &compare(term, &reports), must_decide);
        self.undecided_rounds = if servers.is_some() { 0 } else { self.undecided_rounds + 1 };
        for server in servers.unwrap_or_default() {
            tracing::error!(%server, "a server's state differs from the cluster's");
            term.consensus.order(term.leader_id, server, Order::Rebuild).await;
        }
        upgrade::review(term, &reports).await?;
        Ok(Wake::after(INTERVAL))
    }
}

/// A copy answers no heartbeat until it is admitted, so the quorum that confirms has none in it.
async fn admit_copies(term: &Term, reports: &BTreeMap<ServerId, Option<Report>>) {
    for (id, _) in reports.iter().filter(|(_, it)| it.as_ref().is_some_and(|it| it.is_copy)) {
        if let Ok(Ok(())) = timeout(INTERVAL, term.consensus.confirm_leadership()).await {
            term.consensus.order(term.leader_id, *id, Order::Admit).await;
        }
    }
}

struct Replica {
    id: ServerId,
    voter: bool,
    /// Whether its digest is the leader's. `None` if they have no index in common.
    agrees: Option<bool>,
}

fn compare(term: &Term, reports: &BTreeMap<ServerId, Option<Report>>) -> Vec<Replica> {
    let agrees = |id| {
        let (index, theirs) = reports.get(&id)?.as_ref()?.digest?;
        let (at, ours) = term.consensus.digests().up_to(index)?;
        (at == index).then_some(ours == theirs)
    };
    let replica = |(id, server): (ServerId, crate::ServerStatus)| {
        let agrees = if id == term.leader_id.node_id { Some(true) } else { agrees(id) };
        Replica { id, voter: server.voter, agrees }
    };
    term.consensus.status().servers.into_iter().map(replica).collect()
}

/// The servers to rebuild: the side with fewer voters, and in a tie the side without the leader.
/// `None` while the voters that are not compared could still turn that.
fn differing(leader: ServerId, replicas: &[Replica], must_decide: bool) -> Option<Vec<ServerId>> {
    let voters = |agrees| replicas.iter().filter(|it| it.voter && it.agrees == agrees).count();
    let [with, against, unknown] = [Some(true), Some(false), None].map(voters);
    let others =
        Vec::from_iter(replicas.iter().filter(|it| it.agrees == Some(false)).map(|it| it.id));
    if others.is_empty() || with >= against + unknown || (must_decide && with >= against) {
        Some(others)
    } else {
        (must_decide || against > with + unknown).then(|| vec![leader])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Servers are numbered from 1, the leader: `=` agrees, `x` differs, `?` is not compared, and
    /// `l` is a learner that differs.
    fn rebuilt(servers: &str, must_decide: bool) -> Option<Vec<ServerId>> {
        let replica = |(id, sign): (u64, char)| Replica {
            id: id.into(),
            voter: sign != 'l',
            agrees: (sign != '?').then_some(sign == '='),
        };
        differing(1.into(), &Vec::from_iter((1..).zip(servers.chars()).map(replica)), must_decide)
    }

    #[test]
    fn the_side_with_fewer_voters_is_rebuilt_even_if_it_leads() {
        let servers = |ids: &[u64]| Some(Vec::from_iter(ids.iter().map(|id| (*id).into())));
        assert_eq!(rebuilt("=??", false), servers(&[]));
        assert_eq!(rebuilt("==x", false), servers(&[3]));
        assert_eq!(rebuilt("=xx", false), servers(&[1]));
        assert_eq!(rebuilt("=ll", false), servers(&[2, 3]));
        assert_eq!(rebuilt("=x", false), servers(&[2]));
        assert_eq!(rebuilt("=x?", false), None);
        assert_eq!(rebuilt("=x?", true), servers(&[2]));
        assert_eq!(rebuilt("=xx??", false), None);
        assert_eq!(rebuilt("=xx??", true), servers(&[1]));
    }
}
