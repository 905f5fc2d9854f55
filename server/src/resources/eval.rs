//! `Eval.*`

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_model::{EvalId, Evaluation};
use drover_rpc::methods::eval::*;
use drover_rpc::{Answer, Error};
use drover_scheduler::collect::MAX_GARBAGE;
use drover_storage::{Command, State, Topic};

use super::alloc::stubs;
use super::{named, require};
use crate::pipeline::page::{Page, Shown};
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply};

const MISSING_ID: &str = "EvalID: missing evaluation ID";

impl Endpoint for GetEval {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.eval_id.get(), MISSING_ID)?;
        call.read(Topic::Eval(id), |state| {
            let view = |eval: &Arc<Evaluation>| EvalView {
                eval: eval.clone(),
                related_evals: if self.include_related { related(state, eval) } else { Vec::new() },
            };
            Ok(OneEval { eval: state.eval(id).map(view) })
        })
        .await
    }
}

/// The others in its chain of blocked and delayed evaluations, the nearest first.
fn related(state: &State, eval: &Arc<Evaluation>) -> Vec<Arc<Evaluation>> {
    let mut sequels: HashMap<EvalId, Vec<EvalId>> = HashMap::new();
    for other in state.job_evals(&eval.job_key()).filter(|other| !other.previous_eval.is_unset()) {
        sequels.entry(other.previous_eval).or_default().push(other.id);
    }
    let (mut chain, mut seen, mut done) = (vec![eval.clone()], HashSet::from([eval.id]), 0);
    while let Some(next) = chain.get(done) {
        let mut links = sequels.remove(&next.id).unwrap_or_default();
        links.extend([next.previous_eval, next.blocked_eval]);
        links.retain(|id| seen.insert(*id));
        chain.extend(links.into_iter().filter_map(|id| state.eval(id)).cloned());
        done += 1;
    }
    chain.split_off(1)
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { job_id, status } = self.clone();
        let allows = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        let page = move |scan: &Scan| {
            page(scan, |eval| {
                allows(&job_id, &eval.job_id) && allows(&status, eval.status.as_str())
            })
        };
        call.list(Topic::Evals, page, |evaluations| Evals { evaluations }).await
    }

    fn length(reply: &Evals) -> usize {
        reply.evaluations.len()
    }
}

fn page(scan: &Scan, wanted: impl Fn(&Evaluation) -> bool) -> Result<Page<Arc<Evaluation>>, Error> {
    scan.page_by_age(
        |ages| scan.state.evals_by_age(ages),
        |ids| scan.state.evals(ids),
        |eval: &Evaluation| (eval.create_index, eval.id),
        |eval| if wanted(eval) { listed(scan, eval) } else { Ok(None) },
    )
}

pub fn listed(scan: &Scan, eval: &Arc<Evaluation>) -> Shown<Arc<Evaluation>> {
    Ok((scan.covers(&eval.namespace) && scan.keeps(&[eval])?).then(|| eval.clone()))
}

/// All that a list would hold, whatever its pages.
fn matching(scan: &Scan) -> Result<Vec<EvalId>, Error> {
    let mut ids = Vec::new();
    for eval in scan.ids::<EvalId>()?.into_iter().flat_map(|ids| scan.state.evals(ids)) {
        scan.step()?;
        ids.extend(listed(scan, eval)?.map(|eval| eval.id));
    }
    Ok(ids)
}

impl Endpoint for Count {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.scan(Topic::Evals, |scan| Ok(Counted { count: matching(scan)?.len() })).await
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(
            self.eval_ids.is_empty() != call.options.filter.is_empty(),
            "evals must be deleted by either ID or filter",
        )?;
        let asked = self.eval_ids.clone();
        let chosen = call.scan(Topic::Evals, move |scan| deletable(scan, &asked)).await?;
        let mut index = chosen.meta.index;
        for some in chosen.value.chunks(MAX_GARBAGE) {
            index = call.leader()?.commit(Command::DeleteEvals(some.to_vec())).await?.index;
        }
        Ok(Answer::at(index, Counted { count: chosen.value.len() }))
    }
}

/// An evaluation stays while an allocation that it placed runs, or one waits for it to be replaced.
fn deletable(scan: &Scan, asked: &[EvalId]) -> Result<Vec<EvalId>, Error> {
    require(
        scan.state.scheduler_config().pause_eval_broker,
        "eval broker is enabled; eval broker must be paused to delete evals",
    )?;
    let mut needed = HashSet::new();
    for alloc in scan.state.allocs(..) {
        scan.step()?;
        needed.extend(alloc.holds_resources().then_some(alloc.eval_id));
        let awaited = scan.state.eval(alloc.followup_eval_id).filter(|eval| eval.is_open());
        needed.extend(awaited.map(|eval| eval.id));
    }
    if asked.is_empty() {
        return Ok(matching(scan)?.into_iter().filter(|id| !needed.contains(id)).collect());
    }
    for id in asked {
        scan.state
            .eval(*id)
            .ok_or_else(|| Error::not_found(format_args!("eval {id} not found")))?;
        if needed.contains(id) {
            let why = format!("eval {id} is not safe to delete: an allocation depends on it");
            return Err(Error::invalid(why));
        }
    }
    Ok(asked.to_vec())
}

impl Endpoint for Allocations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.eval_id.get(), MISSING_ID)?;
        call.read(Topic::Allocs, |state| {
            let job = state.eval(id).map(|eval| eval.job_key());
            let allocs = job.iter().flat_map(|job| state.job_allocs(job));
            Ok(stubs(state, allocs.filter(|alloc| alloc.eval_id == id)))
        })
        .await
    }
}
