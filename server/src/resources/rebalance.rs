//! `Rebalance.*`

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{
    ALL_NODE_POOLS, Caller, Capability, Job, JobId, JobKey, JobType, KeptInPlace, Namespace,
    PoolCapability, Rebalance, RebalancePlan, Timestamp,
};
use drover_rpc::ErrorKind;
use drover_rpc::methods::rebalance::*;
use drover_scheduler::rebalance::{self, OutOfTime};
use drover_storage::{Command, State, Topic};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::job::{job_key, permit_pool};
use super::prelude::*;
use crate::blocking::run_blocking;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    rebalance;
    Plan: Namespace(ReadJob), each(job_id);
    List: Namespace(ReadJob), each(job_id);
    Start: AllOf(&[Namespace(ReadJob), Namespace(AllocLifecycle)]), each(job_id);
    Cancel: AllOf(&[Namespace(ReadJob), Namespace(AllocLifecycle)]), each(job_id);
}

/// A plan keeps a thread of its own busy, so a server makes one at a time.
static PLANNER: Semaphore = Semaphore::const_new(1);
/// Together they are less than a server waits for a call that it has forwarded.
const LONGEST_QUEUEING: Duration = Duration::from_secs(5);
const LONGEST_PLANNING: Duration = Duration::from_secs(20);

const READS: &[Capability] = &[Capability::ReadJob];
const MOVES: &[Capability] = &[Capability::ReadJob, Capability::AllocLifecycle];

/// The jobs that a call is about.
enum Selection {
    Job(JobKey),
    /// Those of the pool's service jobs in the namespace for which the caller has all it `needs`.
    Pool {
        name: String,
        namespace: Namespace,
        caller: Caller,
        needs: &'static [Capability],
    },
}

impl Selection {
    fn new(
        call: &Call<'_>,
        (job_id, node_pool): (&Option<JobId>, &Option<String>),
        needs: &'static [Capability],
    ) -> Result<Self, Error> {
        match (job_id, node_pool) {
            (Some(id), None) => Ok(Self::Job(job_key(call, id)?)),
            (None, Some(name)) => {
                let (namespace, caller) = (call.options.namespace.clone(), call.caller());
                permit(caller.may_in_pool(Some(name), PoolCapability::Read))?;
                Ok(Self::Pool { name: name.clone(), namespace, caller, needs })
            }
            _ => Err(Error::invalid("name either a job or a node pool")),
        }
    }

    fn require_found(&self, state: &State) -> Result<(), Error> {
        match self {
            Self::Job(key) if state.job(key).is_none() => Err(Error::not_found("job not found")),
            Self::Pool { name, .. } if state.node_pool(name).is_none() => {
                Err(Error::not_found(format_args!("node pool {name:?} not found")))
            }
            _ => Ok(()),
        }
    }

    fn includes(&self, job: &Job) -> bool {
        match self {
            Self::Job(key) => job.key() == *key,
            Self::Pool { name, namespace, caller, needs } => {
                job.kind == JobType::Service
                    && (name == ALL_NODE_POOLS || *name == job.node_pool)
                    && (&**namespace == Namespace::ALL || *namespace == job.namespace)
                    && needs.iter().all(|needed| caller.may(Some(&job.namespace), *needed))
                    && caller.may_run_in_pool(&job.node_pool)
            }
        }
    }

    fn jobs<'a>(&self, state: &'a State) -> Vec<&'a Job> {
        match self {
            Self::Job(key) => Vec::from_iter(state.job(key).map(|job| &**job)),
            Self::Pool { .. } => {
                let all = state.job_records(..).filter_map(|record| state.job(&record.key));
                all.map(|job| &**job).filter(|job| !job.stop && self.includes(job)).collect()
            }
        }
    }

    fn covers(&self, state: &State, rebalance: &Rebalance) -> bool {
        state.job(&rebalance.job_key()).is_some_and(|job| self.includes(job))
    }
}

/// Plans away from the threads that answer heartbeats.
async fn plan(state: Arc<State>, selection: Selection) -> Result<RebalancePlan, Error> {
    selection.require_found(&state)?;
    let busy = |_| Error::unavailable("this server is planning another rebalance; try again");
    let turn = timeout(LONGEST_QUEUEING, PLANNER.acquire()).await.map_err(busy)?;
    let planning = move || {
        let deadline = Instant::now() + LONGEST_PLANNING;
        let check_time = || if Instant::now() < deadline { Ok(()) } else { Err(OutOfTime) };
        rebalance::plan(&state, &selection.jobs(&state), Timestamp::now(), &check_time)
    };
    run_blocking(turn, planning).await?.map_err(|OutOfTime| {
        Error::invalid(format_args!(
            "the plan takes more than {} s: rebalance one namespace or one job at a time",
            LONGEST_PLANNING.as_secs()
        ))
    })
}

fn move_count(rebalances: &[Arc<Rebalance>]) -> usize {
    rebalances.iter().map(|rebalance| rebalance.moves.len()).sum()
}

fn has_moves(plan: &RebalancePlan, seen: &[SeenMove]) -> bool {
    let planned = plan.jobs.iter().flat_map(|job| &job.moves);
    BTreeSet::from_iter(planned.map(|it| (it.alloc_id, it.to_node_id)))
        == BTreeSet::from_iter(seen.iter().map(|it| (it.alloc_id, it.to_node_id)))
}

