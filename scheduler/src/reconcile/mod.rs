//! Compares a job with its allocations, and says what has to change. It chooses no nodes.

mod counted;
mod reschedule;
mod system;
mod update;

use std::collections::BTreeMap;

use drover_model::{
    AllocId, Allocation, ClientStatus, DesiredStatus, Evaluation, Job, Node, NodeStatus,
    RescheduleTracker, Stop, TaskGroup, Timestamp,
};
use drover_storage::State;

pub use self::reschedule::FOLLOWUP_WINDOW;

const NOT_NEEDED: &str = "alloc not needed due to job update";
const UPDATING: &str = "alloc is being updated due to job update";
const MIGRATING: &str = "alloc is being migrated";
const NODE_DRAINING: &str = "alloc not needed as node is tainted";
const LOST: &str = "alloc is lost since its node is down";
const RESCHEDULED: &str = "alloc was rescheduled because it failed";

#[derive(Default)]
pub struct Changes<'a> {
    pub stops: Vec<Stop>,
    pub in_place: Vec<AllocId>,
    /// Failed allocations that need an evaluation at a later time.
    pub delayed: Vec<(Timestamp, AllocId)>,
    pub demands: Vec<Demand<'a>>,
}

/// The allocations that one group lacks.
pub struct Demand<'a> {
    pub group: &'a TaskGroup,
    /// In the order in which to place them.
    pub wants: Vec<Want<'a>>,
    /// Further vacancies, beyond what one plan can fill.
    pub unlisted: u32,
    /// How many more allocations may be starting before a rolling update has to wait.
    pub leeway: u32,
}

pub struct Want<'a> {
    pub slot: u32,
    /// Set for jobs that run on every node.
    pub node: Option<&'a Node>,
    pub cause: Cause<'a>,
}

pub enum Cause<'a> {
    /// The slot is empty, perhaps because this allocation left it.
    Vacancy(Option<&'a Allocation>),
    /// This allocation failed, and its policy says to try again. The tracker includes this attempt.
    Failure(&'a Allocation, RescheduleTracker),
    /// This allocation cannot move to the job's version in place.
    Update(&'a Allocation),
}

impl<'a> Cause<'a> {
    pub fn previous(&self) -> Option<&'a Allocation> {
        match self {
            Self::Vacancy(previous) => *previous,
            Self::Failure(previous, _) | Self::Update(previous) => Some(previous),
        }
    }

    /// The stop that happens only if the placement does.
    pub fn replaces(&self) -> Option<Stop> {
        match self {
            Self::Vacancy(_) => None,
            Self::Failure(previous, _) => Some(stop(previous, RESCHEDULED)),
            Self::Update(previous) => Some(stop(previous, UPDATING)),
        }
    }

    pub fn tracker(&self) -> Option<&RescheduleTracker> {
        match self {
            Self::Vacancy(previous) => (*previous)?.reschedule_tracker.as_ref(),
            Self::Failure(_, tracker) => Some(tracker),
            Self::Update(_) => None,
        }
    }

    /// Whether it interrupts running work, and so has to wait for leeway.
    pub fn interrupts(&self) -> bool {
        matches!(self, Self::Update(previous) if previous.client_status == ClientStatus::Running)
    }
}

/// `job` is `None` if it is stopped or purged.
pub fn reconcile<'a>(
    state: &'a State,
    eval: &'a Evaluation,
    job: Option<&'a Job>,
    now: Timestamp,
) -> Changes<'a> {
    let mut changes = Changes::default();
    let mut groups = BTreeMap::<&str, Members>::new();
    for alloc in state.job_allocs(&eval.job_key()) {
        let standing = standing(state, job, alloc);
        if let Standing::Lost { .. } = standing {
            changes.stops.push(Stop { lost: true, ..stop(alloc, LOST) });
        }
        let Some(job) = job.filter(|job| job.group(&alloc.task_group).is_some()) else {
            if matches!(standing, Standing::Holds | Standing::Migrating) && !is_finished(alloc) {
                changes.stops.push(stop(alloc, NOT_NEEDED));
            }
            continue;
        };
        let members = groups.entry(&alloc.task_group).or_default();
        match standing {
            Standing::Holds => members.holders.push(alloc),
            Standing::Migrating => {
                let drains = state.node(alloc.node_id).is_some_and(|n| n.drain_strategy.is_some());
                let moves = !(drains && job.kind.on_every_node());
                changes.stops.push(stop(alloc, if moves { MIGRATING } else { NODE_DRAINING }));
                members.leaving.push(alloc);
            }
            Standing::Lost { wanted: true } => members.leaving.push(alloc),
            Standing::Left => members.left.push(alloc),
            Standing::Lost { wanted: false } | Standing::Past => {}
        }
    }

    let Some(job) = job else { return changes };
    for group in &job.task_groups {
        let members = groups.remove(&*group.name).unwrap_or_default();
        let reconciler = Reconciler { state, eval, job, group, now, changes: &mut changes };
        let demand = if job.kind.on_every_node() {
            reconciler.on_every_node(members)
        } else {
            reconciler.counted(members)
        };
        changes.demands.push(demand);
    }
    changes
}

