//! Completes the evaluation, and creates or cancels the job's others.

use std::collections::HashSet;

use drover_model::{AllocId, EvalId, EvalStatus, Evaluation, Job, Plan, Time, Timestamp, Trigger};
use drover_storage::State;

use crate::place::Unplaced;
use crate::random::Random;
use crate::reconcile::{FOLLOWUP_WINDOW, Followups};

const BLOCKED: &str = "created to place remaining allocations";
const DELAYED: &str = "created for delayed rescheduling";
const TIMES_OUT: &str = "created for delayed disconnect timeout";
const SUPERSEDED: &str = "canceled after more recent eval was processed";

pub struct EvalUpdater<'a> {
    pub state: &'a State,
    pub eval: &'a Evaluation,
    /// `None` if the job is stopped or purged.
    pub job: Option<&'a Job>,
    pub now: Timestamp,
    pub random: Random,
}

impl EvalUpdater<'_> {
    pub fn record(mut self, plan: &mut Plan, followups: Followups, left: Unplaced) {
        let waiting = self.job.filter(|_| left.queued.values().any(|queued| *queued > 0));
        let stays_blocked = waiting.is_some() && self.eval.status == EvalStatus::Blocked;
        let is_over_quota = left.reasons.values().any(|why| !why.quota_exhausted.is_empty());
        let quota = self.state.quota_name(&plan.job.namespace).filter(|_| is_over_quota);
        let quota_limit_reached = quota.cloned().unwrap_or_default();
        let is_news = !plan.is_empty()
            || !followups.lacking.is_empty()
            || quota_limit_reached != self.eval.quota_limit_reached;
        if stays_blocked && !is_news && left.queued == self.eval.queued_allocations {
            return;
        }

        let stored = || self.state.current_deployment(&plan.job).map(|known| known.id);
        let deployment = plan.deployment.as_ref().map(|planned| planned.id).or_else(stored);
        let mut own = Evaluation {
            deployment_id: deployment.unwrap_or_default(),
            snapshot_index: self.state.index(),
            queued_allocations: left.queued,
            failed_groups: left.reasons,
            quota_limit_reached,
            ..self.eval.clone()
        };
        let blocked = waiting.filter(|_| !stays_blocked).map(|job| self.blocked(job, &own));
        if !stays_blocked {
            own.status = EvalStatus::Complete;
            own.status_description.clear();
            own.blocked_eval = blocked.as_ref().map(|blocked| blocked.id).unwrap_or_default();
        }
        let canceled = self.superseded(own.blocked_eval, &followups.awaited);
        plan.evals.extend([own].into_iter().chain(blocked).chain(canceled));
        if let Some(job) = self.job {
            self.follow_up(job, plan, followups.lacking);
        }
    }

    /// The job's one blocked evaluation, brought up to date with what `own` found.
    fn blocked(&mut self, job: &Job, own: &Evaluation) -> Evaluation {
        let mut open = self.state.open_job_evals(&job.key());
        let existing = open.find(|eval| eval.status == EvalStatus::Blocked);
        let (id, created) = match existing {
            Some(existing) => (existing.id, existing.create_time),
            None => (self.random.id(), self.now),
        };
        Evaluation {
            status: EvalStatus::Blocked,
            status_description: BLOCKED.to_owned(),
            priority: own.priority,
            previous_eval: own.id,
            snapshot_index: own.snapshot_index,
            queued_allocations: own.queued_allocations.clone(),
            failed_groups: own.failed_groups.clone(),
            quota_limit_reached: own.quota_limit_reached.clone(),
            ..Evaluation::new(id, job, Trigger::QueuedAllocs, created)
        }
    }

    /// The job's other open evaluations, whose work this one has done or found needless.
    fn superseded(&self, blocked: EvalId, awaited: &HashSet<EvalId>) -> Vec<Evaluation> {
        (self.state.open_job_evals(&self.eval.job_key()))
            .filter(|other| other.id != self.eval.id && other.id != blocked)
            .filter(|other| !awaited.contains(&other.id))
            .map(|other| Evaluation {
                status: EvalStatus::Canceled,
                status_description: SUPERSEDED.to_owned(),
                ..Evaluation::clone(other)
            })
            .collect()
    }

    fn follow_up(
        &mut self,
        job: &Job,
        plan: &mut Plan,
        mut delayed: Vec<(Trigger, Timestamp, AllocId)>,
    ) {
        delayed.sort();
        let mut rest = &delayed[..];
        while let Some(&(trigger, first, _)) = rest.first() {
            let last = (trigger, first + FOLLOWUP_WINDOW, AllocId::MAX);
            let batch;
            (batch, rest) = rest.split_at(rest.partition_point(|entry| *entry <= last));
            let description = if trigger == Trigger::AllocFailure { DELAYED } else { TIMES_OUT };
            let eval = Evaluation {
                status_description: description.to_owned(),
                wait_until: Time(batch.last().map_or(first, |(_, due, _)| *due)),
                previous_eval: self.eval.id,
                ..Evaluation::new(self.random.id(), job, trigger, self.now)
            };
            plan.followups.extend(batch.iter().map(|(.., alloc)| (*alloc, eval.id)));
            plan.evals.push(eval);
        }
    }
}