fn line_count(Planned { plan }: &Planned) -> usize {
    plan.kept.len() + plan.jobs.iter().map(|job| job.moves.len()).sum::<usize>()
}

impl Endpoint for Plan {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Answer { meta, value: state } = call.read(Topic::Allocs, |it| Ok(it.clone())).await?;
        let selection = Selection::new(call, (&self.job_id, &self.node_pool), READS)?;
        Ok(Answer { meta, value: Planned { plan: plan(Arc::new(state), selection).await? } })
    }

    fn row_count(reply: &Planned) -> usize {
        line_count(reply)
    }
}

impl Endpoint for Start {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        // A plan without moves commits nothing, so it has to come from a state that is confirmed.
        let state = call.gated_state().await?;
        let selection = Selection::new(call, (&self.job_id, &self.node_pool), MOVES)?;
        if let Selection::Job(key) = &selection {
            state.job(key).map_or(Ok(()), |job| permit_pool(call, job))?;
        }
        let planned_at = state.index();
        let mut plan = plan(state, selection).await?;
        if self.enforce_moves.as_ref().is_some_and(|seen| !has_moves(&plan, seen)) {
            return Err(Error::new(ErrorKind::Conflict, "the plan has changed in the meantime"));
        }
        if plan.jobs.is_empty() {
            return Ok(Answer::at(planned_at, Planned { plan }));
        }
        let applied = call.commit(Command::StartRebalances(plan.jobs.clone())).await?;
        let state = call.state_after(&applied);
        for planned in std::mem::take(&mut plan.jobs) {
            match state.rebalance(&planned.job_key()).filter(|it| it.create_index == applied.index)
            {
                Some(started) => plan.jobs.push(Rebalance::clone(started)),
                None => plan.kept.push(KeptInPlace {
                    namespace: planned.namespace,
                    job_id: planned.job_id,
                    reason: "It changed, or began to be rebalanced, during the plan.".to_owned(),
                    ..KeptInPlace::default()
                }),
            }
        }
        Ok(Answer::at(applied.index, Planned { plan }))
    }

    fn row_count(reply: &Planned) -> usize {
        line_count(reply)
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let selection = Selection::new(call, (&self.job_id, &self.node_pool), READS)?;
        let list = move |scan: &Scan| {
            let state = &scan.state;
            selection.require_found(state)?;
            let rebalances = match &selection {
                Selection::Job(key) => Vec::from_iter(state.rebalance(key).cloned()),
                // The caller's rights may have changed while the call waited.
                Selection::Pool { .. } => (scan.walk(state.rebalances(..)))
                    .filter(|it| scan.covers(&it.namespace) && selection.covers(state, it))
                    .cloned()
                    .collect(),
            };
            scan.check_time().map(|()| Rebalances { rebalances })
        };
        call.scan(Topic::Rebalances, list).await
    }

    fn row_count(reply: &Rebalances) -> usize {
        move_count(&reply.rebalances)
    }
}

impl Endpoint for Cancel {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let state = call.gated_state().await?;
        let selection = Selection::new(call, (&self.job_id, &self.node_pool), MOVES)?;
        selection.require_found(&state)?;
        let running = state.running_rebalances().filter(|it| selection.covers(&state, it));
        let running = Vec::from_iter(running);
        if self.enforce_index.is_some_and(|seen| running.iter().any(|it| it.create_index > seen)) {
            return Err(Error::new(ErrorKind::Conflict, "a rebalance has begun in the meantime"));
        }
        let jobs = Vec::from_iter(running.iter().map(|rebalance| rebalance.job_key()));
        if jobs.is_empty() {
            return Ok(Answer::at(state.index(), Rebalances::default()));
        }
        let applied = call.commit(Command::CancelRebalances(jobs.clone())).await?;
        let state = call.state_after(&applied);
        let rebalances = jobs.iter().filter_map(|key| state.rebalance(key)).cloned().collect();
        Ok(Answer::at(applied.index, Rebalances { rebalances }))
    }

    fn row_count(reply: &Rebalances) -> usize {
        move_count(&reply.rebalances)
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/rebalance/plan", async |r| {
        let (job_id, node_pool) = named(&r)?;
        r.reply_with(Plan { job_id, node_pool }, |planned| planned.plan).await
    });
    routes.put("/v1/rebalance", async |r| {
        let (job_id, node_pool) = named(&r)?;
        let Start { enforce_moves, .. } = r.body().await?;
        r.reply_with(Start { job_id, node_pool, enforce_moves }, |planned| planned.plan).await
    });
    routes.get("/v1/rebalance", async |r| {
        let (job_id, node_pool) = named(&r)?;
        r.reply_with(List { job_id, node_pool }, |list| list.rebalances).await
    });
    routes.delete("/v1/rebalance", async |r| {
        let (job_id, node_pool) = named(&r)?;
        let cancel = Cancel { job_id, node_pool, enforce_index: r.param("enforce_index")? };
        r.reply_with(cancel, |list| list.rebalances).await
    });
}

fn named(request: &Request) -> Result<(Option<JobId>, Option<String>), Error> {
    let job: Option<String> = request.param("job")?;
    Ok((job.as_deref().map(JobId::from), request.param("node_pool")?))
}
