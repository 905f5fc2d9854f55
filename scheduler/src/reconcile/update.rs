//! What a job's current version means for an allocation of an earlier one.

use std::collections::{BTreeMap, HashMap};

use drover_model::{Allocation, Extra, Index, Job, Node, Task, TaskGroup};
use drover_storage::State;

use crate::filter::{Filter, constraints};

/// The blocks without a field in the model that a client reads only as it starts a task.
const TASK_BLOCKS: &[&str] = &[
    "Artifacts",
    "Consul",
    "CSIPluginConfig",
    "Identities",
    "Identity",
    "Secrets",
    "Templates",
    "Vault",
    "VolumeMounts",
];

pub struct Updates<'a> {
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    filter: Filter<'a>,
    /// By version, since many allocations share one.
    restarts: HashMap<Index, bool>,
}

impl<'a> Updates<'a> {
    pub fn new(state: &'a State, job: &'a Job, group: &'a TaskGroup) -> Self {
        Self { state, job, group, filter: Filter::new(job, group), restarts: HashMap::new() }
    }

    /// Whether the versions differ in something that a running task cannot take on.
    pub fn restarts(&mut self, alloc: &Allocation) -> bool {
        let old = self.version_of(alloc);
        *(self.restarts.entry(alloc.job_modify_index))
            .or_insert_with(|| old.is_none_or(|old| !runs_the_same(old, (self.job, self.group))))
    }

    /// Whether the job certainly does not belong on the allocation's node.
    ///
    /// An attribute vanishes while its fingerprint fails, so its absence counts only against a
    /// constraint that the allocation was not placed under.
    pub fn rules_out(&self, alloc: &Allocation, node: &Node) -> bool {
        let old = self.version_of(alloc);
        !self.job.reaches(node)
            || self.filter.broken_constraints(node).any(|(constraint, test)| {
                let met_before = |(job, group)| constraints(job, group).any(|c| c == *constraint);
                !(test.lacks_attribute(node) && old.is_some_and(met_before))
            })
    }

    fn version_of(&self, alloc: &Allocation) -> Option<(&'a Job, &'a TaskGroup)> {
        let job = self.state.job_of(alloc)?;
        Some((job, job.group(&alloc.task_group)?))
    }
}

/// Whether running tasks can take on the one version of a group in place of the other.
pub fn runs_the_same(
    (old_job, old): (&Job, &TaskGroup),
    (new_job, new): (&Job, &TaskGroup),
) -> bool {
    let has_twin = |task: &Task| {
        old.tasks.iter().find(|twin| twin.name == task.name).is_some_and(|twin| {
            same_task(twin, task) && meta(old_job, old, twin) == meta(new_job, new, task)
        })
    };
    old.ephemeral_disk == new.ephemeral_disk
        && old.networks == new.networks
        && old.volumes == new.volumes
        && old.restart_policy.render_templates == new.restart_policy.render_templates
        && old.consul() == new.consul()
        && old.tasks.len() == new.tasks.len()
        && new.tasks.iter().all(has_twin)
}

fn same_task(old: &Task, new: &Task) -> bool {
    (&old.driver, &old.user, &old.config, &old.env)
        == (&new.driver, &new.user, &new.config, &new.env)
        && old.resources == new.resources
        && old.lifecycle == new.lifecycle
        && old.log_config.disabled == new.log_config.disabled
        && old.restart_policy.render_templates == new.restart_policy.render_templates
        && same_blocks(&old.extra, &new.extra, TASK_BLOCKS)
}

fn same_blocks(old: &Extra, new: &Extra, names: &[&str]) -> bool {
    names.iter().all(|name| {
        let [old, new] = [old, new].map(|extra| {
            let block = extra.get(*name).filter(|block| !block.is_null());
            block.filter(|block| !block.as_array().is_some_and(Vec::is_empty))
        });
        old == new
    })
}

/// The metadata that the task sees.
fn meta<'a>(job: &'a Job, group: &'a TaskGroup, task: &'a Task) -> BTreeMap<&'a str, &'a str> {
    let layers = job.meta.iter().chain(&group.meta).chain(&task.meta);
    layers.map(|(key, value)| (&**key, &**value)).collect()
}