/// The work on one group.
struct Reconciler<'a, 'c> {
    state: &'a State,
    eval: &'a Evaluation,
    job: &'a Job,
    group: &'a TaskGroup,
    now: Timestamp,
    changes: &'c mut Changes<'a>,
}

/// The allocations that bear on what a group needs.
#[derive(Default)]
struct Members<'a> {
    holders: Vec<&'a Allocation>,
    /// Those that this plan stops, and that want a successor.
    leaving: Vec<&'a Allocation>,
    /// Those that want a successor from an earlier time.
    left: Vec<&'a Allocation>,
}

#[derive(Clone, Copy)]
enum Standing {
    /// It fills its slot: it is live, or done for good, or failed and subject to its policy.
    Holds,
    Migrating,
    /// It holds resources on a node that is down or removed.
    Lost {
        wanted: bool,
    },
    /// It was moved or lost, and nothing has followed it yet.
    Left,
    Past,
}

fn standing(state: &State, job: Option<&Job>, alloc: &Allocation) -> Standing {
    let node_is_gone = || state.node(alloc.node_id).is_none_or(|n| n.status == NodeStatus::Down);
    if alloc.holds_resources() && node_is_gone() {
        return Standing::Lost { wanted: !alloc.is_terminal() };
    }
    if !alloc.is_terminal() {
        return if alloc.desired_transition.migrate {
            Standing::Migrating
        } else {
            Standing::Holds
        };
    }
    let purged = job.is_some_and(|job| alloc.job_modify_index < job.create_index);
    if purged || !alloc.next_allocation.is_unset() {
        return Standing::Past;
    }
    let done = job.is_some_and(|job| {
        job.kind.runs_to_completion() && alloc.job_modify_index == job.job_modify_index
    });
    match (alloc.desired_status, alloc.client_status) {
        (DesiredStatus::Run, ClientStatus::Failed) => Standing::Holds,
        (DesiredStatus::Run, ClientStatus::Complete) if done => Standing::Holds,
        (_, ClientStatus::Lost) => Standing::Left,
        _ if alloc.desired_transition.migrate => Standing::Left,
        _ => Standing::Past,
    }
}

/// Whether the scheduler would fill this allocation's slot afresh if it were forgotten.
pub fn holds_its_slot(state: &State, alloc: &Allocation) -> bool {
    let job = state.job(&alloc.job_key()).filter(|job| !job.stop);
    job.is_some_and(|job| {
        (!job.kind.on_every_node() || state.node(alloc.node_id).is_some() || is_finished(alloc))
            && matches!(standing(state, Some(job), alloc), Standing::Holds)
    })
}

fn is_finished(alloc: &Allocation) -> bool {
    alloc.client_status == ClientStatus::Complete
}

fn has_failed(alloc: &Allocation) -> bool {
    alloc.client_status == ClientStatus::Failed
}

fn stop(alloc: &Allocation, description: &str) -> Stop {
    Stop { alloc: alloc.id, description: description.to_owned(), lost: false }
}

/// The number at the end of an allocation's name.
fn slot_of(alloc: &Allocation) -> u32 {
    let number = alloc.name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    number.and_then(|(_, number)| number.parse().ok()).unwrap_or(0)
}

impl Reconciler<'_, '_> {
    /// Stops an allocation that the job has no place for. Finished work keeps its record.
    fn dismiss(&mut self, alloc: &Allocation) {
        if !is_finished(alloc) {
            self.changes.stops.push(stop(alloc, NOT_NEEDED));
        }
    }

    /// How many more allocations may be starting, given those that need no restart.
    fn leeway(&self, up_to_date: &[&Allocation]) -> u32 {
        let unready = |a: &&&Allocation| !a.is_available(self.job.kind) && !is_finished(a);
        match self.group.update.map_or(0, |update| update.max_parallel) {
            0 => u32::MAX,
            limit => limit.saturating_sub(up_to_date.iter().filter(unready).count() as u32),
        }
    }
}
