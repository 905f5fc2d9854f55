//! Compares a job with its allocations, and says what has to change. It chooses no nodes.
//!
//! | Part | Question |
//! |---|---|
//! | `classify` | What does each allocation mean for its slot? |
//! | `counted`, `system` | Which slots are empty, surplus or outdated? |
//! | `surplus` | Which ones stop when a group has too many? |
//! | `update` | Can an allocation take on the new version without a restart? |
//! | `rollout` | How far does the deployment let an update go? |
//! | `reschedule`, `disconnect` | What becomes of one that failed, or was cut off? |
//! | `backoff` | How long does a replacement wait if no policy says? |
//! | `followup` | When does the job need another look? |

mod backoff;
mod classify;
mod counted;
mod disconnect;
mod followup;
mod reschedule;
mod rollout;
mod surplus;
mod system;
mod update;

use std::collections::{BTreeMap, HashSet};

use drover_model::{
    AllocId, Allocation, ClientStatus, Deployment, Evaluation, Job, Node, NodeId,
    RescheduleTracker, Slot, Stop, TaskGroup, Timestamp, Trigger,
};
use drover_storage::State;

pub use self::classify::holds_its_slot;
use self::classify::{AllocClass, GroupAllocs, classify};
pub use self::followup::{FOLLOWUP_WINDOW, Followups};
pub use self::update::runs_the_same;

const NOT_NEEDED: &str = "alloc not needed due to job update";
const UPDATING: &str = "alloc is being updated due to job update";
const MIGRATING: &str = "alloc is being migrated";
const NODE_DRAINING: &str = "alloc not needed as node is tainted";
const LOST: &str = "alloc is lost since its node is down";
const RESCHEDULED: &str = "alloc was rescheduled because it failed";

#[derive(Default)]
pub struct Reconciled<'a> {
    pub stops: Vec<Stop>,
    pub in_place: Vec<AllocId>,
    pub reconnected: Vec<AllocId>,
    /// That of the job's version, with what each group wants of it. A new one has no ID yet.
    pub deployment: Option<Deployment>,
    pub followups: Followups,
    pub demands: Vec<GroupRequest<'a>>,
    /// The version is only kept running, while a later one is held back.
    is_superseded: bool,
}

/// Allocations that one group lacks. While its update is held back, it may have several demands.
pub struct GroupRequest<'a> {
    /// The version to place.
    pub job: &'a Job,
    pub group: &'a TaskGroup,
    pub canaries: bool,
    /// In the order in which to place them.
    pub wants: Vec<PlacementRequest<'a>>,
    /// Further vacancies, beyond what one plan can fill.
    pub unlisted: u32,
    /// How many more allocations may be starting before a rolling update has to wait.
    pub leeway: u32,
}

pub struct PlacementRequest<'a> {
    pub slot: Slot,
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
    /// This allocation runs on until its replacement is healthy.
    StartFirst(&'a Allocation),
}

impl<'a> Cause<'a> {
    pub fn previous(&self) -> Option<&'a Allocation> {
        match self {
            Self::Vacancy(previous) => *previous,
            Self::Failure(previous, _) | Self::Update(previous) => Some(previous),
            // A client starts an allocation only once the one that it follows has stopped.
            Self::StartFirst(_) => None,
        }
    }

    /// The only node that will do, if a rebalance asks for the placement.
    pub fn destination(&self) -> Option<NodeId> {
        if let Self::StartFirst(original) = self {
            original.desired_transition.move_to
        } else {
            None
        }
    }

    /// The stop that happens only if the placement does.
    pub fn replaces(&self) -> Option<Stop> {
        match self {
            Self::Vacancy(_) | Self::StartFirst(_) => None,
            Self::Failure(previous, _) => Some(stop(previous, RESCHEDULED)),
            Self::Update(previous) => Some(stop(previous, UPDATING)),
        }
    }

    pub fn tracker(&self) -> Option<&RescheduleTracker> {
        match self {
            Self::Vacancy(previous) => (*previous)?.reschedule_tracker.as_ref(),
            Self::Failure(_, tracker) => Some(tracker),
            Self::Update(_) | Self::StartFirst(_) => None,
        }
    }

    /// Whether it interrupts running work, and so has to wait for leeway.
    pub fn interrupts(&self) -> bool {
        matches!(self, Self::Update(previous) if previous.client_status == ClientStatus::Running)
    }
}

