//! What Nomad accepts and Drover cannot do. Such a job is refused rather than run differently.
//!
//! Before a line goes, the block that it names needs its table in `schema`.

use super::block::Block;
use super::problems::Report;
use crate::{Job, Service, Task, TaskGroup};

/// A feature's name, and whether the block uses it.
type Features<T> = &'static [(&'static str, fn(&T) -> bool)];

const OF_JOB: Features<Job> = &[("multiregion", |job| job.extra.contains_key("Multiregion"))];

#[rustfmt::skip]
const OF_GROUP: Features<TaskGroup> = &[
    ("CSI volumes", |group| group.volumes.values().any(|volume| volume.kind == "csi")),
    ("sticky host volumes", |group| group.volumes.values().any(|volume| volume.extra.flag("Sticky"))),
    ("max_client_disconnect", |group| group.extra.contains_key("MaxClientDisconnect")),
    ("prevent_reschedule_on_lost", |group| group.extra.flag("PreventRescheduleOnLost")),
];

const OF_TASK: Features<Task> = &[
    ("resources.numa", |task| {
        task.resources.extra.block("NUMA").is_some_and(|numa| numa.text("Affinity") != "none")
    }),
    ("ports in resources.network; move them to the group's network", has_own_ports),
    ("csi_plugin", |task| task.extra.contains_key("CSIPluginConfig")),
    ("Consul Connect", |task| task.extra.contains_key("Kind")),
    ("secret", |task| task.extra.contains_key("Secrets")),
    ("schedule", |task| task.extra.contains_key("Schedule")),
];

const OF_SERVICE: Features<Service> = &[
    ("Consul Connect", |service| service.extra.contains_key("Connect")),
    ("check.expose", |service| service.extra.blocks("Checks").any(|check| check.flag("Expose"))),
];

pub fn refuse(job: &Job, report: &mut Report) {
    refuse_in(job, OF_JOB, report);
    for group in &job.task_groups {
        report.within(format_args!("Task group {}", group.name), |report| {
            refuse_in(&**group, OF_GROUP, report);
            group.services.iter().for_each(|service| refuse_in(service, OF_SERVICE, report));
            for task in &group.tasks {
                report.within(format_args!("Task {}", task.name), |report| {
                    refuse_in(task, OF_TASK, report);
                    task.services.iter().for_each(|service| refuse_in(service, OF_SERVICE, report));
                });
            }
        });
    }
}

fn refuse_in<T>(block: &T, features: Features<T>, report: &mut Report) {
    for (feature, _) in features.iter().filter(|(_, used_by)| used_by(block)) {
        report.problem(format_args!("Drover does not support {feature}"));
    }
}

fn has_own_ports(task: &Task) -> bool {
    let mut networks = task.resources.extra.blocks("Networks");
    networks.any(|network| {
        network.contains_key("ReservedPorts") || network.contains_key("DynamicPorts")
    })
}
