//! The `Job` methods that compare, mark and return to versions.

use std::sync::Arc;

use drover_model::{Allocation, Capability, Job, JobDiff, JobId, Time, Timestamp, VersionTag};
use drover_rpc::methods::version::*;
use drover_scheduler::dry_run;
use drover_storage::{Command, EntryVersion, Refusal, VersionChange};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::alloc::stubs;
use super::identity::vault::permit_vault_policies;
use super::job::{
    admit, job_key, permit_order, permit_pool, read_job, require_open_registration, seen_at, shown,
    submitted, warning_text,
};
use super::prelude::*;
use crate::blocking::run_blocking;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    version;
    GetVersions: Namespace(ReadJob), one(job_id);
    Plan: Namespace(PlanJob), each(job.id);
    Revert: Namespace(RevertJob), one(job_id);
    SetStable: Namespace(StableJob), one(job_id);
    Tag: Namespace(TagJobVersion), one(job_id);
}

const MAX_TAG_NAME_BYTES: usize = 512;
const MAX_TAG_DESCRIPTION_BYTES: usize = 4096;

impl Endpoint for GetVersions {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let read = read_job(call, &self.job_id, |state, key| {
            let history = state.job_history(key);
            history.filter_map(|job| Some(Arc::new(shown(job, state.job_record(key)?)))).collect()
        });
        let Answer { meta, value: versions }: Answer<Vec<_>> = read.await?;
        let mut diffs = Vec::new();
        if self.diffs && !versions.is_empty() {
            let (base, versions) = (base(self, &versions)?, versions.clone());
            diffs = run_slow(move || compare(&versions, base.as_deref())).await?;
        }
        Ok(Answer { meta, value: Versions { versions, diffs } })
    }
}

/// The version that the caller wants all others compared with, if any.
fn base(asked: &GetVersions, versions: &[Arc<Job>]) -> Result<Option<Arc<Job>>, Error> {
    let mut versions = versions.iter().cloned();
    let (found, what) = match (asked.diff_tag_name.as_str(), asked.diff_version) {
        ("", None) => return Ok(None),
        ("", Some(number)) => (versions.find(|j| j.version == number), format!("version {number}")),
        (name, _) => (versions.find(|job| job.is_tagged(name)), format!("tag {name:?}")),
    };
    found.map(Some).ok_or_else(|| Error::not_found(format_args!("{what} not found")))
}

fn compare(versions: &[Arc<Job>], base: Option<&Job>) -> Vec<JobDiff> {
    match base {
        Some(_) => versions.iter().map(|job| job.diff_from(base)).collect(),
        None => versions.windows(2).map(|pair| pair[0].diff_from(Some(&pair[1]))).collect(),
    }
}

/// Runs work that may take seconds for a large job, two at a time on other threads.
async fn run_slow<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    static PERMITS: Semaphore = Semaphore::const_new(2);
    run_blocking(PERMITS.acquire().await, work).await
}

impl Endpoint for Plan {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (job, mut warnings) = admit(call, &self.job).await?.map_err(Error::invalid)?;
        permit_pool(call, &job)?;
        let state = call.gated_state().await?;
        permit_order(call, &state, &job)?;
        let job_modify_index = state.job(&job.key()).map_or(0, |job| job.job_modify_index);
        let now = Timestamp::now();
        let next_launch = job.schedule().and_then(|schedule| schedule.next(now));
        let copy = state.clone();
        let run = run_slow(move || dry_run(&copy, Arc::new(job), now, rand::random()));
        let run = run.await?.map_err(Error::invalid)?;
        warnings.extend(run.hold_reason.map(|reason| format!("before these changes, {reason}")));
        let caller = call.caller();
        let readable =
            |alloc: &&Arc<Allocation>| caller.may(Some(&alloc.namespace), Capability::ReadJob);
        let preempted_allocs = stubs(&state, run.preempted.iter().filter(readable)).allocations;
        let planned = Planned {
            annotations: Annotations { updates: run.updates, preempted_allocs },
            failed_groups: run.failed_groups,
            job_modify_index,
            created_evals: run.created_evals,
            diff: self.diff.then_some(run.diff),
            next_periodic_launch: next_launch.map(Time).unwrap_or_default(),
            warnings: warning_text(&warnings),
        };
        Ok(Answer::at(state.index(), planned))
    }
}

