//! `Job.*`

mod children;
mod gateways;
mod order;
mod parse;
mod read;
mod routes;
mod write;

use std::fmt::Display;

use drover_model::{Capability, Job, JobId};

pub use self::gateways::write_gateway_entries;
pub use self::order::permit_order;
pub use self::read::{is_listed, page, read_job, shown, stub};
use self::routes::routes;
pub use self::write::{
    admit, job_key, permit_pool, require_open_registration, seen_at, submitted, warning_text,
};
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    job;
    Register: Namespace(RegisterJob), each(job.id);
    Deregister: Namespace(DeregisterJob), one(job_id);
    Evaluate: Namespace(EvaluateJob), one(job_id);
    Dispatch: Namespace(DispatchJob), one(job_id);
    ForceLaunch: Namespace(ForcePeriodicJob), one(job_id);
    Explain: Namespace(ReadJob), one(job_id);
    GetDependencies: Namespace(ReadJob), one(job_id);
    Validate: Namespace(ReadJob), each(job.id);
    GetJob: Namespace(ReadJob), one(job_id);
    List: Namespace(ListJobs), none;
    GetSummary: Namespace(ReadJob), one(job_id);
    Allocations: Namespace(ReadJob), one(job_id);
    Evaluations: Namespace(ReadJob), one(job_id);
    GetSubmission: Namespace(ReadJob), one(job_id);
    GetActions: Namespace(ReadJob), one(job_id);
}

subject!(JobId, "Job", |_, _| Scope::Request);

const FINDS_JOBS: &[Capability] = &[Capability::ListJobs, Capability::ReadJob];
const SEARCH: Search = Search {
    context: Context::Jobs,
    is_allowed: |scan| may_search(scan, FINDS_JOBS),
    by_prefix: |scan, found| {
        let keys = read::in_range(scan)?.map(|record| &record.key);
        found.add(keys, |key| is_visible(scan, &key.namespace, FINDS_JOBS).then_some(&key.id))
    },
    by_name: Some(|scan, found| {
        let jobs = scan.walk(read::in_range(scan)?).filter_map(|it| scan.state.job(&it.key));
        for job in jobs.filter(|job| is_visible(scan, &job.namespace, FINDS_JOBS)) {
            found.offer(Context::Jobs, &job.name, &[&job.namespace, &job.id]);
            if is_visible(scan, &job.namespace, READ_JOB) {
                offer_parts(found, job);
            }
        }
        Ok(())
    }),
};

fn offer_parts(found: &mut NameMatches, job: &Job) {
    for group in &job.task_groups {
        let scope: [&dyn Display; 3] = [&job.namespace, &job.id, &group.name];
        found.offer(Context::Groups, &group.name, &scope[..2]);
        group.services.iter().for_each(|it| found.offer(Context::Services, &it.name, &scope));
        for task in &group.tasks {
            found.offer(Context::Tasks, &task.name, &scope);
            let scope = [scope[0], scope[1], scope[2], &task.name];
            task.services.iter().for_each(|it| found.offer(Context::Services, &it.name, &scope));
            let (kind, setting) = match task.driver.as_str() {
                "docker" | "podman" => (Context::Images, "image"),
                "exec" | "raw_exec" => (Context::Commands, "command"),
                "java" => (Context::Classes, "class"),
                _ => continue,
            };
            if let Some(name) = task.config.get(setting).and_then(|value| value.as_str()) {
                found.offer(kind, name, &scope);
            }
        }
    }
}
