//! Rules for a task group.

use super::{Report, csi, files, network, placement, policy, repeats, require, service, task};
use crate::{Disconnect, JobType, MountAccess, ScalingSpec, Span, TaskGroup, VolumeRequest};

const MIN_DISK_MB: i64 = 10;

pub fn check(kind: JobType, group: &TaskGroup, report: &mut Report) {
    let name = &group.name;
    require!(report, !name.is_empty(), "Missing task group name");
    require!(report, !name.contains('\0'), "Task group name contains null character");
    require!(report, !files::escapes(name, 0), "Task group name cannot lead out of a directory");
    require!(report, !group.tasks.is_empty(), "Missing tasks for task group");
    let disk = group.ephemeral_disk.size_mb;
    require!(report, disk >= MIN_DISK_MB, "minimum DiskMB value is {MIN_DISK_MB}; got {disk}");
    require!(
        report,
        group.shutdown_delay.is_none_or(|delay| delay >= Span::ZERO),
        "ShutdownDelay must be a positive value"
    );

    placement::check(kind, &group.constraints, &group.affinities, &group.spreads, report);
    policy::check(kind, group, report);
    report.within("Task group network", |report| network::check(group, report));
    service::check(group, report);
    for (name, volume) in &group.volumes {
        report.within(format_args!("Volume {name}"), |report| {
            check_volume_choice(group, volume, report);
            check_volume(kind, volume, report);
        });
    }
    for (name, volume) in group.volumes.iter().filter(|(_, volume)| volume.is_csi()) {
        report.within(format_args!("Volume {name}"), |it| csi::check_volume(group, volume, it));
    }
    if let Some(scaling) = &group.scaling {
        report.within("Scaling policy", |report| check_scaling(scaling, group.count, report));
    }
    check_disconnect(group, report);
    if let Some(limit) = group.max_run_duration() {
        require!(report, limit > Span::ZERO, "max_run_duration must be greater than zero");
        let is_batch = kind.runs_to_completion();
        require!(report, is_batch, "max_run_duration is only for batch and sysbatch jobs");
    }

    for (name, number, first) in repeats(group.tasks.iter().map(|task| task.name.as_str())) {
        report.problem(format_args!("Task {number} redefines '{name}' from task {first}"));
    }
    let leaders = group.tasks.iter().filter(|task| task.leader).count();
    require!(report, leaders <= 1, "Only one task may be marked as leader");
    for task in &group.tasks {
        report.within(format_args!("Task {}", task.name), |report| {
            task::check(kind, group, task, report);
        });
    }
}

/// Rules for the settings that give each allocation a volume of its own.
fn check_volume_choice(group: &TaskGroup, volume: &VolumeRequest, report: &mut Report) {
    let VolumeRequest { per_alloc, sticky, .. } = *volume;
    let has_canaries = group.update.is_some_and(|update| update.canary > 0);
    require!(
        report,
        !(per_alloc && has_canaries),
        "volume cannot be per_alloc when canaries are in use"
    );
    require!(
        report,
        !(per_alloc && sticky),
        "volume cannot be per_alloc and sticky at the same time"
    );
    if sticky && has_canaries && volume.mount_access() == MountAccess::SoleWrite {
        report.warn(
            "a canary cannot start while the allocation that it follows is the single writer",
        );
    }
}

fn check_volume(kind: JobType, volume: &VolumeRequest, report: &mut Report) {
    require!(report, !volume.source.is_empty(), "volume has an empty source");
    require!(
        report,
        !(volume.per_alloc && kind.on_every_node()),
        "volume cannot be per_alloc for system or sysbatch jobs"
    );
    match volume.kind.as_str() {
        "csi" => {}
        "host" => {
            let options = volume.mount_options.is_some();
            require!(report, !options, "host volumes cannot have mount options");
            let mode = &volume.access_mode;
            let modes = ["reader-only", "writer", "single-writer", "multi-writer"];
            let known = mode.strip_prefix("single-node-").is_some_and(|end| modes.contains(&end));
            require!(
                report,
                mode.is_empty() || known,
                "host volumes cannot be mounted with {mode} access mode"
            );
        }
        other => report.problem(format_args!("volume has unrecognized type {other:?}")),
    }
}

fn check_scaling(scaling: &ScalingSpec, count: u32, report: &mut Report) {
    let (min, count) = (scaling.min.unwrap_or(0), i64::from(count));
    require!(report, min >= 0, "minimum count must be specified and non-negative");
    let Some(max @ 0..) = scaling.max else {
        return report.problem("maximum count must be specified and non-negative");
    };
    require!(report, min <= max, "maximum count must not be less than minimum count");
    require!(
        report,
        count >= min,
        "task group count must not be less than minimum count in scaling policy"
    );
    require!(
        report,
        count <= max,
        "task group count must not be greater than maximum count in scaling policy"
    );
}

fn check_disconnect(group: &TaskGroup, report: &mut Report) {
    if group.stop_after_client_disconnect.is_some() {
        report.warn("stop_after_client_disconnect is ignored; use disconnect.stop_on_client_after");
    }
    let Some(Disconnect { lost_after, stop_on_client_after, .. }) = group.disconnect else {
        return;
    };
    let stop_after = stop_on_client_after.unwrap_or_default();
    require!(report, lost_after >= Span::ZERO, "lost_after cannot be a negative duration");
    require!(report, stop_after >= Span::ZERO, "stop_after cannot be a negative duration");
    require!(
        report,
        lost_after == Span::ZERO || stop_after == Span::ZERO,
        "Disconnect cannot be configured with both lost_after and stop_after"
    );
}
