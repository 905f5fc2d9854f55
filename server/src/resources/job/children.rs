//! The methods that make a job out of a parameterized or periodic one.

use drover_model::{Arguments, EvalId, Timestamp};
use drover_rpc::methods::job::{Dispatch, Dispatched, ForceLaunch, Submitted};
use drover_storage::Command;

use super::write::{job_key, permit_pool_of, require_open_registration, seen_at};
use crate::resources::prelude::*;

impl Endpoint for Dispatch {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { job_id, payload, meta, priority, id_prefix_template, idempotency_token, .. } =
            self.clone();
        let arguments =
            Arguments { payload, meta, priority, id_prefix_template, idempotency_token };
        require_open_registration(call)?;
        // What is too large does not enter the log.
        arguments.check().map_err(Error::invalid)?;
        let suffix = format!("{}-{:.8}", Timestamp::now().unix_secs(), EvalId::random());
        let job = job_key(call, &job_id)?;
        permit_pool_of(call, &job)?;
        let seen = seen_at(&job, self.enforce_index);
        let command = Command::DispatchJob { job, arguments, suffix };
        let applied = call.commit(call.guard(command, seen)?).await?;
        let (job, job_create_index) = applied.dispatched.unwrap_or_default();
        let (eval_id, eval_create_index) =
            applied.evals.first().map(|eval| (*eval, applied.index)).unwrap_or_default();
        let dispatched =
            Dispatched { job_id: job.id, eval_id, eval_create_index, job_create_index };
        Ok(Answer::at(applied.index, dispatched))
    }
}

impl Endpoint for ForceLaunch {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let job = job_key(call, &self.job_id)?;
        permit_pool_of(call, &job)?;
        let seen = seen_at(&job, self.enforce_index);
        let applied = call.commit(call.guard(Command::ForceLaunch(job), seen)?).await?;
        let eval_id = applied.evals.first().copied().unwrap_or_default();
        let launched =
            Submitted { eval_id, eval_create_index: applied.index, ..Submitted::default() };
        Ok(Answer::at(applied.index, launched))
    }
}
