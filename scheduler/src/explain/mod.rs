//! Says why a job's allocations are not placed, by asking every node to take one more.

mod csi;
mod obstacle;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use drover_model::{
    Allocation, ClientStatus, DesiredStatus, EvalStatus, Explanation, GroupExplanation, GroupName,
    Job, NearMiss, Node, PlacementMetrics, Reason, Slot, Stop, TaskGroup, Usage, WorkerFeature,
};
use drover_storage::{Ledger, State};

use self::obstacle::{NodeExplainer, Obstacle};
use crate::filter::Filter;
use crate::offer::Ask;
use crate::peers::{Peers, residents};
use crate::random::Random;
use crate::reconcile::reconcile;
use crate::{InFlight, place};

const MAX_REASONS: usize = 32;
const MAX_CLOSEST: usize = 5;

/// It takes time in proportion to the nodes, for each group that lacks an allocation.
pub fn explain(state: &State, job: &Job) -> Explanation {
    let runs = !job.stop && !job.is_parent();
    let notes = [
        (job.stop, "the job is stopped"),
        (job.is_parent(), "a periodic or parameterized job runs only through its children"),
        (state.scheduler_config().pause_eval_broker, "an operator has paused the scheduler"),
        (runs && state.node_count() == 0, "no node is registered"),
    ];
    let mut notes = Vec::from_iter(notes.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    if let Err(why) = state.check_namespace_limits(job) {
        notes.push(format!("it cannot be started, launched or scaled up: {why}"));
    }
    let key = job.key();
    notes.extend(state.hold_reason(&key));
    let serving = state.serving_version(&key).filter(|_| runs);
    let mut unplaced = serving.and_then(|job| unplaced_under_quota(state, job)).unwrap_or_default();
    let groups = serving.iter().flat_map(|job| job.task_groups.iter().map(move |it| (job, it)));
    let groups = groups.map(|(job, group)| {
        let mut explanation = explain_group(state, job, group);
        explanation.notes.extend(unplaced.remove(&group.name).unwrap_or_default().quota_exhausted);
        explanation
    });
    Explanation {
        job_id: job.id.clone(),
        namespace: job.namespace.clone(),
        notes,
        held: state.is_held(&key),
        groups: groups.collect(),
    }
}

/// What the scheduler would say now of a blocked job that has a quota. The figures in its evaluation
/// are from when that was written.
fn unplaced_under_quota(state: &State, job: &Job) -> Option<BTreeMap<GroupName, PlacementMetrics>> {
    state.quota_limit(&job.namespace)?;
    let eval = state.open_job_evals(&job.key()).find(|eval| eval.status == EvalStatus::Blocked)?;
    let changes = reconcile(state, eval, Some(job), eval.modify_time);
    let (in_flight, random) = (InFlight::default(), &mut Random::new(0));
    let placed =
        place::place(state, &in_flight, job, eval.id, &changes.stops, changes.demands, random);
    Some(placed.unplaced.reasons)
}

fn explain_group(state: &State, job: &Job, group: &TaskGroup) -> GroupExplanation {
    let allocs: Vec<_> = (state.job_allocs(&job.key()).map(|alloc| &**alloc))
        .filter(|alloc| {
            alloc.task_group == group.name && alloc.job_modify_index >= job.create_index
        })
        .collect();
    let summary = state.job_summary(&job.key()).unwrap_or_default();
    let mut explanation = GroupExplanation {
        name: group.name.clone(),
        placed: allocs.iter().filter(|alloc| !alloc.is_terminal()).count() as u32,
        queued: summary.get(&group.name).map_or(0, |counts| counts.queued),
        notes: [failure_notes(state, &allocs), csi::notes(state, &allocs)].concat(),
        ..GroupExplanation::default()
    };
    if explanation.queued > 0 || (job.kind.on_every_node() && group.count > 0) {
        survey(state, job, group, &allocs, &mut explanation);
        let has_consul = |node: &Node| node.attributes.contains_key("consul.version");
        if WorkerFeature::Consul.first_use(group).is_some()
            && !state.nodes(..).any(|node| has_consul(node))
        {
            explanation.notes.push(format!("no node has Consul. {}", WorkerFeature::CONSUL_HINT));
        }
    }
    explanation
}

/// What became of the failed allocations that nothing has replaced.
fn failure_notes(state: &State, allocs: &[&Allocation]) -> Vec<String> {
    let failed = allocs.iter().filter(|alloc| {
        (alloc.desired_status, alloc.client_status) == (DesiredStatus::Run, ClientStatus::Failed)
            && alloc.next_allocation.is_unset()
    });
    let mut notes = Vec::from_iter(failed.map(|alloc| {
        let status = match state.eval(alloc.followup_eval_id) {
            Some(eval) if eval.is_open() => format!("is rescheduled at {}", eval.wait_until.0),
            _ => "has not been rescheduled".to_owned(),
        };
        format!("{} failed on {}, and {status}", alloc.name, alloc.node_name)
    }));
    notes.sort();
    notes.truncate(MAX_REASONS);
    notes
}

fn survey(
    state: &State,
    job: &Job,
    group: &TaskGroup,
    allocs: &[&Allocation],
    explanation: &mut GroupExplanation,
) {
    let is_current = |alloc: &Allocation| alloc.job_modify_index == job.job_modify_index;
    let is_done = |alloc: &Allocation| {
        job.kind.runs_to_completion()
            && (alloc.desired_status, alloc.client_status)
                == (DesiredStatus::Run, ClientStatus::Complete)
    };
    let settled = allocs.iter().filter(|a| is_current(a) && (!a.is_terminal() || is_done(a)));
    let served: HashSet<_> = settled.map(|a| (a.slot(), a.node_id)).collect();
    let filled: HashSet<_> = served.iter().map(|(slot, _)| *slot).collect();
    let is_served = |node: &Node| (0..group.count).all(|n| served.contains(&(Slot(n), node.id)));
    let slot = (0..group.count).map(Slot).find(|slot| !filled.contains(slot)).unwrap_or_default();
    // An allocation that is being replaced gives its place to its successor.
    let outdated: HashMap<_, _> =
        (allocs.iter().filter(|a| !a.is_terminal() && !is_current(a)).map(|a| (a.node_id, *a)))
            .collect();

    let mut peers = Peers::new(job, group, residents(state, job));
    let (filter, mut ask) =
        (Filter::new(state, job, group), Ask::new(group, &state.scheduler_config_for(job)));
    let mut random = Random::new(0);

    let deployment = state.current_deployment(&job.key());
    let rollout = deployment.and_then(|found| found.task_groups.get(&group.name));
    let awaits_canaries = rollout.is_some_and(|rollout| rollout.awaits_promotion());
    let mut results = Vec::new();
    for node in state.nodes(..).filter(|node| !(job.kind.on_every_node() && is_served(node))) {
        let mut usage = state.usage(node.id).map(|usage| Usage::clone(usage)).unwrap_or_default();
        let leaving = outdated.get(&node.id);
        if let Some(alloc) = leaving {
            usage.remove(&alloc.allocated_resources);
            peers.remove(node);
        }
        let explainer = NodeExplainer { state, job, node };
        let mut mismatches =
            Vec::from_iter(filter.mismatches(node, slot).chain(peers.breaches(node)));
        let previous =
            leaving.filter(|_| !awaits_canaries).map(|alloc| alloc.id).unwrap_or_default();
        let mut ledger = Ledger::new(state);
        ledger.stop(&[Stop { alloc: previous, ..Stop::default() }]);
        mismatches.extend(filter.host_volumes.admit_writer(node, slot, previous, &ledger).err());
        let shortfalls = ask.shortfalls(node, &usage, &mut random);
        results.push((&**node, explainer.obstacles(&mismatches, shortfalls)));
        if leaving.is_some() {
            peers.add(node);
        }
    }

    explanation.nodes = results.len() as u32;
    results.retain(|(_, obstacles)| !obstacles.is_empty());
    explanation.fitting = explanation.nodes - results.len() as u32;
    explanation.reasons = tally(&results);
    explanation.closest = closest(results);
}

fn tally(results: &[(&Node, Vec<Obstacle>)]) -> Vec<Reason> {
    let mut counts = BTreeMap::<&str, u32>::new();
    for (_, obstacles) in results {
        for reason in HashSet::<&str>::from_iter(obstacles.iter().map(|it| it.reason.as_str())) {
            *counts.entry(reason).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, nodes)| Reverse(*nodes));
    let counts = counts.into_iter().take(MAX_REASONS);
    counts.map(|(reason, nodes)| Reason { reason: reason.to_owned(), nodes }).collect()
}

fn closest(mut results: Vec<(&Node, Vec<Obstacle>)>) -> Vec<NearMiss> {
    let distance = |obstacles: &[Obstacle]| obstacles.iter().map(|it| it.distance).sum::<f64>();
    results.sort_by(|(one, a), (other, b)| {
        distance(a).total_cmp(&distance(b)).then_with(|| one.name.cmp(&other.name))
    });
    let near_miss = |(node, obstacles): (&Node, Vec<Obstacle>)| NearMiss {
        node_id: node.id,
        node_name: node.name.clone(),
        lacks: obstacles.into_iter().map(|obstacle| obstacle.detail).collect(),
    };
    results.into_iter().take(MAX_CLOSEST).map(near_miss).collect()
}
