//! The `Job` methods that compare, mark and return to versions.

use std::sync::Arc;

use drover_model::{Allocation, Capability, Job, JobDiff, JobId, Time, Timestamp, VersionTag};
use drover_rpc::methods::version::*;
use drover_rpc::{Answer, Empty, Error};
use drover_scheduler::dry_run;
use drover_storage::{Applied, Command, EntryVersion, Refusal, VersionChange};
use tokio::sync::Semaphore;

use super::alloc::stubs;
use super::job::read::shown;
use super::job::write::{submitted, warning_text};
use super::require;
use crate::blocking::in_turn;
use crate::pipeline::{Call, Endpoint, Reply, permit};

const MAX_TAG_NAME_BYTES: usize = 512;
const MAX_TAG_DESCRIPTION_BYTES: usize = 4096;

impl Endpoint for GetVersions {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let read = call.read_job(&self.job_id, |state, key| {
            let history = state.job_history(key);
            history.filter_map(|job| Some(Arc::new(shown(job, state.job_record(key)?)))).collect()
        });
        let Answer { meta, value: versions }: Answer<Vec<_>> = read.await?;
        let mut diffs = Vec::new();
        if self.diffs && !versions.is_empty() {
            let (base, versions) = (base(self, &versions)?, versions.clone());
            diffs = at_leisure(move || compare(&versions, base.as_deref())).await?;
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

/// Runs what may take seconds for a large job, away from the threads that answer calls.
async fn at_leisure<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    in_turn(TURNS.acquire().await, work).await
}

impl Endpoint for Plan {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (job, warnings) = call.admit(&self.job).await?.map_err(Error::invalid)?;
        let state = call.state().await?;
        let job_modify_index = state.job(&job.key()).map_or(0, |job| job.job_modify_index);
        let now = Timestamp::now();
        let next_launch = job.schedule().and_then(|schedule| schedule.next(now));
        let copy = state.clone();
        let run = at_leisure(move || dry_run(&copy, Arc::new(job), now, rand::random()));
        let run = run.await?.map_err(Error::invalid)?;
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
        call.require_open_registration()?;
        let (job, version) = (call.job_key(&self.job_id)?, self.job_version);
        let state = call.state().await?;
        let target = state.job_history(&job).find(|old| old.version == version);
        let missing = || Error::not_found(Refusal::VersionNotFound { job: job.clone(), version });
        let target = target.ok_or_else(missing)?;
        permit(call.caller().may_run(target))?;
        call.permit_vault_policies(target, &self.vault_token).await?;
        let revert = VersionChange::Revert { from: self.enforce_prior_version };
        Ok(submitted(call, &job, change(call, &self.job_id, version, revert, Some(target)).await?))
    }
}

impl Endpoint for SetStable {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let stable = VersionChange::SetStable(self.stable);
        let applied = change(call, &self.job_id, self.job_version, stable, None).await?;
        Ok(Answer::at(applied.index, Empty {}))
    }
}

impl Endpoint for Tag {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (key, name) = (call.job_key(&self.job_id)?, &self.name);
        require(
            (1..=MAX_TAG_NAME_BYTES).contains(&name.len()),
            "a tag's name must have 1 to 512 bytes",
        )?;
        let applied = match &self.tag {
            Some(tag) => {
                let is_short = tag.description.len() <= MAX_TAG_DESCRIPTION_BYTES;
                require(is_short, "a tag's description must have at most 4096 bytes")?;
                let tag = VersionChange::Tag(VersionTag { name: name.clone(), ..tag.clone() });
                change(call, &self.job_id, self.version, tag, None).await?
            }
            None => {
                let tagged = call.state().await?.tagged_version(&key, name).cloned();
                let missing = format!("tag {name:?} not found on job {:?}", &*key.id);
                let tagged = tagged.ok_or_else(|| Error::not_found(missing))?;
                change(call, &self.job_id, tagged.version, VersionChange::Untag, Some(&tagged))
                    .await?
            }
        };
        let state = call.core.consensus.store().state();
        let tag = state.tagged_version(&key, name).and_then(|job| job.version_tag.clone());
        Ok(Answer::at(applied.index, tag.unwrap_or_default()))
    }
}

/// `seen` is the version from which the change was decided.
async fn change(
    call: &Call<'_>,
    id: &JobId,
    version: u64,
    change: VersionChange,
    seen: Option<&Job>,
) -> Result<Applied, Error> {
    // A revert is not refused for the length of an upgrade, when it may be needed most.
    let is_known = call.core.consensus.store().state().version() >= EntryVersion::V2;
    let (job, seen) = (call.job_key(id)?, seen.filter(|_| is_known).map(Into::into));
    call.leader()?.commit(Command::ChangeVersion { job, version, change, seen }).await
}
