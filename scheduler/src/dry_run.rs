//! What submitting a job would do. It is submitted and scheduled in a copy of the state.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    Allocation, DiffKind, Evaluation, GroupDiff, GroupName, GroupUpdates, Job, JobDiff,
    PlacementMetrics, Plan, Timestamp,
};
use drover_storage::{Command, Proposal, Refusal, State};

use crate::random::Random;
use crate::reconcile::runs_the_same;
use crate::{InFlight, schedule};

/// More plans than the largest job needs.
const MAX_PLANS: usize = 64;

/// The first step of the change: what a rolling update does later counts as ignored.
#[derive(Debug, Default)]
pub struct DryRun {
    pub updates: BTreeMap<GroupName, GroupUpdates>,
    pub failed_groups: BTreeMap<GroupName, PlacementMetrics>,
    /// Those that would wait for room, or for a time.
    pub created_evals: Vec<Evaluation>,
    pub preempted: Vec<Arc<Allocation>>,
    pub diff: JobDiff,
    /// What would have to happen before any of this does.
    pub hold_reason: Option<String>,
}

pub fn dry_run(state: &State, job: Arc<Job>, now: Timestamp, seed: u64) -> Result<DryRun, Refusal> {
    let (mut copy, mut random) = (state.clone(), Random::new(seed));
    let mut apply = |copy: &mut State, command| {
        copy.apply_next(Proposal { at: now, seed: random.id(), command })
    };
    let register = |job| Command::RegisterJob {
        job,
        source: None,
        enforce_index: None,
        eval_priority: None,
        preserve: None,
    };
    let mut evals = apply(&mut copy, register(job.clone()))?.evals;
    // For a periodic or parameterized job, it shows what one child would do.
    let mut placed = job.clone();
    if job.is_parent() {
        placed = Arc::new(Job { parameterized_job: None, ..job.launched(Timestamp::NEVER) });
        evals = apply(&mut copy, register(placed.clone()))?.evals;
    }

    let mut run = DryRun { hold_reason: copy.hold_reason(&placed.key()), ..DryRun::default() };
    copy.remove_gate(&placed.key());
    run.updates
        .extend(job.task_groups.iter().map(|group| (group.name.clone(), Default::default())));
    for _ in 0..MAX_PLANS {
        let open = evals.first().and_then(|id| copy.eval(*id)).filter(|eval| eval.is_open());
        let Some(eval) = open.cloned() else { break };
        let plan = schedule(&copy, &InFlight::default(), &eval, now, seed ^ copy.index()).plan;
        run.count(&copy, &plan);
        let waiting = plan.evals.iter().filter(|other| other.id != eval.id && other.is_open());
        run.created_evals.extend(waiting.cloned());
        apply(&mut copy, Command::ApplyPlans(vec![plan]))?;
    }
    if let Some(eval) = evals.first().and_then(|id| copy.eval(*id)) {
        run.count_unplaced(&copy, &placed, eval);
        run.failed_groups = eval.failed_groups.clone();
    }
    for alloc in state.job_allocs(&job.key()).filter(|alloc| !alloc.is_terminal()) {
        if copy.alloc(alloc.id).is_some_and(|a| a.alloc_modify_index == alloc.alloc_modify_index) {
            run.of(&alloc.task_group).ignore += 1;
        }
    }

    let old = state.job(&job.key()).map(|old| &**old);
    run.diff = job.diff_from(old);
    for group in &mut run.diff.task_groups {
        annotate(group, run.updates.get(&*group.own.name), old, &job);
    }
    Ok(run)
}

impl DryRun {
    fn of(&mut self, group: &GroupName) -> &mut GroupUpdates {
        self.updates.entry(group.clone()).or_default()
    }

    fn count(&mut self, state: &State, plan: &Plan) {
        for alloc in plan.stops.iter().filter_map(|stop| state.alloc(stop.alloc)) {
            let updates = self.of(&alloc.task_group);
            *if alloc.desired_transition.migrate {
                &mut updates.migrate
            } else {
                &mut updates.stop
            } += 1;
        }
        for alloc in plan.in_place.iter().filter_map(|id| state.alloc(*id)) {
            self.of(&alloc.task_group).in_place_update += 1;
        }
        for placement in &plan.placements {
            let victims = placement.alloc.preempted_allocations.iter();
            let live = victims.filter_map(|id| state.alloc(*id)).filter(|a| !a.is_terminal());
            self.preempted.extend(live.clone().cloned());
            let updates = self.of(&placement.alloc.task_group);
            updates.preemptions += live.count() as u32;
            match state.alloc(placement.alloc.previous_allocation).filter(|a| !a.is_terminal()) {
                _ if placement.alloc.is_canary() => updates.canary += 1,
                Some(_) if placement.replaces.is_some() => updates.destructive_update += 1,
                Some(previous) if previous.desired_transition.migrate => {}
                _ => updates.place += 1,
            }
        }
    }

    /// What finds no room is still a change that the job asks for.
    fn count_unplaced(&mut self, after: &State, job: &Job, eval: &Evaluation) {
        let deployment = after.current_deployment(&job.key());
        for group in &job.task_groups {
            let queued = eval.queued_allocations.get(&group.name).copied().unwrap_or(0);
            let live = (after.job_allocs(&job.key()))
                .filter(|a| a.task_group == group.name && !a.is_terminal() && !a.is_canary());
            let vacant = match job.kind.on_every_node() {
                true => queued,
                false => queued.min(group.count.saturating_sub(live.count() as u32)),
            };
            let rollout = deployment.and_then(|deployment| deployment.task_groups.get(&group.name));
            let updates = self.of(&group.name);
            updates.place += vacant;
            if rollout.is_some_and(|rollout| rollout.awaits_promotion()) {
                updates.canary += queued - vacant;
            } else {
                updates.destructive_update += queued - vacant;
            }
        }
    }
}

/// Says what each difference forces, in the words that the CLI colours by.
fn annotate(diff: &mut GroupDiff, updates: Option<&GroupUpdates>, old: Option<&Job>, new: &Job) {
    let counts = updates.copied().unwrap_or_default();
    let labelled = [
        ("ignore", counts.ignore),
        ("create", counts.place),
        ("migrate", counts.migrate),
        ("destroy", counts.stop),
        ("in-place update", counts.in_place_update),
        ("create/destroy update", counts.destructive_update),
        ("canary", counts.canary),
    ];
    diff.updates.extend(labelled.into_iter().filter(|(_, n)| *n > 0).map(|(l, n)| (l.into(), n)));

    let [old, new] = [old, Some(new)].map(|job| Some((job?, &**job?.group(&diff.own.name)?)));
    let [before, after] = [old, new].map(|side| side.map_or(0, |(_, group)| group.count));
    if let Some(count) = diff.own.fields.iter_mut().find(|f| f.name == "Count" && before != after) {
        count
            .annotations
            .push(if before < after { "forces create" } else { "forces destroy" }.into());
    }
    let restarts = old.zip(new).is_none_or(|(old, new)| !runs_the_same(old, new));
    for task in &mut diff.tasks {
        task.annotations.push(String::from(match task.own.kind {
            DiffKind::Unchanged => continue,
            DiffKind::Added => "forces create",
            DiffKind::Deleted => "forces destroy",
            DiffKind::Edited if restarts => "forces create/destroy update",
            DiffKind::Edited => "forces in-place update",
        }));
    }
}
