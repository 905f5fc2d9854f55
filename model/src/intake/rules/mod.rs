//! What makes a job valid. Messages keep Nomad's words, since scripts match them.

mod connect;
mod csi;
mod driver;
mod files;
mod gateway;
mod group;
mod host_volume;
mod identity;
mod network;
mod options;
pub(super) mod parent;
mod placement;
mod policy;
mod secret;
mod service;
mod task;

use std::collections::BTreeMap;

use super::problems::{Report, require};
use crate::{Job, JobType, MAX_JOB_COUNT, MAX_SYSBATCH_COUNT, PRIORITIES};

const MAX_UI_DESCRIPTION_CHARS: usize = 1000;

pub fn check(job: &Job, report: &mut Report) {
    require!(report, !job.region.is_empty(), "Missing job region");
    require!(report, !job.id.is_empty(), "Missing job ID");
    require!(report, !job.id.contains(char::is_whitespace), "Job ID contains a space");
    require!(report, !job.id.contains('\0'), "Job ID contains a null character");
    require!(report, !job.name.contains('\0'), "Job Name contains a null character");
    require!(report, !job.namespace.contains('\0'), "Job namespace contains a null character");
    require!(
        report,
        job.datacenters.iter().all(|datacenter| !datacenter.is_empty()),
        "Job datacenter must be non-empty string"
    );
    require!(
        report,
        PRIORITIES.contains(&job.priority),
        "job priority must be between [{}, {}]",
        PRIORITIES.start(),
        PRIORITIES.end()
    );
    require!(
        report,
        job.payload.0.is_empty(),
        "job can't be submitted with a payload, only dispatched"
    );
    let description = job.ui.as_ref().map_or("", |ui| &ui.description);
    require!(
        report,
        description.chars().count() <= MAX_UI_DESCRIPTION_CHARS,
        "UI description must be under {MAX_UI_DESCRIPTION_CHARS} characters"
    );
    placement::check(job.kind, &job.constraints, &job.affinities, &job.spreads, report);
    parent::check(job, report);
    options::check(job, report);
    check_groups(job, report);
    policy::check_auto_promote(job, report);
}

fn check_groups(job: &Job, report: &mut Report) {
    require!(report, !job.task_groups.is_empty(), "Missing job task groups");
    let total = job.total_count();
    require!(
        report,
        total <= MAX_JOB_COUNT,
        "total count was greater than configured job_max_count: {total} > {MAX_JOB_COUNT}"
    );
    let updates = job.task_groups.iter().filter_map(|group| group.update);
    let canaries: u64 = updates.map(|update| u64::from(update.canary)).sum();
    require!(
        report,
        canaries <= MAX_JOB_COUNT,
        "total of canaries was greater than the limit: {canaries} > {MAX_JOB_COUNT}"
    );
    for (name, number, first) in repeats(job.task_groups.iter().map(|group| &*group.name)) {
        report
            .problem(format_args!("Job task group {number} redefines '{name}' from group {first}"));
    }
    for group in &job.task_groups {
        let (name, count) = (&group.name, group.count);
        require!(
            report,
            job.kind != JobType::System || count <= 1,
            "Job task group {name} has count {count}. Count cannot exceed 1 with system scheduler"
        );
        require!(
            report,
            job.kind != JobType::SysBatch || count <= MAX_SYSBATCH_COUNT,
            "Job task group {name} has count {count}. A sysbatch group may have {MAX_SYSBATCH_COUNT}"
        );
        report.within(format_args!("Task group {name}"), |report| {
            group::check(job.kind, group, report);
            connect::check(group, report);
            service::check_health_meta(job, group, report);
            policy::check_migrate_order(job, group, report);
        });
    }
}

/// Each key that an earlier one equals, with its position and that of the first, counted from 1.
fn repeats<K: Copy + Ord>(
    keys: impl Iterator<Item = K>,
) -> impl Iterator<Item = (K, usize, usize)> {
    let mut seen = BTreeMap::new();
    keys.zip(1..).filter_map(move |(key, number)| {
        let first = *seen.entry(key).or_insert(number);
        (first != number).then_some((key, number, first))
    })
}