impl Endpoint for Revert {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_open_registration(call)?;
        let (job, version) = (job_key(call, &self.job_id)?, self.job_version);
        let state = call.gated_state().await?;
        let target = state.job_history(&job).find(|old| old.version == version);
        let missing = || Error::not_found(Refusal::VersionNotFound { job: job.clone(), version });
        let target = target.ok_or_else(missing)?;
        permit(call.caller().may_run(target))?;
        permit_pool(call, target)?;
        permit_order(call, &state, target)?;
        permit_vault_policies(call, target, &self.vault_token).await?;
        let current = state.job(&job).map(|current| current.version);
        let seen = seen_at(&job, self.enforce_index);
        if self.enforce_prior_version.is_none_or(|prior| Some(prior) == current)
            && seen.as_ref().is_none_or(|seen| seen.check(&state).is_ok())
        {
            super::job::write_gateway_entries(call, target).await?;
        }
        let revert = VersionChange::Revert { from: self.enforce_prior_version };
        let command = change(call, &self.job_id, version, revert, Some(target))?;
        Ok(submitted(call, &job, call.commit(call.guard(command, seen)?).await?))
    }
}

impl Endpoint for SetStable {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let stable = VersionChange::SetStable(self.stable);
        call.write(change(call, &self.job_id, self.job_version, stable, None)?).await
    }
}

impl Endpoint for Tag {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (key, name) = (job_key(call, &self.job_id)?, &self.name);
        require(
            (1..=MAX_TAG_NAME_BYTES).contains(&name.len()),
            "a tag's name must have 1 to 512 bytes",
        )?;
        let command = match &self.tag {
            Some(tag) => {
                let is_short = tag.description.len() <= MAX_TAG_DESCRIPTION_BYTES;
                require(is_short, "a tag's description must have at most 4096 bytes")?;
                let tag = VersionChange::Tag(VersionTag { name: name.clone(), ..tag.clone() });
                let version = if self.latest {
                    let current = call.gated_state().await?.job(&key).map(|job| job.version);
                    current.ok_or_else(|| Error::not_found(Refusal::JobNotFound))?
                } else {
                    self.version
                };
                change(call, &self.job_id, version, tag, None)?
            }
            None => {
                let tagged = call.gated_state().await?.tagged_version(&key, name).cloned();
                let missing = format!("tag {name:?} not found on job {:?}", &*key.id);
                let tagged = tagged.ok_or_else(|| Error::not_found(missing))?;
                change(call, &self.job_id, tagged.version, VersionChange::Untag, Some(&tagged))?
            }
        };
        let applied = call.commit(command).await?;
        let state = call.state_after(&applied);
        let tag = state.tagged_version(&key, name).and_then(|job| job.version_tag.clone());
        Ok(Answer::at(applied.index, tag.unwrap_or_default()))
    }
}

/// `seen` is the version from which the change was decided.
fn change(
    call: &Call<'_>,
    id: &JobId,
    version: u64,
    change: VersionChange,
    seen: Option<&Job>,
) -> Result<Command, Error> {
    // A revert is not refused for the length of an upgrade, when it may be needed most.
    let is_known = call.state_before_commit().version() >= EntryVersion::V2;
    let (job, seen) = (job_key(call, id)?, seen.filter(|_| is_known).map(Into::into));
    Ok(Command::ChangeVersion { job, version, change, seen })
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/job/*/versions", async |r| {
        let versions = GetVersions {
            job_id: r.name(),
            diffs: r.is_set("diffs")?,
            diff_version: r.param("diff_version")?,
            diff_tag_name: r.text("diff_tag").to_owned(),
        };
        r.reply_or_404(versions, "job versions", |all| (!all.versions.is_empty()).then_some(all))
            .await
    });
    routes.put("/v1/job/*/revert", async |r| {
        let enforce_index = r.param("enforce_index")?;
        r.reply(Revert { enforce_index, ..r.body_with_id("JobID").await? }).await
    });
    routes.put("/v1/job/*/stable", async |r| {
        r.reply::<SetStable>(r.body_with_id("JobID").await?).await
    });
    routes.put("/v1/job/*/tag", tag);
    routes.delete("/v1/job/*/tag", async |r| {
        let (job_id, name) = job_and_tag(&r)?;
        r.reply(Tag { job_id, name, ..Tag::default() }).await
    });
}

async fn tag(request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct RequestBody {
        version: Option<u64>,
        latest: bool,
        description: String,
    }

    let (job_id, name) = job_and_tag(&request)?;
    let RequestBody { version, latest, description } = request.body().await?;
    let tag = Some(VersionTag { description, ..VersionTag::default() });
    let latest = latest || version.is_none();
    request.reply(Tag { job_id, name, tag, version: version.unwrap_or_default(), latest }).await
}

fn job_and_tag(request: &Request) -> Result<(JobId, String), Error> {
    let parts = request.path_arg.rsplit_once("/versions/");
    let malformed = || Error::invalid("the path must be /v1/job/ID/versions/NAME/tag");
    parts.map(|(job, tag)| (job.into(), tag.to_owned())).ok_or_else(malformed)
}
