//! Rules for Drover's own options in `meta`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Report, require};
use crate::{
    AFTER_META, Job, MAX_DEPENDENCIES, OPTIONS, RUN_JOB_META, RUN_VERSION_META, STEP_META,
    is_option,
};

const MAX_ID_BYTES: usize = 512;
/// How many letters a key may lack or add, and still be taken for a slip.
const MAX_SLIP: u32 = 2;
const ORDER_KEYS: [&str; 2] = [AFTER_META, STEP_META];
const RUN_KEYS: [&str; 2] = [RUN_JOB_META, RUN_VERSION_META];

pub fn check(job: &Job, report: &mut Report) {
    let inner = BTreeSet::from_iter(inner_metas(job).flat_map(BTreeMap::keys).map(String::as_str));
    for key in ORDER_KEYS {
        require!(report, !inner.contains(key), "meta.{key} belongs in the job's own meta block");
    }
    let mut keys = inner;
    keys.extend(job.meta.keys().map(String::as_str));
    keys.into_iter().for_each(|key| check_spelling(key, report));
    check_order(job, report);
}

fn inner_metas(job: &Job) -> impl Iterator<Item = &BTreeMap<String, String>> {
    let groups = job.task_groups.iter();
    let tasks = groups.clone().flat_map(|group| &group.tasks);
    let services = (groups.clone().flat_map(|group| &group.services))
        .chain(tasks.clone().flat_map(|task| &task.services));
    (groups.map(|group| &group.meta).chain(tasks.map(|task| &task.meta)))
        .chain(services.map(|service| &service.meta))
}

/// A slip is refused, since the job would run without the order or the care that it asks for.
fn check_spelling(key: &str, report: &mut Report) {
    let plain = key.to_ascii_lowercase().replace(['-', '.'], "_");
    if !is_option(&plain) || OPTIONS.contains(&key) {
        return;
    }
    if RUN_KEYS.contains(&key) {
        report.problem(format_args!("meta.{key} is set by the servers, for a step's run"));
    } else if let Some(meant) = OPTIONS.iter().find(|known| distance(&plain, known) <= MAX_SLIP) {
        report.problem(format_args!("meta key {key:?} is unknown; did you mean {meant:?}?"));
    } else if is_option(key) {
        let known = OPTIONS.join(", ");
        report.warn(format_args!("meta key {key:?} has no effect; Drover's options are {known}"));
    }
}

/// How many letters only one of the two has, in whatever order they come.
fn distance(one: &str, other: &str) -> u32 {
    let mut surplus = [0_i32; 256];
    one.bytes().for_each(|letter| surplus[usize::from(letter)] += 1);
    other.bytes().for_each(|letter| surplus[usize::from(letter)] -= 1);
    surplus.into_iter().map(i32::unsigned_abs).sum()
}

fn check_order(job: &Job, report: &mut Report) {
    let [dependencies, steps] = ORDER_KEYS.map(|key| job.listed_in(key).count());
    require!(
        report,
        dependencies <= MAX_DEPENDENCIES,
        "meta.{AFTER_META} may name at most {MAX_DEPENDENCIES} jobs"
    );
    require!(report, steps <= 1, "meta.{STEP_META} may name only one job");
    require!(
        report,
        steps == 0 || !job.is_parent(),
        "a periodic or parameterized job has no rollout, and so cannot set meta.{STEP_META}"
    );
    for key in ORDER_KEYS {
        require!(
            report,
            job.listed_in(key).all(|id| id.len() <= MAX_ID_BYTES),
            "a job ID in meta.{key} has more than {MAX_ID_BYTES} bytes"
        );
        require!(
            report,
            job.listed_in(key).all(|id| *id != *job.id),
            "meta.{key} names the job itself, which would wait for ever"
        );
    }
    // Whoever may only dispatch must not choose which other jobs are run or watched.
    let parameters = job.parameterized_job.iter();
    for key in parameters.flat_map(|it| it.meta_required.iter().chain(&it.meta_optional)) {
        let is_reserved = ORDER_KEYS.contains(&key.as_str()) || RUN_KEYS.contains(&key.as_str());
        require!(report, !is_reserved, "meta.{key} cannot be given with a dispatch");
    }
}
