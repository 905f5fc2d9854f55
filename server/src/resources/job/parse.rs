//! Job files that the server parses for its callers. They can read none of the server's files.

use drover_jobspec::{self as job_file, Options, VarFile};
use drover_model::{Capability, JobSource, Namespace, Permission};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::routes::{UNNAMED_REGION, read_job_json};
use crate::blocking::run_blocking;
use crate::resources::prelude::*;
use crate::resources::ui::require_enabled;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ParseRequest {
    #[serde(rename = "JobHCL")]
    hcl: String,
    variables: String,
    canonicalize: bool,
}

pub async fn for_api(request: Request) -> Response {
    parse(&request, |ParseRequest { hcl, variables, canonicalize }| {
        require(!hcl.is_empty(), "Job spec is empty")?;
        let options = Options {
            file: "input.hcl".to_owned(),
            var_files: vec![VarFile { name: "variables.hcl".to_owned(), source: variables }],
            lenient: true,
            ..Options::default()
        };
        let job = job_file::parse(&hcl, &options).map_err(Error::invalid)?;
        if !canonicalize {
            return Ok(job);
        }
        let job = read_job_json(job, &UNNAMED_REGION.into(), &Namespace::DEFAULT.into());
        serde_json::to_value(job.map_err(Error::invalid)?).map_err(Error::failed)
    })
    .await
}

/// Reads what the web page's editor holds as `job run` reads a file: HCL or JSON, with the values
/// of `-var`, and with an error for a variable that the job does not declare.
pub async fn for_page(request: Request) -> Response {
    require_enabled(&request)?;
    parse(&request, |JobSource { source, variables, variable_flags, .. }| {
        let options = Options {
            file: "job".to_owned(),
            var_files: vec![VarFile { name: "variables".to_owned(), source: variables }],
            vars: variable_flags.into_iter().collect(),
            ..Options::default()
        };
        let read = if job_file::is_json(&source) { job_file::parse_json } else { job_file::parse };
        read(&source, &options).map_err(Error::invalid)
    })
    .await
}

/// Answers with the job that `read` makes of the request's body.
async fn parse<T: DeserializeOwned + Send + 'static>(
    request: &Request,
    read: fn(T) -> Result<Value, Error>,
) -> Response {
    /// A large file takes seconds, and none of this is urgent.
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    /// Each that waits holds its body.
    static QUEUE: Semaphore = Semaphore::const_new(32);

    request.authorize(Permission::Namespace(Capability::ParseJob)).await?;
    let busy = |_| Error::unavailable("too many job files are waiting to be parsed");
    let _queued = QUEUE.try_acquire().map_err(busy)?;
    let body = request.body().await?;
    let job = run_blocking(ONE_AT_A_TIME.acquire().await, move || read(body)).await??;
    request.respond(None, &job)
}
