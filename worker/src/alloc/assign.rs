//! Starts a runner for each allocation, and passes it the servers' updates.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{AllocId, AllocReport, ClientStatus};

use super::allocs::Allocs;
use super::handle::AllocHandle;
use super::runner::Runner;
use crate::assignment::Assignment;
use crate::desired::{DesiredState, Teardown};
use crate::state::Progress;

/// Starts the runners of the allocations that an earlier agent saved.
pub fn restore(
    allocs: &Arc<Allocs>,
    saved: Vec<(Assignment, Progress)>,
    collected: BTreeSet<AllocId>,
) {
    *allocs.collected.lock() = collected.into_iter().map(|id| (id, None)).collect();
    // The lock is held throughout, so that each runner finds its predecessors.
    let mut handles = allocs.handles.lock();
    for (assignment, progress) in saved {
        handles.insert(assignment.id, spawn(allocs, assignment, Some(progress)));
    }
}

/// Starts new allocations, and updates known ones.
pub fn assign(allocs: &Arc<Allocs>, assignments: Vec<Assignment>) {
    let mut handles = allocs.handles.lock();
    for assignment in assignments.into_iter().map(Assignment::trimmed) {
        if let Some(handle) = handles.get(&assignment.id) {
            handle.desired.send_modify(|desired| {
                desired.assignment = Arc::new(assignment.replacing(&desired.assignment));
            });
        } else if let Some(unsaved) = allocs.collected.lock().get(&assignment.id) {
            repeat_last_report(allocs, &assignment, unsaved.clone());
        } else if !assignment.client_status.is_terminal() || allocs.ctx.store.has(assignment.id) {
            handles.insert(assignment.id, spawn(allocs, assignment, None));
            allocs.arrivals.notify_one();
        }
    }
}

/// Resends a collected allocation's last report, which the servers may have missed or lost to a
/// restore.
fn repeat_last_report(allocs: &Allocs, assignment: &Assignment, unsaved: Option<AllocReport>) {
    let Assignment { id, client_status, .. } = assignment;
    if !client_status.is_terminal() {
        let report = unsaved.map_or_else(|| allocs.ctx.store.last_report(*id), Ok);
        allocs.ctx.outbox.put(report.unwrap_or_else(|error| AllocReport {
            id: *id,
            node_id: allocs.ctx.node().id,
            client_status: ClientStatus::Failed,
            client_description: format!("It has ended, and its record is damaged: {error}"),
            ..AllocReport::default()
        }));
    }
}

fn spawn(allocs: &Arc<Allocs>, assignment: Assignment, saved: Option<Progress>) -> AllocHandle {
    let (confirmed, teardown) = (saved.is_none(), Teardown::None);
    let desired = DesiredState { assignment: Arc::new(assignment), confirmed, teardown };
    let (runner, handle) = Runner::new(allocs.clone(), desired, saved);
    tokio::spawn(runner.run());
    handle
}
