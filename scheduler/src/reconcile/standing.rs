//! Sorts a job's allocations by what they mean for their slots.

use drover_model::{Allocation, ClientStatus, DesiredStatus, Job, Timestamp};
use drover_storage::State;

use super::{disconnect, is_finished};

#[derive(Clone, Copy)]
pub enum Standing {
    /// It fills its slot: it is live, or done for good, or crashed and yet to be replaced.
    Holds,
    Migrating,
    /// It runs on until a drain finds its replacement healthy.
    HandingOver,
    /// It is cut off. Unless it returns, it is replaced at the one time and lost at the other.
    Away {
        replaced_at: Timestamp,
        lost_at: Timestamp,
    },
    /// Its node is back, and has until this time to report it.
    Returning {
        lost_at: Timestamp,
    },
    /// It is cut off, and must not be replaced.
    Irreplaceable,
    /// It holds resources on a node that is down or removed.
    Lost {
        wanted: bool,
    },
    /// It was moved or lost, and nothing has followed it yet.
    Left,
    Past,
}

/// `job` is `None` if it is stopped or purged.
pub fn standing(state: &State, job: Option<&Job>, alloc: &Allocation, now: Timestamp) -> Standing {
    if alloc.holds_resources() && state.is_cut_off(alloc) {
        let wanted = !alloc.is_terminal();
        let has_place =
            job.and_then(|job| job.group(&alloc.task_group)).is_some_and(|group| group.count > 0);
        let absence = disconnect::absence(state, alloc, now).filter(|_| wanted && has_place);
        return absence.unwrap_or(Standing::Lost { wanted });
    }
    if !alloc.is_terminal() {
        return match alloc.desired_transition {
            transition if transition.migrate => Standing::Migrating,
            transition if transition.hand_over => Standing::HandingOver,
            _ => Standing::Holds,
        };
    }
    let purged = job.is_some_and(|job| alloc.job_modify_index < job.create_index);
    if purged || !alloc.next_allocation.is_unset() {
        return Standing::Past;
    }
    // One that completed under an earlier version has no bearing on this one.
    let is_recent = job.is_some_and(|job| {
        alloc.job_modify_index == job.job_modify_index
            || (!job.kind.runs_to_completion() && alloc.create_index > job.job_modify_index)
    });
    match (alloc.desired_status, alloc.client_status) {
        (DesiredStatus::Run, ClientStatus::Failed) => Standing::Holds,
        (DesiredStatus::Run, ClientStatus::Complete) if is_recent => Standing::Holds,
        (_, ClientStatus::Lost) => Standing::Left,
        _ if alloc.desired_transition.migrate => Standing::Left,
        _ => Standing::Past,
    }
}

/// Whether the scheduler would fill this ended allocation's slot afresh if it were forgotten.
pub fn holds_its_slot(state: &State, alloc: &Allocation) -> bool {
    let job = state.job(&alloc.job_key()).filter(|job| !job.stop);
    let has_followup = || state.eval(alloc.followup_eval_id).is_some_and(|eval| eval.is_open());
    job.is_some_and(|job| match standing(state, Some(job), alloc, alloc.modify_time) {
        // Its successor waits for the back-off.
        Standing::Holds if is_finished(alloc) && !job.kind.runs_to_completion() => has_followup(),
        Standing::Holds => {
            !job.kind.on_every_node() || state.node(alloc.node_id).is_some() || is_finished(alloc)
        }
        // Its successor waits for `stop_on_client_after`.
        Standing::Left => has_followup(),
        _ => false,
    })
}

/// The allocations that bear on what a group needs.
#[derive(Default)]
pub struct Members<'a> {
    pub holders: Vec<&'a Allocation>,
    /// Those whose slots are kept for them while they are cut off.
    pub awaited: Vec<&'a Allocation>,
    /// Those that want a successor from now on.
    pub leaving: Vec<&'a Allocation>,
    /// The same, for a successor that does not wait for them to stop.
    pub handing_over: Vec<&'a Allocation>,
    /// Those that want a successor from an earlier time.
    pub left: Vec<&'a Allocation>,
}

impl<'a> Members<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a Allocation> {
        let Self { holders, awaited, leaving, handing_over, left } = self;
        [holders, awaited, leaving, handing_over, left].into_iter().flatten().copied()
    }

    pub fn split_off(&mut self, goes: impl Fn(&Allocation) -> bool) -> Self {
        let take = |list: &mut Vec<&'a Allocation>| list.extract_if(.., |a| goes(a)).collect();
        Self {
            holders: take(&mut self.holders),
            awaited: take(&mut self.awaited),
            leaving: take(&mut self.leaving),
            handing_over: take(&mut self.handing_over),
            left: take(&mut self.left),
        }
    }
}
