//! Rules for periodic and parameterized jobs.

use std::collections::BTreeSet;

use super::{Report, require};
use crate::{Job, Parameterized, Periodic, parse_cron};

const MAX_EXPRESSIONS: usize = 100;
const ONLY_BATCH: &str = "can only be used with \"batch\" or \"sysbatch\" scheduler";

pub fn check(job: &Job, report: &mut Report) {
    if let Some(periodic) = job.periodic.as_ref().filter(|periodic| periodic.enabled) {
        require!(report, job.kind.runs_to_completion(), "Periodic {ONLY_BATCH}");
        check_periodic(periodic, report);
    }
    if let Some(parameters) = &job.parameterized_job {
        require!(report, job.kind.runs_to_completion(), "Parameterized job {ONLY_BATCH}");
        check_parameters(parameters, report);
    }
}

fn check_periodic(periodic: &Periodic, report: &mut Report) {
    let Periodic { spec, specs, spec_type, time_zone, .. } = periodic;
    require!(report, !spec.is_empty() || !specs.is_empty(), "Must specify a spec");
    require!(report, spec.is_empty() || specs.is_empty(), "Only cron or crons may be used");
    require!(report, specs.len() <= MAX_EXPRESSIONS, "crons has at most {MAX_EXPRESSIONS} items");
    require!(report, spec_type == "cron", "Unknown periodic specification type {spec_type:?}");
    require!(report, periodic.zone().is_some(), "Invalid time zone {time_zone:?}");
    for expression in periodic.expressions().take(MAX_EXPRESSIONS) {
        if let Err(error) = parse_cron(expression) {
            report.problem(format_args!("Invalid cron spec {expression:?}: {error}"));
        }
    }
    if !spec.is_empty() {
        report.warn("cron is deprecated and may be removed in a future release. Use crons instead");
    }
}

fn check_parameters(parameters: &Parameterized, report: &mut Report) {
    let [required, optional] = [&parameters.meta_required, &parameters.meta_optional]
        .map(|keys| BTreeSet::from_iter(keys.iter().map(String::as_str)));
    let both = Vec::from_iter(required.intersection(&optional).copied());
    require!(
        report,
        both.is_empty(),
        "Required and optional meta keys should be disjoint. Following keys exist in both: [{}]",
        both.join(" ")
    );
}
