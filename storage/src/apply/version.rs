//! What is done with a job's stored versions: revert, stability and tags.

use std::sync::Arc;

use drover_model::{Job, JobKey, VersionTag};

use super::Txn;
use crate::{JobRecord, Refusal, Row, SeenVersion, VersionChange};

impl Txn<'_> {
    pub(super) fn change_version(
        &mut self,
        key: &JobKey,
        version: u64,
        change: VersionChange,
        seen: Option<SeenVersion>,
    ) -> Result<(), Refusal> {
        let current = self.state.job(key).ok_or(Refusal::JobNotFound)?.version;
        let mut history = self.state.job_history(key);
        let found = history.find(|job| job.version == version).map(|job| Job::clone(job));
        let job = found.ok_or_else(|| Refusal::VersionNotFound { job: key.clone(), version })?;
        drop(history);
        if seen.is_some_and(|seen| seen != SeenVersion::from(&job)) {
            return Err(Refusal::VersionOutdated);
        }
        match change {
            VersionChange::Revert { from: Some(asked) } if asked != current => {
                return Err(Refusal::VersionChanged { asked, found: current });
            }
            VersionChange::Revert { .. } if version == current => {
                return Err(Refusal::RevertsToCurrent);
            }
            VersionChange::Revert { .. } => {
                self.state.check_namespace_limits(&job)?;
                self.state.check_cycles(&job)?;
                self.register_job(job, None, None)?;
            }
            VersionChange::SetStable(stable) => self.rewrite_version(Job { stable, ..job }),
            VersionChange::Tag(tag) => {
                let holder = self.state.tagged_version(key, &tag.name);
                if holder.is_some_and(|holder| holder.version != version) {
                    return Err(Refusal::TagTaken { job: key.clone(), tag: tag.name });
                }
                let version_tag = Some(VersionTag { tagged_time: self.now, ..tag });
                self.rewrite_version(Job { version_tag, ..job });
            }
            VersionChange::Untag => self.rewrite_version(Job { version_tag: None, ..job }),
        }
        Ok(())
    }

    /// Rewrites a version whose specification is unchanged.
    pub(super) fn rewrite_version(&mut self, job: Job) {
        if let Some(record) = self.state.job_record(&job.key()) {
            self.put_job_record(JobRecord::clone(record));
        }
        self.put(Row::JobVersion(Arc::new(job)));
    }
}
