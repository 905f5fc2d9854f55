//! Counts and idempotency tokens of each job's children.

use std::sync::Arc;

use drover_model::{ChildSummary, Job, JobKey, JobStatus};
use imbl::OrdMap;

use super::State;
use crate::JobRecord;

#[derive(Clone, Default)]
pub(super) struct Children {
    /// By parent and status.
    counts: OrdMap<(JobKey, JobStatus), u64>,
    /// By parent and idempotency token.
    tokens: OrdMap<(JobKey, String), JobKey>,
}

impl JobRecord {
    pub(crate) fn parent_key(&self) -> Option<JobKey> {
        (!self.parent.is_empty())
            .then(|| JobKey::new(self.key.namespace.clone(), self.parent.clone()))
    }
}

impl Children {
    pub fn add(&mut self, child: &JobRecord) {
        let Some(parent) = child.parent_key() else { return };
        *self.counts.entry((parent.clone(), child.status)).or_default() += 1;
        if !child.idempotency_token.is_empty() {
            self.tokens.insert((parent, child.idempotency_token.clone()), child.key.clone());
        }
    }

    pub fn remove(&mut self, child: &JobRecord) {
        let Some(parent) = child.parent_key() else { return };
        let key = (parent.clone(), child.status);
        // This mirrors `add` for the very same record, so no stored data can break it.
        let count = self.counts.remove(&key).expect("a stored child is counted");
        if count > 1 {
            self.counts.insert(key, count - 1);
        }
        self.tokens.remove(&(parent, child.idempotency_token.clone()));
    }
}

impl State {
    /// Collected children count as dead. A parent that was purged and registered again has more
    /// children than its record says.
    pub fn child_summary(&self, parent: &JobKey) -> ChildSummary {
        let [pending, running, stored_dead] =
            [JobStatus::Pending, JobStatus::Running, JobStatus::Dead].map(|status| {
                self.jobs
                    .indexes
                    .children
                    .counts
                    .get(&(parent.clone(), status))
                    .copied()
                    .unwrap_or(0)
            });
        let all = self.job_record(parent).map_or(0, |record| record.children);
        ChildSummary {
            pending,
            running,
            dead: all.saturating_sub(pending + running).max(stored_dead),
        }
    }

    pub(crate) fn dispatched_with(&self, parent: &JobKey, token: &str) -> Option<&Arc<Job>> {
        self.job(self.jobs.indexes.children.tokens.get(&(parent.clone(), token.to_owned()))?)
    }
}