/// `job` is the version to run. There is none if the job is stopped, purged or waiting to start.
pub fn reconcile<'a>(
    state: &'a State,
    eval: &'a Evaluation,
    job: Option<&'a Job>,
    now: Timestamp,
) -> Reconciled<'a> {
    let is_superseded = state.is_held(&eval.job_key());
    let deployment = job.and_then(|job| rollout::deployment(state, eval, job, is_superseded));
    let mut changes = Reconciled { deployment, is_superseded, ..Reconciled::default() };
    let mut groups = BTreeMap::<&str, GroupAllocs>::new();
    for alloc in state.job_allocs(&eval.job_key()) {
        let class = classify(state, job, alloc, now);
        if let AllocClass::Lost { .. } = class {
            changes.stops.push(Stop { lost: true, ..stop(alloc, LOST) });
        }
        let Some(job) = job.filter(|job| job.group(&alloc.task_group).is_some()) else {
            let is_present = matches!(
                class,
                AllocClass::FillsSlot | AllocClass::Migrating | AllocClass::AwaitingReplacement
            );
            if is_present && !is_finished(alloc) {
                changes.stops.push(stop(alloc, NOT_NEEDED));
            }
            continue;
        };
        let members = groups.entry(&alloc.task_group).or_default();
        let mut look_again = |due| {
            changes.followups.expect(state, alloc, Trigger::DisconnectTimeout, due);
        };
        let is_followed = !alloc.next_allocation.is_unset();
        match class {
            AllocClass::FillsSlot => members.holders.push(alloc),
            AllocClass::Migrating => {
                let drains = state.node(alloc.node_id).is_some_and(|n| n.drain_strategy.is_some());
                let moves = !(drains && job.kind.on_every_node());
                changes.stops.push(stop(alloc, if moves { MIGRATING } else { NODE_DRAINING }));
                members.leaving.push(alloc);
            }
            AllocClass::AwaitingReplacement => members.starting_first.push(alloc),
            AllocClass::Irreplaceable => members.awaited.push(alloc),
            AllocClass::Reconnecting { lost_at } => {
                look_again(lost_at);
                members.awaited.push(alloc);
            }
            AllocClass::Disconnected { replaced_at, .. } if now < replaced_at && !is_followed => {
                look_again(replaced_at);
                members.awaited.push(alloc);
            }
            AllocClass::Disconnected { lost_at, .. } => {
                look_again(lost_at);
                members.leaving.extend((!is_followed).then_some(&**alloc));
            }
            AllocClass::Lost { wanted: true } | AllocClass::Vacated if !is_followed => {
                match disconnect::stops_itself_at(state, alloc, now) {
                    Some(due) if !job.kind.on_every_node() => {
                        look_again(due);
                        members.awaited.push(alloc);
                    }
                    _ if alloc.is_terminal() => members.left.push(alloc),
                    _ => members.leaving.push(alloc),
                }
            }
            AllocClass::Lost { .. } | AllocClass::Vacated | AllocClass::Ignored => {}
        }
    }

    let Some(job) = job else { return changes };
    for group in &job.task_groups {
        let members = groups.remove(&*group.name).unwrap_or_default();
        let reconciler = Reconciler { state, eval, job, group, now, changes: &mut changes };
        if job.kind.on_every_node() {
            reconciler.on_every_node(members);
        } else {
            reconciler.counted(members);
        }
    }
    if is_superseded {
        // An update in place is always to the current version.
        changes.in_place.clear();
    }
    if job.is_step_run() {
        fill_slots_once(state, job, &mut changes.demands);
    }
    changes
}

/// An allocation of a step that is lost, evicted or moved may have done its work all the same.
fn fill_slots_once(state: &State, run: &Job, demands: &mut [GroupRequest]) {
    let used: HashSet<_> =
        state.job_allocs(&run.key()).map(|a| (&a.task_group, a.slot())).collect();
    for GroupRequest { group, wants, .. } in demands {
        wants.retain(|want| !used.contains(&(&group.name, want.slot)));
    }
}

/// The work on one group.
struct Reconciler<'a, 'c> {
    state: &'a State,
    eval: &'a Evaluation,
    job: &'a Job,
    group: &'a TaskGroup,
    now: Timestamp,
    changes: &'c mut Reconciled<'a>,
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

impl Reconciler<'_, '_> {
    /// Stops an allocation that the job has no place for. Finished work keeps its record.
    fn dismiss(&mut self, alloc: &Allocation) {
        if !self.is_done(alloc) {
            self.changes.stops.push(stop(alloc, NOT_NEEDED));
        }
    }

    fn is_done(&self, alloc: &Allocation) -> bool {
        is_finished(alloc) && self.job.kind.runs_to_completion()
    }

    fn is_current(&self, alloc: &Allocation) -> bool {
        alloc.job_modify_index == self.job.job_modify_index
    }
}
