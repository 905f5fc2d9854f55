//! Sorts a job's allocations by what they mean for their slots.

use drover_model::{Allocation, ClientStatus, DesiredStatus, Job, Timestamp};
use drover_storage::State;

use super::{disconnect, is_finished};

#[derive(Clone, Copy)]
pub enum AllocClass {
    /// It fills its slot: it is live, or done for good, or crashed and yet to be replaced.
    FillsSlot,
    Migrating,
    /// It runs on until a drain or a rebalance finds its replacement healthy.
    AwaitingReplacement,
    /// It is cut off. Unless it returns, it is replaced at the one time and lost at the other.
    Disconnected {
        replaced_at: Timestamp,
        lost_at: Timestamp,
    },
    /// Its node is back, and has until this time to report it.
    Reconnecting {
        lost_at: Timestamp,
    },
    /// It is cut off, and must not be replaced.
    Irreplaceable,
    /// It holds resources on a node that is down or removed.
    Lost {
        wanted: bool,
    },
    /// It was moved or lost, and nothing has followed it yet.
    Vacated,
    Ignored,
}

/// `job` is `None` if it is stopped or purged.
pub fn classify(
    state: &State,
    job: Option<&Job>,
    alloc: &Allocation,
    now: Timestamp,
) -> AllocClass {
    if alloc.holds_resources() && state.is_cut_off(alloc) {
        let wanted = !alloc.is_terminal();
        let has_place =
            job.and_then(|job| job.group(&alloc.task_group)).is_some_and(|group| group.count > 0);
        let absence = disconnect::absence(state, alloc, now).filter(|_| wanted && has_place);
        return absence.unwrap_or(AllocClass::Lost { wanted });
    }
    if !alloc.is_terminal() {
        return match alloc.desired_transition {
            transition if transition.migrate => AllocClass::Migrating,
            transition if transition.start_first => AllocClass::AwaitingReplacement,
            _ => AllocClass::FillsSlot,
        };
    }
    let purged = job.is_some_and(|job| alloc.job_modify_index < job.create_index);
    if purged || !alloc.next_allocation.is_unset() {
        return AllocClass::Ignored;
    }
    // One that completed under an earlier version has no bearing on this one.
    let is_recent = job.is_some_and(|job| {
        alloc.job_modify_index == job.job_modify_index
            || (!job.kind.runs_to_completion() && alloc.create_index > job.job_modify_index)
    });
    match (alloc.desired_status, alloc.client_status) {
        (DesiredStatus::Run, ClientStatus::Failed) => AllocClass::FillsSlot,
        (DesiredStatus::Run, ClientStatus::Complete) if is_recent => AllocClass::FillsSlot,
        (_, ClientStatus::Lost) => AllocClass::Vacated,
        _ if alloc.desired_transition.migrate => AllocClass::Vacated,
        _ => AllocClass::Ignored,
    }
}

/// Whether the scheduler would fill this ended allocation's slot afresh if it were forgotten.
pub fn holds_its_slot(state: &State, alloc: &Allocation) -> bool {
    let job = state.serving_version(&alloc.job_key());
    let has_followup = || state.eval(alloc.followup_eval_id).is_some_and(|eval| eval.is_open());
    job.is_some_and(|job| match classify(state, Some(job), alloc, alloc.modify_time) {
        _ if job.is_step_run() => true,
        // Its successor waits for the back-off.
        AllocClass::FillsSlot if is_finished(alloc) && !job.kind.runs_to_completion() => {
            has_followup()
        }
        AllocClass::FillsSlot => {
            !job.kind.on_every_node() || state.node(alloc.node_id).is_some() || is_finished(alloc)
        }
        // Its successor waits for `stop_on_client_after`.
        AllocClass::Vacated => has_followup(),
        _ => false,
    })
}

/// The allocations that bear on what a group needs.
#[derive(Default)]
pub struct GroupAllocs<'a> {
    pub holders: Vec<&'a Allocation>,
    /// Those whose slots are kept for them while they are cut off.
    pub awaited: Vec<&'a Allocation>,
    /// Those that want a successor from now on.
    pub leaving: Vec<&'a Allocation>,
    /// The same, for a successor that does not wait for them to stop.
    pub starting_first: Vec<&'a Allocation>,
    /// Those that want a successor from an earlier time.
    pub left: Vec<&'a Allocation>,
}

impl<'a> GroupAllocs<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a Allocation> {
        let Self { holders, awaited, leaving, starting_first, left } = self;
        [holders, awaited, leaving, starting_first, left].into_iter().flatten().copied()
    }

    pub fn split_off(&mut self, goes: impl Fn(&Allocation) -> bool) -> Self {
        let take = |list: &mut Vec<&'a Allocation>| list.extract_if(.., |a| goes(a)).collect();
        Self {
            holders: take(&mut self.holders),
            awaited: take(&mut self.awaited),
            leaving: take(&mut self.leaving),
            starting_first: take(&mut self.starting_first),
            left: take(&mut self.left),
        }
    }
}
