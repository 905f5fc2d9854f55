//! `Eval.*`

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_model::{EvalId, Evaluation};
use drover_rpc::methods::eval::*;
use drover_scheduler::collect::MAX_GARBAGE;
use drover_storage::{Command, State, Topic};
use serde::Deserialize;

use super::alloc::stubs;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    eval;
    GetEval: Namespace(ReadJob), one(eval_id);
    List: Namespace(ReadJob), none;
    Allocations: Namespace(ReadJob), one(eval_id);
    Count: Namespace(ReadJob), none;
    Delete: Management, each(eval_ids);
}

subject!(EvalId, "Eval", |id, state| Scope::Own(state.eval(*id).map(|it| &it.namespace)));

const MISSING_ID: &str = "EvalID: missing evaluation ID";

impl Endpoint for GetEval {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.eval_id.get(), MISSING_ID)?;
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
    let mut successors: HashMap<EvalId, Vec<EvalId>> = HashMap::new();
    for other in state.job_evals(&eval.job_key()).filter(|other| !other.previous_eval.is_unset()) {
        successors.entry(other.previous_eval).or_default().push(other.id);
    }
    let (mut chain, mut seen, mut done) = (vec![eval.clone()], HashSet::from([eval.id]), 0);
    while let Some(next) = chain.get(done) {
        let mut links = successors.remove(&next.id).unwrap_or_default();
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

    fn row_count(reply: &Evals) -> usize {
        reply.evaluations.len()
    }
}

fn page(scan: &Scan, wanted: impl Fn(&Evaluation) -> bool) -> Result<Page<Arc<Evaluation>>, Error> {
    scan.page_by_age(
        |ages| scan.state.evals_by_age(ages),
        |ids| scan.state.evals(ids),
        |eval: &Evaluation| (eval.create_index, eval.id),
        |eval| if wanted(eval) { scan.listed(&eval.namespace, eval) } else { Ok(None) },
    )
}

/// All that a list would hold, whatever its pages.
fn matching(scan: &Scan) -> Result<Vec<EvalId>, Error> {
    let mut ids = Vec::new();
    for eval in scan.id_range::<EvalId>()?.into_iter().flat_map(|ids| scan.state.evals(ids)) {
        scan.check_time()?;
        ids.extend(scan.listed(&eval.namespace, eval)?.map(|eval| eval.id));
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
            index = call.commit(Command::DeleteEvals(some.to_vec())).await?.index;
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
        scan.check_time()?;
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
        let id = required(self.eval_id.get(), MISSING_ID)?;
        call.read(Topic::Allocs, |state| {
            let job = state.eval(id).map(|eval| eval.job_key());
            let allocs = job.iter().flat_map(|job| state.job_allocs(job));
            Ok(stubs(state, allocs.filter(|alloc| alloc.eval_id == id)))
        })
        .await
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/evaluations", async |r| {
        let (job_id, status) = (r.text("job").to_owned(), r.text("status").to_owned());
        r.reply_with(List { job_id, status }, |list| list.evaluations).await
    });
    routes.delete("/v1/evaluations", delete_evals);
    routes.get("/v1/evaluations/count", async |r| r.reply(Count {}).await);
    routes.get("/v1/evaluation/*", async |r| {
        let lookup = GetEval { eval_id: r.id()?, include_related: r.is_set("related")? };
        r.reply_or_404(lookup, "eval", |one| one.eval).await
    });
    routes.get("/v1/evaluation/*/allocations", async |r| {
        r.reply_with(Allocations { eval_id: r.id()? }, |list| list.allocations).await
    });
}

async fn delete_evals(mut request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct RequestBody {
        #[serde(flatten)]
        ids: Delete,
        filter: String,
    }

    let RequestBody { ids, filter } = request.body().await?;
    request.options.filter = filter;
    request.reply(ids).await
}

const SEARCH: Search = Search {
    context: Context::Evals,
    is_allowed: |scan| may_search(scan, READ_JOB),
    by_prefix: |scan, found| {
        let rows = found.id_range::<EvalId>().flat_map(|ids| scan.state.evals(ids));
        found.add(rows, |it| is_visible(scan, &it.namespace, READ_JOB).then_some(it.id))
    },
    by_name: None,
};
