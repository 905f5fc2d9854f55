//! The lists of allocations, deployments and evaluations.

use std::cmp::Reverse;

use drover_model::{Allocation, Deployment, Evaluation, JobId, JobKey, Timestamp};
use drover_rpc::methods::alloc::{AllocStub, StubFields};
use drover_rpc::methods::browse::*;
use drover_storage::Topic;

use super::{Keywords, NaturalOrder, Rows, paginate};
use crate::resources::prelude::*;

impl Endpoint for Allocs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (job, node) = (one_job(call, &self.job_id), self.node_id.get());
        let topic = job.clone().map(Topic::Job).or(node.map(Topic::NodeAllocs));
        let asked = self.clone();
        call.scan(topic.unwrap_or(Topic::Allocs), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let allocs: Rows<Allocation> = match (&job, node) {
                (Some(job), _) => Box::new(state.job_allocs(job)),
                (None, Some(node)) => Box::new(state.node_allocs(node)),
                (None, None) => Box::new(state.allocs(..)),
            };
            let found = scan.walk(allocs).filter(|alloc| {
                scan.covers(&alloc.namespace)
                    && node.is_none_or(|node| alloc.node_id == node)
                    && search.matches(alloc.id, &[&alloc.name, &alloc.node_name])
            });
            let fields = StubFields { resources: false, task_states: false };
            let now = Timestamp::now();
            let state_of = |alloc: &Allocation| match alloc.unsteady_until() {
                Some(until) if until > now => "restarting",
                _ => alloc.client_status.as_str(),
            };
            paginate(
                scan,
                &asked.sieve,
                found,
                |alloc| state_of(alloc),
                |alloc| {
                    (
                        alloc.is_terminal(),
                        Reverse(alloc.create_index),
                        NaturalOrder(&alloc.name),
                        alloc.id,
                    )
                },
                |alloc| {
                    Some(AllocRow {
                        alloc: AllocStub::new(alloc, state.job_of(alloc)?, &fields),
                        state: state_of(alloc).to_owned(),
                        restarts: alloc.restarts(),
                    })
                },
            )
        })
        .await
    }
}

impl Endpoint for Deployments {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = one_job(call, &self.job_id);
        let asked = self.clone();
        call.scan(job.clone().map_or(Topic::Deployments, Topic::Job), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let all: Rows<Deployment> = match &job {
                Some(job) => Box::new(state.job_deployments(job)),
                None => Box::new(state.deployments(..)),
            };
            paginate(
                scan,
                &asked.sieve,
                scan.walk(all).filter(|it| {
                    scan.covers(&it.namespace) && search.matches(it.id, &[&it.job_id])
                }),
                |it| it.status.as_str(),
                |it| (!it.is_active(), Reverse(it.create_index), it.id),
                |it| Some(it.clone()),
            )
        })
        .await
    }
}

impl Endpoint for Evals {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = one_job(call, &self.job_id);
        let asked = self.clone();
        call.scan(job.clone().map_or(Topic::Evals, Topic::Job), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let all: Rows<Evaluation> = match &job {
                Some(job) => Box::new(state.job_evals(job)),
                None => Box::new(state.evals(..)),
            };
            let found = scan.walk(all).filter(|eval| {
                scan.covers(&eval.namespace)
                    && search.matches(eval.id, &[&eval.job_id, eval.triggered_by.as_str()])
            });
            paginate(
                scan,
                &asked.sieve,
                found,
                |eval| eval.status.as_str(),
                |eval| (Reverse(eval.create_index), eval.id),
                |eval| Some(eval.clone()),
            )
        })
        .await
    }
}

fn one_job(call: &Call<'_>, id: &JobId) -> Option<JobKey> {
    (!id.is_empty()).then(|| JobKey::new(call.options.namespace.clone(), id.clone()))
}
