//! Rules for restart, reschedule, update and migrate policies.

use super::{Report, require};
use crate::{
    DelayFunction, HealthCheck, Job, JobType, MigrateOrder, MigrateStrategy, ReschedulePolicy,
    RestartMode, RestartPolicy, Span, TaskGroup, UpdateStrategy,
};

const MIN_RESTART_INTERVAL: Span = Span::secs(5);
const MIN_RESCHEDULE_DELAY: Span = Span::secs(5);
const MIN_RESCHEDULE_INTERVAL: Span = Span::secs(15);

pub fn check(kind: JobType, group: &TaskGroup, report: &mut Report) {
    let word = kind.as_str();
    check_restart(&group.restart_policy, report);
    match &group.reschedule_policy {
        Some(_) if kind.on_every_node() => {
            report.problem("System or sysbatch jobs should not have a reschedule policy");
        }
        Some(policy) if policy.is_enabled() => check_reschedule(policy, report),
        Some(_) => {}
        None => {
            require!(report, kind.on_every_node(), "Task Group should have a reschedule policy")
        }
    }
    if let Some(update) = &group.update {
        require!(
            report,
            !kind.runs_to_completion(),
            "Job type {word:?} does not allow update block"
        );
        check_update(update, report);
        require!(
            report,
            kind != JobType::System || update.canary <= 100,
            "Canary is a percentage of nodes in a system job, and cannot exceed 100"
        );
        let (parallel, count) = (update.max_parallel, group.count);
        if kind == JobType::Service && count > 1 && parallel > count {
            report.warn(format_args!(
                "Update max parallel count is greater than task group count ({parallel} > {count})"
            ));
        }
    }
    if let Some(migrate) = &group.migrate {
        require!(
            report,
            kind == JobType::Service,
            "Job type {word:?} does not allow migrate block"
        );
        check_migrate(migrate, report);
    }
}

fn check_restart(policy: &RestartPolicy, report: &mut Report) {
    let RestartPolicy { attempts, interval, delay, mode, .. } = *policy;
    require!(
        report,
        attempts > 0 || mode == RestartMode::Fail,
        "Restart policy \"{mode}\" with 0 attempts is ambiguous"
    );
    require!(
        report,
        interval >= MIN_RESTART_INTERVAL,
        "Interval can not be less than {MIN_RESTART_INTERVAL} (got {interval})"
    );
    require!(report, delay >= Span::ZERO, "Delay can not be negative (got {delay})");
    require!(
        report,
        times(delay, attempts) <= interval,
        "Nomad can't restart the TaskGroup {attempts} times in an interval of {interval} with a \
         delay of {delay}"
    );
}

fn check_reschedule(policy: &ReschedulePolicy, report: &mut Report) {
    let ReschedulePolicy { attempts, interval, delay, max_delay, unlimited, .. } = *policy;
    require!(
        report,
        !(unlimited && attempts > 0),
        "If Attempts >0, Unlimited cannot also be set to true"
    );
    if delay < MIN_RESCHEDULE_DELAY {
        return report.problem(format_args!(
            "Delay cannot be less than {MIN_RESCHEDULE_DELAY} (got {delay})"
        ));
    }
    if policy.delay_function != DelayFunction::Constant && max_delay < delay {
        return report.problem(format_args!(
            "Max Delay cannot be less than Delay {delay} (got {max_delay})"
        ));
    }
    if !unlimited {
        require!(
            report,
            interval >= MIN_RESCHEDULE_INTERVAL,
            "Interval cannot be less than {MIN_RESCHEDULE_INTERVAL} (got {interval})"
        );
        let needed = shortest_interval(policy);
        require!(
            report,
            interval >= needed,
            "Set the interval to at least {needed} to accommodate {attempts} attempts"
        );
    }
}

/// The shortest interval that Nomad accepts. For a growing delay, that is the last delay within
/// the ceiling, plus the ceiling for each later attempt.
fn shortest_interval(policy: &ReschedulePolicy) -> Span {
    let (mut previous, mut delay) = (0, policy.delay.0);
    for made in 1..policy.attempts {
        let next = match policy.delay_function {
            DelayFunction::Constant => return times(policy.delay, policy.attempts),
            DelayFunction::Exponential => delay.checked_add(delay),
            DelayFunction::Fibonacci => delay.checked_add(previous),
        };
        let Some(next) = next.filter(|&next| next <= policy.max_delay.0) else {
            return Span(delay.saturating_add(times(policy.max_delay, policy.attempts - made).0));
        };
        (previous, delay) = (delay, next);
    }
    Span(delay)
}

fn times(span: Span, count: u32) -> Span {
    Span(span.0.saturating_mul(count.into()))
}

fn check_update(update: &UpdateStrategy, report: &mut Report) {
    let UpdateStrategy {
        stagger,
        min_healthy_time: minimum,
        healthy_deadline: healthy,
        progress_deadline: progress,
        ..
    } = *update;
    require!(
        report,
        update.canary > 0 || !update.auto_promote,
        "Auto Promote requires a Canary count greater than zero"
    );
    require!(report, stagger > Span::ZERO, "Stagger must be greater than zero: {stagger}");
    require!(
        report,
        minimum >= Span::ZERO,
        "Minimum healthy time may not be less than zero: {minimum}"
    );
    require!(report, healthy > Span::ZERO, "Healthy deadline must be greater than zero: {healthy}");
    require!(
        report,
        minimum < healthy,
        "Minimum healthy time must be less than healthy deadline: {minimum} > {healthy}"
    );
    require!(
        report,
        progress == Span::ZERO || healthy < progress,
        "Healthy deadline must be less than progress deadline: {healthy} > {progress}"
    );
}

pub fn check_auto_promote(job: &Job, report: &mut Report) {
    let updates = job.task_groups.iter().filter_map(|group| group.update);
    let with_canaries = updates.filter(|update| update.canary > 0);
    let (automatic, manual): (Vec<_>, Vec<_>) = with_canaries.partition(|u| u.auto_promote);
    if !automatic.is_empty() && !manual.is_empty() {
        report.warn("auto_promote must be true for all groups to enable automatic promotion");
    }
}

pub fn check_migrate_order(job: &Job, group: &TaskGroup, report: &mut Report) {
    match job.migrate_order(group) {
        Ok(MigrateOrder::StopFirst) => {}
        Ok(MigrateOrder::StartFirst) => {
            require!(report, job.kind == JobType::Service, "only a service job can start first");
            require!(
                report,
                !group.ephemeral_disk.migrate,
                "a group that starts first cannot migrate its disk, which moves only after a stop"
            );
            require!(
                report,
                group.csi_requests().all(|volume| volume.sole_user().is_none()),
                "a group that starts first cannot have a CSI volume that takes only one user"
            );
        }
        Err(unknown) => report.problem(unknown),
    }
}

fn check_migrate(migrate: &MigrateStrategy, report: &mut Report) {
    let MigrateStrategy { health_check, min_healthy_time: minimum, healthy_deadline, .. } =
        *migrate;
    require!(
        report,
        health_check != HealthCheck::Manual,
        "Invalid HealthCheck: \"{health_check}\""
    );
    require!(report, minimum >= Span::ZERO, "MinHealthyTime is {minimum} and must be >= 0");
    require!(
        report,
        minimum <= healthy_deadline,
        "MinHealthyTime must be less than HealthyDeadline"
    );
}
