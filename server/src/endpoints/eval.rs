//! `Eval.*`

use drover_model::{EvalId, Id};
use drover_rpc::methods::eval::*;
use drover_storage::{State, Topic};

use super::alloc::stubs;
use super::list::{Page, by_age};
use super::named;
use crate::pipeline::{Call, Endpoint, Reply};

const MISSING_ID: &str = "EvalID: missing evaluation ID";

impl Endpoint for GetEval {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.eval_id.get(), MISSING_ID)?;
        call.read(Topic::Eval(id), |state| Ok(OneEval { eval: state.eval(id).cloned() })).await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let allows = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        let page = |state: &State| {
            let ids = EvalId::with_prefix(&call.options.prefix);
            let evals = ids.into_iter().flat_map(|ids| state.evals(ids)).filter(|eval| {
                call.covers(&eval.namespace)
                    && allows(&self.job_id, &eval.job_id)
                    && allows(&self.status, eval.status.as_str())
            });
            Page::of(evals.cloned(), |eval| by_age(eval.create_index, eval.id), &call.options)
        };
        call.list(Topic::Evals, page, |evaluations| Evals { evaluations }).await
    }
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
