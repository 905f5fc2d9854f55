//! Rules for a task.

use super::{Report, csi, files, identity, placement, repeats, require, secret};
use crate::{
    DeviceRequest, JobType, LogConfig, Resources, Span, Task, TaskAction, TaskGroup, VolumeMount,
};

const MIN_CPU_MHZ: i64 = 1;
const MIN_MEMORY_MB: i64 = 10;
/// The `memory_max` that stands for no limit.
const UNLIMITED_MEMORY: i64 = -1;
const MAX_ACTION_NAME_BYTES: usize = 128;

pub fn check(kind: JobType, group: &TaskGroup, task: &Task, report: &mut Report) {
    check_name(&task.name, report);
    require!(report, !task.driver.is_empty(), "Missing task driver");
    require!(report, task.shutdown_delay >= Span::ZERO, "ShutdownDelay must be a positive value");
    let timeout = task.kill_timeout;
    require!(report, timeout >= Span::ZERO, "KillTimeout must be a positive value");
    let deadline = group.update.map_or(Span::ZERO, |update| update.progress_deadline);
    require!(
        report,
        deadline <= Span::ZERO || timeout <= deadline,
        "KillTimeout ({timeout}) longer than the group's ProgressDeadline ({deadline})"
    );

    check_resources(&task.resources, report);
    check_logs(task.log_config, group.ephemeral_disk.size_mb, report);
    placement::check(kind, &task.constraints, &task.affinities, &[], report);
    for (constraint, number) in task.constraints.iter().zip(1..) {
        let operand = constraint.operand.as_str();
        require!(
            report,
            !matches!(operand, "distinct_hosts" | "distinct_property"),
            "Constraint {number} has disallowed Operand at task level: {operand}"
        );
    }
    super::driver::check(task, report);
    files::check(task, report);
    report.numbered("Volume Mount", &task.volume_mounts, |mount, report| {
        check_mount(mount, group, report);
    });
    task.csi_plugin.iter().for_each(|plugin| csi::check_plugin(plugin, report));
    check_actions(&task.actions, report);
    identity::check_task(task, report);
    secret::check_task(task, report);
}

/// The name becomes a directory, next to the one called `alloc`.
fn check_name(name: &str, report: &mut Report) {
    require!(report, !name.is_empty(), "Missing task name");
    require!(report, !name.contains(['/', '\\']), "Task name cannot include slashes");
    require!(report, !name.contains('\0'), "Task name cannot include null characters");
    require!(report, !matches!(name, "alloc" | "." | ".."), "Task cannot be named {name:?}");
}

fn check_resources(resources: &Resources, report: &mut Report) {
    let Resources { cpu_mhz: cpu, memory_mb: memory, memory_max_mb: max, cores, .. } = *resources;
    require!(
        report,
        cpu >= MIN_CPU_MHZ || cores > 0,
        "minimum CPU value is {MIN_CPU_MHZ}; got {cpu}"
    );
    require!(
        report,
        cpu == 0 || cores == 0,
        "Task can only ask for 'cpu' or 'cores' resource, not both."
    );
    report.numbered("Device", &resources.devices, check_device);
    require!(
        report,
        memory >= MIN_MEMORY_MB,
        "minimum MemoryMB value is {MIN_MEMORY_MB}; got {memory}"
    );
    require!(
        report,
        max == 0 || max == UNLIMITED_MEMORY || max >= memory,
        "MemoryMaxMB value ({max}) should be larger than MemoryMB value ({memory})"
    );
    let secrets = resources.secrets_mb;
    require!(
        report,
        secrets == 0 || secrets <= memory,
        "SecretsMB value ({secrets}) cannot be larger than MemoryMB value ({memory})"
    );
    if resources.iops != 0 {
        report.warn("IOPS has been deprecated and is ignored");
    }
    if !resources.networks.is_empty() {
        report.warn("task network resources have been deprecated; use the group's network block");
    }
}

fn check_device(device: &DeviceRequest, report: &mut Report) {
    require!(
        report,
        !device.name.is_empty(),
        "device name must be given as one of the following: type, vendor/type, or vendor/type/name"
    );
    require!(report, device.count > 0, "device count must be at least 1");
    // Any type of job may prefer one device to another.
    placement::check(JobType::Service, &device.constraints, &device.affinities, &[], report);
    for operand in device.constraints.iter().map(|constraint| &constraint.operand) {
        require!(
            report,
            !operand.starts_with("distinct_"),
            "using unsupported operand {operand:?}"
        );
    }
}

fn check_logs(logs: LogConfig, disk_mb: i64, report: &mut Report) {
    let LogConfig { max_files: files, max_file_size_mb: size, .. } = logs;
    require!(report, files >= 1, "minimum number of files is 1; got {files}");
    require!(report, size >= 1, "minimum file size is 1MB; got {size}");
    let storage = i64::from(files).saturating_mul(size.into());
    require!(
        report,
        storage < disk_mb,
        "log storage ({storage} MB) must be less than requested disk capacity ({disk_mb} MB)"
    );
}

fn check_mount(mount: &VolumeMount, group: &TaskGroup, report: &mut Report) {
    let (volume, mode) = (&mount.volume, &*mount.propagation_mode);
    require!(report, group.volumes.contains_key(volume), "references undefined volume {volume}");
    require!(
        report,
        matches!(mode, "private" | "host-to-task" | "bidirectional"),
        "volume mount has an invalid propagation mode: {mode:?}"
    );
    let label = &*mount.selinux_label;
    require!(
        report,
        matches!(label, "" | "z" | "Z"),
        "volume mount has an invalid SELinux label: {label:?}"
    );
}

fn check_actions(actions: &[TaskAction], report: &mut Report) {
    for (name, ..) in repeats(actions.iter().map(|action| &action.name)) {
        report.problem(format_args!("Action {name} defined multiple times"));
    }
    for action in actions {
        let name = &action.name;
        let valid = (1..=MAX_ACTION_NAME_BYTES).contains(&name.len())
            && !name.contains(|c: char| c == '\0' || c.is_whitespace());
        report.within(format_args!("Action {name}"), |report| {
            require!(report, valid, "invalid name '{name}'");
            require!(report, !action.command.is_empty(), "command cannot be empty");
        });
    }
}
