//! `Job.Runs`

use std::ops::RangeInclusive;

use drover_model::{AllocId, Capability, Id, JobKey, Run, RunKey, Timestamp};
use drover_rpc::ErrorKind;
use drover_rpc::methods::run::*;
use drover_storage::{Disk, DiskError, EntryVersion, ListedRun, Topic};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

endpoints! {
    run;
    List: Namespace(ReadJob), one(job_id);
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.job_id.is_empty(), "missing job ID")?;
        let (asked, disk) = (self.clone(), call.core.identity.disk.clone());
        let read = call.scan_disk(Topic::HistoryPeriods, move |scan| page(&asked, scan, &disk));
        let Answer { mut meta, value: (runs, next) } = read.await?;
        meta.next_token = next.map(token).unwrap_or_default();
        Ok(Answer { meta, value: Runs { runs } })
    }

    fn row_count(reply: &Runs) -> usize {
        reply.runs.len()
    }
}

/// Gives the first run of the next page too.
fn page(asked: &List, scan: &Scan, disk: &Disk) -> Result<(Vec<Run>, Option<RunKey>), Error> {
    let Scan { state, options, .. } = scan;
    permit(!asked.stderr || scan.caller().may(Some(&options.namespace), Capability::ReadLogs))?;
    if state.version() < EntryVersion::V2 {
        return Err(Error::unsupported("the history begins once every server runs a newer Drover"));
    }
    let size = match options.per_page as usize {
        0 => DEFAULT_PAGE,
        asked => asked.min(MAX_PAGE),
    };
    let (job, mut runs) =
        (JobKey::new(options.namespace.clone(), asked.job_id.clone()), Vec::new());
    let Some(allocs) = AllocId::with_prefix(&options.prefix) else { return Ok((runs, None)) };
    let history = disk.history(state).map_err(unreadable)?;
    for listed in history.list(&job, bounds(asked, scan)?, options.reverse) {
        scan.check_time()?;
        let ListedRun { key, is_failure } = listed.map_err(unreadable)?;
        if (asked.failed && !is_failure) || !allocs.contains(&key.alloc) {
            continue;
        }
        let Some(run) = history.run(key).map_err(unreadable)? else { continue };
        if !scan.passes_filter(&[&run])? {
            continue;
        }
        if runs.len() == size {
            return Ok((runs, Some(key)));
        }
        let stderr = (asked.stderr && is_failure).then(|| history.stderr(key).map_err(unreadable));
        runs.push(run.with_stderr(stderr.transpose()?.flatten().unwrap_or_default()));
    }
    Ok((runs, None))
}

/// What `since` and the page token leave of the history.
fn bounds(asked: &List, scan: &Scan) -> Result<RangeInclusive<RunKey>, Error> {
    let first =
        RunKey { end_time: asked.since.unwrap_or(Timestamp(i64::MIN)), alloc: AllocId::MIN };
    let last = RunKey { end_time: Timestamp(i64::MAX), alloc: AllocId::MAX };
    if scan.options.next_token.is_empty() {
        return Ok(first..=last);
    }
    let from = scan.options.next_token.split_once('.').and_then(|(time, alloc)| {
        Some(RunKey { end_time: Timestamp(time.parse().ok()?), alloc: alloc.parse().ok()? })
    });
    let from = required(from, "invalid next_token: it is not one of this list's")?;
    Ok(if scan.options.reverse { first.max(from)..=last } else { first..=from })
}

fn token(run: RunKey) -> String {
    format!("{}.{}", run.end_time.0, run.alloc)
}

fn unreadable(error: DiskError) -> Error {
    match error {
        DiskError::Replaced => Error::retry(ErrorKind::Unavailable, error),
        _ => Error::failed(error),
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/job/*/runs", async |r| {
        let list = List {
            job_id: r.name(),
            failed: r.flag("failed")?.unwrap_or_default(),
            since: r.param("since")?,
            stderr: r.flag("stderr")?.unwrap_or_default(),
        };
        r.reply_with(list, |list| list.runs).await
    });
}
