//! What must hold. The first breach ends the run.

mod gates;
mod health;
mod moves;
mod order;
mod placements;
mod quotas;
mod settled;
mod state;
mod step;
mod sticky;
mod stops;
mod trace;
mod volumes;
mod witness;

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

pub use self::gates::live_step_allocs;
pub use self::settled::settled;
pub use self::witness::{Tally, Witness, WriteOutcome};
use crate::world::now;

#[derive(Clone, Copy, Debug)]
pub enum Check {
    /// No acknowledged write is lost.
    WritesLast,
    /// No write is applied twice, or after its caller was told that nothing was done.
    WritesHappenOnce,
    /// Servers at the same index have the same state, and all reach the last.
    ReplicasAgree,
    /// No node is given more than it has, or one port twice, and no task less than it needs.
    NodesHaveRoom,
    /// No placement takes a quota beyond its limit, and its use is what the allocations add up to.
    QuotasHold,
    /// No node is told to drop or stop an allocation without cause.
    WorkIsKept,
    /// A rebalance stops nothing before its replacement is healthy, and shares `max_parallel`.
    BudgetsHold,
    /// No slot of a sticky group leaves its host volume, and no single writer shares one.
    DataIsKept,
    /// No reply is older than what its caller knew.
    IndexesRise,
    /// No node is marked down while a lease from the leader stands.
    LeasesHold,
    /// Registrations last exactly as long as their allocations.
    ServicesMatch,
    /// A service hands out what passes, or else all. After the faults, each health is the true one.
    OnlyHealthyAreListed,
    /// A node hears of a stop only after the instance has been withheld for the delay.
    CallersLeaveFirst,
    /// After the faults, every server votes and every node has its true status.
    ClusterHeals,
    /// After the faults, every job that fits runs, and no more of it than was asked.
    JobsRun,
    /// After the faults, no slot has two live allocations.
    SlotsAreUnique,
    /// No update, deployment, drain, launch or allocation waits without a reason.
    NothingIsStuck,
    /// No finished batch work is run again, and no periodic job launched twice for one time.
    WorkRunsOnce,
    /// The step before a rollout has one run for a version, and that run one allocation.
    StepsRunOnce,
    /// No version is placed before its dependency and its step, and no two runs of a step overlap.
    JobsKeepOrder,
    /// What ends by itself is not replaced at once, again and again.
    ReplacementsBackOff,
    /// Room goes to the jobs that wait by priority, and then by submission.
    RoomGoesInOrder,
    /// A CSI volume that takes one writer never has two, and no claim is taken from a live task.
    VolumesHaveOneWriter,
    /// A claim goes only once its volume is detached, and after the faults none is left over.
    VolumesAreReleased,
    /// Nothing panics, and Raft does not stop.
    ServersGoOn,
}

#[derive(Clone, Debug)]
pub struct Breach {
    check: Check,
    at: Duration,
    detail: String,
}

impl Breach {
    pub fn new(check: Check, detail: impl fmt::Display) -> Self {
        Self { check, at: now(), detail: detail.to_string() }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} broken at {:?}: {}", self.check, self.at, self.detail)
    }
}

/// A process makes one run.
static FIRST: OnceLock<Breach> = OnceLock::new();

pub fn fail(check: Check, detail: impl fmt::Display) {
    FIRST.get_or_init(|| Breach::new(check, detail));
}

pub fn so_far() -> Result<(), Breach> {
    FIRST.get().cloned().map_or(Ok(()), Err)
}

macro_rules! require {
    ($holds:expr, $check:expr, $($detail:tt)+) => {
        if !$holds {
            $crate::checks::fail($check, format_args!($($detail)+));
        }
    };
}

pub(crate) use require;
