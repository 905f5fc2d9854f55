//! Chooses what the cluster can forget.

use std::collections::HashSet;

use drover_model::{
    Allocation, ClientStatus, Deployment, JobStatus, JobType, Node, Span, Timestamp,
};
use drover_storage::{Garbage, JobRecord, State};

use crate::reconcile::holds_its_slot;

/// The most things that one call chooses.
pub const MAX_GARBAGE: usize = 4_096;

/// How long each kind of thing is kept after it ends. The default, all zero, is `system gc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thresholds {
    pub node: Span,
    pub job: Span,
    /// For evaluations, allocations and deployments.
    pub eval: Span,
    /// The same for batch and sysbatch jobs.
    pub batch_eval: Span,
}

/// Some of what may be forgotten. Commit it and call again, until nothing is left.
pub fn garbage(state: &State, now: Timestamp, thresholds: &Thresholds) -> Garbage {
    let collector = Collector { state, now, thresholds };
    let mut garbage = Garbage::default();

    // A job takes its allocations and evaluations with it, so nothing else is chosen beside jobs.
    let mut rows = 0;
    for record in state.job_records(..).filter(|record| collector.job_is_over(record)) {
        garbage.jobs.push((record.key.clone(), record.modify_index));
        rows += 1 + state.job_allocs(&record.key).count() + state.job_evals(&record.key).count();
        if rows >= MAX_GARBAGE {
            break;
        }
    }
    if rows > 0 {
        return garbage;
    }

    let mut referenced = HashSet::new();
    for alloc in state.allocs(..) {
        if !collector.alloc_is_over(alloc) {
            referenced.extend([alloc.eval_id, alloc.followup_eval_id]);
            continue;
        }
        garbage.allocs.push(alloc.id);
        if garbage.allocs.len() == MAX_GARBAGE {
            return garbage;
        }
    }

    let room = MAX_GARBAGE - garbage.allocs.len();
    let evals = (state.evals(..).filter(|eval| !eval.is_open() && !referenced.contains(&eval.id)))
        .filter(|eval| collector.has_aged(eval.modify_time, collector.eval_threshold(eval.kind)));
    garbage.evals = evals.map(|eval| eval.id).take(room).collect();

    let nodes = state.nodes(..).filter(|node| collector.node_is_over(node));
    let room = room - garbage.evals.len();
    garbage.nodes = nodes.map(|node| node.id).take(room).collect();

    let deployments = state.deployments(..).filter(|found| collector.deployment_is_over(found));
    garbage.deployments = deployments.map(|d| d.id).take(room - garbage.nodes.len()).collect();
    garbage
}

struct Collector<'a> {
    state: &'a State,
    now: Timestamp,
    thresholds: &'a Thresholds,
}

impl Collector<'_> {
    fn has_aged(&self, since: Timestamp, threshold: Span) -> bool {
        (self.now - since).max(Span::ZERO) >= threshold
    }

    fn eval_threshold(&self, kind: JobType) -> Span {
        if kind.runs_to_completion() { self.thresholds.batch_eval } else { self.thresholds.eval }
    }

    /// A service that is dead but not stopped is kept, since someone still wants it to run.
    fn job_is_over(&self, record: &JobRecord) -> bool {
        let (state, key) = (self.state, &record.key);
        let is_old = |time| self.has_aged(time, self.thresholds.job);
        record.status == JobStatus::Dead
            && is_old(record.modify_time)
            && state.job(key).is_some_and(|job| job.stop || job.kind.runs_to_completion())
            && !state.is_kept_for_claims(key)
            && !state.is_kept_for_dependents(key)
            && state.job_history(key).all(|job| job.version_tag.is_none())
            && state.job_evals(key).all(|eval| !eval.is_open() && is_old(eval.modify_time))
            && state.job_allocs(key).all(|a| !a.holds_resources() && is_old(a.modify_time))
    }

    fn alloc_is_over(&self, alloc: &Allocation) -> bool {
        if alloc.holds_resources() {
            return false;
        }
        let kind = self.state.job_of(alloc).map(|job| job.kind).unwrap_or_default();
        // A client deletes the disk of a forgotten allocation, which its successor may be copying.
        let successor = self.state.alloc(alloc.next_allocation);
        self.has_aged(alloc.modify_time, self.eval_threshold(kind))
            && successor.is_none_or(|next| next.client_status != ClientStatus::Pending)
            && !holds_its_slot(self.state, alloc)
            && !self.has_disk_to_hand_on(alloc)
    }

    /// Whether it may have the only copy of a disk, for a replacement that still waits for room.
    fn has_disk_to_hand_on(&self, alloc: &Allocation) -> bool {
        let key = alloc.job_key();
        let job = self.state.serving_version(&key).or_else(|| self.state.job(&key));
        let group = job.and_then(|job| job.group(&alloc.task_group));
        alloc.next_allocation.is_unset()
            && group
                .is_some_and(|group| group.ephemeral_disk.sticky || group.ephemeral_disk.migrate)
            && self.state.open_job_evals(&key).next().is_some()
    }

    /// The current version's deployment is kept, since a failed one is what holds its update back.
    /// So is that of the version which stays while the current one waits.
    fn deployment_is_over(&self, deployment: &Deployment) -> bool {
        let current = self.state.current_deployment(&deployment.job_key());
        let serving = self.state.serving_version(&deployment.job_key());
        current.is_none_or(|current| current.id != deployment.id)
            && serving.is_none_or(|job| job.job_modify_index != deployment.job_modify_index)
            && self.has_aged(deployment.modify_time, self.thresholds.eval)
            && self.state.deployment_allocs(deployment).all(|alloc| alloc.is_terminal())
    }

    fn node_is_over(&self, node: &Node) -> bool {
        node.status.is_silent()
            && self
                .has_aged(Timestamp::from_unix_secs(node.status_updated_at), self.thresholds.node)
            && !self.state.node_allocs(node.id).any(|alloc| alloc.holds_resources())
    }
}
