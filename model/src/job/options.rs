//! Drover's own options, which travel in `meta` so that Nomad's tools keep them.
//!
//! They speak to the servers, so a change to them alone replaces no allocation.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{AFTER_META, Job, MIGRATE_META, SERVICE_HEALTH_META, STEP_META, STOP_DELAY_META};

const OPTION_PREFIX: &str = "drover_";
/// Every option that a job may set.
pub(crate) const OPTIONS: &[&str] =
    &[AFTER_META, STEP_META, MIGRATE_META, SERVICE_HEALTH_META, STOP_DELAY_META];

pub fn is_option(meta_key: &str) -> bool {
    meta_key.starts_with(OPTION_PREFIX)
}

impl Job {
    pub fn differs_only_in_options(&self, other: &Self) -> bool {
        self.without_options().same_spec(&other.without_options())
    }

    pub(super) fn without_options(&self) -> Self {
        let strip = |meta: &mut BTreeMap<String, String>| meta.retain(|key, _| !is_option(key));
        let mut job = self.clone();
        strip(&mut job.meta);
        for group in job.task_groups.iter_mut().map(Arc::make_mut) {
            strip(&mut group.meta);
            group.tasks.iter_mut().for_each(|task| strip(&mut task.meta));
            let in_tasks = group.tasks.iter_mut().flat_map(|task| &mut task.services);
            group.services.iter_mut().chain(in_tasks).for_each(|service| strip(&mut service.meta));
        }
        job
    }
}
