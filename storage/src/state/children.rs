//! What is known of a job's children without visiting them.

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
    pub(super) fn parent_key(&self) -> Option<JobKey> {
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
        if let Some(count @ 2..) = self.counts.remove(&key) {
            self.counts.insert(key, count - 1);
        }
        self.tokens.remove(&(parent, child.idempotency_token.clone()));
    }
}

impl State {
    /// The dead include those that are collected.
    pub fn child_summary(&self, parent: &JobKey) -> ChildSummary {
        let [pending, running, stored_dead] =
            [JobStatus::Pending, JobStatus::Running, JobStatus::Dead].map(|status| {
                self.children.counts.get(&(parent.clone(), status)).copied().unwrap_or(0)
            });
        let all = self.job_record(parent).map_or(0, |record| record.children);
        ChildSummary {
            pending,
            running,
            dead: all.saturating_sub(pending + running).max(stored_dead),
        }
    }

    pub(crate) fn dispatched_with(&self, parent: &JobKey, token: &str) -> Option<&Arc<Job>> {
        self.job(self.children.tokens.get(&(parent.clone(), token.to_owned()))?)
    }
}
