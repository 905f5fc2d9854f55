//! Jobs.

use drover_model::{Job, JobProblems, Namespace, Payload, Region};
use drover_rpc::methods::job::*;
use drover_rpc::methods::version::Plan;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::parse;
use crate::blocking::run_blocking;
use crate::resources::client::exec;
use crate::resources::prelude::*;

/// The region that the stock CLI writes into a job that names none.
pub const UNNAMED_REGION: &str = "global";
/// The fields of a body that [`take_job`] reads.
const ENVELOPE_FIELDS: &[&str] = &["Job", "Region", "Namespace"];

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/jobs", async |r| {
        let fields = StubFields { meta: r.is_set("meta")? };
        r.reply_with(List { fields }, |list| list.jobs).await
    });
    routes.put("/v1/jobs", register);
    routes.put("/v1/jobs/parse", parse::for_api);
    routes.put("/ui/data/parse", parse::for_page);
    routes.put("/v1/validate/job", validate);

    routes.get("/v1/job/*", async |r| {
        r.reply_or_404(GetJob { job_id: r.name() }, "job", |one| one.job).await
    });
    routes.put("/v1/job/*", register);
    routes.put("/v1/job/*/plan", plan);
    routes.delete("/v1/job/*", async |r| {
        let stop = Deregister {
            job_id: r.name(),
            purge: r.is_set("purge")?,
            no_shutdown_delay: r.is_set("no_shutdown_delay")?,
            eval_priority: r.param("eval_priority")?.unwrap_or_default(),
            enforce_index: r.param("enforce_index")?,
        };
        r.reply(stop).await
    });
    routes.put("/v1/job/*/evaluate", async |r| {
        r.reply(Evaluate { job_id: r.name(), ..r.body().await? }).await
    });
    routes.put("/v1/job/*/dispatch", async |r| dispatch(&r, r.body().await?).await);
    routes.put("/v1/job/*/dispatch/payload", async |r| {
        dispatch(&r, Dispatch { payload: Payload(r.bytes().await?), ..Dispatch::default() }).await
    });
    routes.get("/v1/job/*/submission", async |r| {
        let version = required(r.param("version")?, "missing version")?;
        r.reply_or_404(GetSubmission { job_id: r.name(), version }, "job source", |one| {
            one.submission
        })
        .await
    });
    routes.get("/v1/job/*/actions", async |r| {
        r.reply_with(GetActions { job_id: r.name() }, |list| list.actions).await
    });
    routes.get("/v1/job/*/action", exec::action);
    routes.put("/v1/job/*/periodic/force", async |r| {
        r.reply(ForceLaunch { job_id: r.name(), enforce_index: r.param("enforce_index")? }).await
    });
    routes.get("/v1/job/*/explain", async |r| {
        r.reply_or_404(Explain { job_id: r.name() }, "job", |one| one.explanation).await
    });
    routes.get("/v1/job/*/dependencies", async |r| {
        r.reply_or_404(GetDependencies { job_id: r.name() }, "job", |one| one.dependencies).await
    });
    routes.get("/v1/job/*/summary", async |r| {
        r.reply_or_404(GetSummary { job_id: r.name() }, "job", |one| one.job_summary).await
    });
    routes.get("/v1/job/*/allocations", async |r| {
        r.reply_with(Allocations { job_id: r.name(), all: r.is_set("all")? }, |list| {
            list.allocations
        })
        .await
    });
    routes.get("/v1/job/*/evaluations", async |r| {
        r.reply_with(Evaluations { job_id: r.name() }, |list| list.evaluations).await
    });
}

async fn register(mut request: Request) -> Response {
    let (job, rest) = submission(&mut request).await?;
    request.reply(Register { job: Some(job), ..rest }).await
}

async fn plan(mut request: Request) -> Response {
    let (job, rest) = submission(&mut request).await?;
    request.reply(Plan { job: Some(job), ..rest }).await
}

/// The job in the body, and the body's other fields.
async fn submission<T: DeserializeOwned>(request: &mut Request) -> Result<(Job, T), Error> {
    let mut body = request.json(ENVELOPE_FIELDS).await?;
    let vault_token = body["Job"][Job::VAULT_TOKEN].as_str().map(str::to_owned);
    let mut job = take_job(request, &mut body).await?.map_err(Error::invalid)?;
    job.vault_token = vault_token;
    request.require_same_name(&job.id, "Job ID does not match name")?;
    Ok((job, any_case::decode(body)?))
}

async fn dispatch(request: &Request, mut dispatch: Dispatch) -> Response {
    if !dispatch.job_id.is_empty() && *dispatch.job_id != request.path_arg {
        return Err(Error::invalid("Job ID does not match"));
    }
    dispatch.job_id = request.name();
    dispatch.enforce_index = request.param("enforce_index")?;
    if let Some(token) = request.param("idempotency_token")? {
        dispatch.idempotency_token = token;
    }
    request.reply(dispatch).await
}

async fn validate(mut request: Request) -> Response {
    let mut body = request.json(ENVELOPE_FIELDS).await?;
    match take_job(&mut request, &mut body).await? {
        Ok(job) => request.reply(Validate { job: Some(job) }).await,
        Err(problems) => request.respond(None, &Validation::from(&problems)),
    }
}

/// Takes the job out of a body, and settles which region and namespace the request is for: the
/// query's, or else the body's, or else the job's.
async fn take_job(
    request: &mut Request,
    body: &mut Value,
) -> Result<Result<Job, JobProblems>, Error> {
    let job = body.as_object_mut().and_then(|body| body.remove("Job")).filter(Value::is_object);
    let mut job = required(job, "Job must be specified")?;
    any_case::respell(&mut job, &["Region", "Namespace"]);
    let text = |object: &Value, field| object[field].as_str().unwrap_or_default().to_owned();
    let first =
        |choices: [&str; 4]| choices.into_iter().find(|name| !name.is_empty()).map(str::to_owned);

    let options = &mut request.options;
    let own_region =
        Some(text(&job, "Region")).filter(|name| name != UNNAMED_REGION).unwrap_or_default();
    let region =
        first([&options.region, &text(body, "Region"), &own_region, &request.core.config.region]);
    let namespace = first([
        &options.namespace,
        &text(body, "Namespace"),
        &text(&job, "Namespace"),
        Namespace::DEFAULT,
    ]);
    (options.region, options.namespace) =
        (region.unwrap_or_default().into(), namespace.unwrap_or_default().into());
    (job["Region"], job["Namespace"]) = (Value::Null, Value::Null);

    let (region, namespace) = (options.region.clone(), options.namespace.clone());
    run_blocking(request.core.job_checks.clone().acquire_owned().await, move || {
        read_job_json(job, &region, &namespace)
    })
    .await
}

/// A job that names no node pool is left without one, for its namespace to choose.
pub fn read_job_json(
    mut json: Value,
    region: &Region,
    namespace: &Namespace,
) -> Result<Job, JobProblems> {
    any_case::respell(&mut json, &["NodePool"]);
    let names_pool = json["NodePool"].as_str().is_some_and(|pool| !pool.is_empty());
    let job = Job::from_api(json, region, namespace)?;
    Ok(if names_pool { job } else { Job { node_pool: String::new(), ..job } })
}
