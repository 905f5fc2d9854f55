//! What Nomad accepts and Drover cannot do. Such a job is refused rather than run differently.

use super::problems::Report;
use crate::{Job, Task};

/// A feature's name, and whether the block uses it.
type Features<T> = &'static [(&'static str, fn(&T) -> bool)];

const OF_JOB: Features<Job> = &[("multiregion", |job| job.multiregion.is_some())];

const OF_TASK: Features<Task> = &[
    ("resources.numa", |task| {
        task.resources.numa.as_ref().is_some_and(|numa| numa.affinity != "none")
    }),
    ("schedule", |task| task.schedule.is_some()),
];

pub fn refuse(job: &Job, report: &mut Report) {
    refuse_in(job, OF_JOB, report);
    for group in &job.task_groups {
        report.within(format_args!("Task group {}", group.name), |report| {
            for task in &group.tasks {
                report.within(format_args!("Task {}", task.name), |report| {
                    refuse_in(task, OF_TASK, report);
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
