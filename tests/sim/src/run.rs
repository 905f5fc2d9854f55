//! One run: a storm of faults, and then calm until the cluster has settled.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use drover_model::Index;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::checks::{self, Breach, Check, Tally};
use crate::cluster::Cluster;
use crate::faults::Faults;
use crate::mix::Mix;
use crate::world::{now, simulate_this_thread};

/// How long the cluster has to settle. It allows for times that a wrong clock has set.
const PATIENCE: Duration = Duration::from_mins(3);

pub struct Summary {
    time: Duration,
    faults: usize,
    actions: usize,
    index: Index,
    term: u64,
    acknowledged: usize,
    nodes_down: usize,
    releases: usize,
    steps: usize,
    moves: usize,
    fingerprint: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            time,
            faults,
            actions,
            index,
            term,
            acknowledged,
            nodes_down,
            releases,
            steps,
            moves,
            fingerprint,
        } = self;
        write!(
            f,
            "settled at {time:?} after {faults} faults and {actions} actions: term {term}, \
             index {index}, {acknowledged} variables created, {nodes_down} expiries, \
             {releases} claims released, {steps} steps completed, {moves} moves, \
             traffic {fingerprint:016x}"
        )
    }
}

/// It takes over the thread's clock, so a process can make only one.
pub fn run(seed: u32, calm: Duration, home: &Path) -> Result<Summary, Breach> {
    simulate_this_thread(seed);
    // Apart from the servers' randomness, so that a change in them leaves a seed's faults alike.
    let mut dice = StdRng::seed_from_u64(seed.into());
    let mut cluster = Cluster::new(&mut dice, Mix::of(seed), calm, home);
    let mut faults = Faults::new(dice, Mix::of(seed), calm);
    let outcome = drive(&mut cluster, &mut faults, calm);

    let state = cluster.witness.newest();
    state.rows().for_each(|row| tracing::trace!("{row:?}"));
    outcome?;
    for consensus in cluster.servers.iter().filter_map(|server| server.consensus()) {
        cluster.witness.conclude(&consensus.store().state());
    }
    checks::so_far()?;
    let Tally { actions, acknowledged, nodes_down, releases, steps, moves } =
        cluster.witness.tally();
    Ok(Summary {
        time: now(),
        faults: faults.count,
        actions,
        index: state.index(),
        term: state.position().applied.map_or(0, |id| id.leader_id.term),
        acknowledged,
        nodes_down,
        releases,
        steps,
        moves,
        fingerprint: cluster.network.fingerprint(),
    })
}

fn drive(cluster: &mut Cluster, faults: &mut Faults, calm: Duration) -> Result<(), Breach> {
    loop {
        faults.strike(cluster);
        cluster.tick();
        checks::so_far()?;
        if now() > calm && now().subsec_nanos() == 0 {
            let settled = settled(cluster);
            if settled.is_ok() || now() >= calm + PATIENCE {
                return settled;
            }
        }
    }
}

fn settled(cluster: &Cluster) -> Result<(), Breach> {
    checks::settled(&cluster.witness.newest(), &cluster.servers, &cluster.nodes)?;
    let unserved = || Breach::new(Check::ClusterHeals, "an operator's write never succeeds");
    cluster.operators_are_done().then_some(()).ok_or_else(unserved)
}
