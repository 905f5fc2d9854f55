//! Hands policies down from job to group to task, on top of the defaults for the job's type.
//!
//! Only the API's shape needs this: in the stored shape every policy is complete.

use serde_json::{Value, json};

use super::block::{Block, is_zero, overlay};
use super::problems::{JobProblems, Report, require};
use crate::{Extra, JobType, Span};

pub fn hand_down(job: &mut Extra) -> Result<(), JobProblems> {
    job.fill("Type", JobType::default().as_str());
    let kind: JobType = job.text("Type").parse().map_err(JobProblems::one)?;
    let update =
        Policy::new(job.take_block("Update"), default_update(), !kind.runs_to_completion());
    let migrate =
        Policy::new(job.take_block("Migrate"), default_migrate(), kind == JobType::Service);
    let reschedule =
        Policy::new(job.take_block("Reschedule"), default_reschedule(kind), !kind.on_every_node());
    let restart = Policy::new(None, default_restart(kind), true);

    // The job keeps these two settings for itself.
    if update.applies && update.settings.int("MaxParallel") > 0 {
        let mut own = update.settings.clone();
        own.retain(|field, _| field == "Stagger" || field == "MaxParallel");
        job.set("Update", own);
    }

    let mut report = Report::default();
    for group in job.blocks_mut("TaskGroups") {
        update.apply(group, "Update");
        migrate.apply(group, "Migrate");
        reschedule.apply(group, "ReschedulePolicy");
        restart.apply(group, "RestartPolicy");
        // Nomad prints a batch job with an update block of zeros, and takes that for none.
        if group.block("Update").is_some_and(|update| update.values().all(is_zero)) {
            group.remove("Update");
        }
        share_count_with_scaling(group);

        let restart =
            Policy::new(group.block("RestartPolicy").cloned(), default_restart(kind), true);
        for task in group.blocks_mut("Tasks") {
            restart.apply(task, "RestartPolicy");
            if let Some(lifecycle) = task.take_block("Lifecycle").filter(|block| !block.is_empty())
            {
                let (name, hooked) = (task.text("Name"), lifecycle.contains_key("Hook"));
                require!(report, hooked, "Task {name}: no lifecycle hook provided");
                task.set("Lifecycle", lifecycle);
            }
        }
    }
    report.finish().map(drop)
}

/// A policy as it stands one level above the block that inherits it.
struct Policy {
    settings: Extra,
    /// Whether a block gets the policy without asking for it.
    applies: bool,
}

impl Policy {
    fn new(given: Option<Extra>, defaults: Value, by_default: bool) -> Self {
        let mut settings = overlay([defaults.as_object(), given.as_ref()]);
        // What has no default is no policy's field, and would only be copied into every heir.
        settings.retain(|field, _| defaults.get(field).is_some());
        Self { settings, applies: by_default || given.is_some() }
    }

    fn apply(&self, heir: &mut Extra, field: &str) {
        if self.applies || heir.contains_key(field) {
            let merged = overlay([Some(&self.settings), heir.block(field)]);
            heir.set(field, merged);
        }
    }
}

/// The count and the scaling policy's minimum each default to the other.
fn share_count_with_scaling(group: &mut Extra) {
    let minimum = group.block("Scaling").and_then(|scaling| scaling.get("Min")?.as_i64());
    group.fill("Count", minimum.unwrap_or(1));
    let count = group.int("Count");
    if let Some(scaling) = group.block_mut("Scaling") {
        scaling.fill("Min", count);
    }
}

fn default_update() -> Value {
    json!({
        "Stagger": Span::secs(30),
        "MaxParallel": 1,
        "HealthCheck": "checks",
        "MinHealthyTime": Span::secs(10),
        "HealthyDeadline": Span::mins(5),
        "ProgressDeadline": Span::mins(10),
        "AutoRevert": false,
        "AutoPromote": false,
        "Canary": 0,
    })
}

fn default_migrate() -> Value {
    json!({
        "MaxParallel": 1,
        "HealthCheck": "checks",
        "MinHealthyTime": Span::secs(10),
        "HealthyDeadline": Span::mins(5),
    })
}

fn default_reschedule(kind: JobType) -> Value {
    let batch = kind.runs_to_completion();
    json!({
        "Attempts": if batch { 1 } else { 0 },
        "Interval": if batch { Span::hours(24) } else { Span::ZERO },
        "Delay": Span::secs(if batch { 5 } else { 30 }),
        "DelayFunction": if batch { "constant" } else { "exponential" },
        "MaxDelay": if batch { Span::ZERO } else { Span::hours(1) },
        "Unlimited": !batch,
    })
}

fn default_restart(kind: JobType) -> Value {
    let batch = kind.runs_to_completion();
    json!({
        "Attempts": if batch { 3 } else { 2 },
        "Interval": if batch { Span::hours(24) } else { Span::mins(30) },
        "Delay": Span::secs(15),
        "Mode": "fail",
        "RenderTemplates": false,
    })
}
