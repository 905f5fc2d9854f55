//! Hands policies down from job to group to task, on top of the defaults for the job's type.
//!
//! Only the API's shape needs this: in the stored shape every policy is complete. It works on JSON,
//! because a policy's struct cannot tell a field that is not set from one that is zero.

use serde::Serialize;
use serde_json::{Value, json};

use super::problems::{JobProblems, Report, require};
use crate::json::is_zero;
use crate::{
    DelayFunction, Extra, HealthCheck, JobType, MigrateStrategy, ReschedulePolicy, RestartMode,
    RestartPolicy, Span, UpdateStrategy,
};

pub const DEFAULT_CPU_MHZ: i64 = 100;

pub fn inherit_policies(job: &mut Extra) -> Result<(), JobProblems> {
    let kind = job.get("Type").and_then(Value::as_str).map(str::parse::<JobType>);
    let kind = kind.transpose().map_err(JobProblems::one)?.unwrap_or_default();
    let update = Policy::new(job.remove("Update"), DEFAULT_UPDATE, !kind.runs_to_completion());
    let migrate = Policy::new(job.remove("Migrate"), DEFAULT_MIGRATE, kind == JobType::Service);
    let reschedule =
        Policy::new(job.remove("Reschedule"), default_reschedule(kind), !kind.on_every_node());
    let restart = Policy::new(None, default_restart(kind), true);

    // The job keeps these two settings for itself.
    if update.applies && update.settings["MaxParallel"] != 0 {
        let mut own = update.settings.clone();
        own.retain(|field, _| field == "Stagger" || field == "MaxParallel");
        job.insert("Update".into(), own.into());
    }

    let mut report = Report::default();
    for group in blocks_in(job, "TaskGroups") {
        update.apply(group, "Update");
        migrate.apply(group, "Migrate");
        reschedule.apply(group, "ReschedulePolicy");
        restart.apply(group, "RestartPolicy");
        // Nomad prints a batch job with an update block of zeros, and takes that for none.
        if block_in(group, "Update").is_some_and(|update| update.values().all(is_zero)) {
            group.remove("Update");
        }
        share_count_with_scaling(group);

        let restart = Policy::new(group.get("RestartPolicy").cloned(), default_restart(kind), true);
        for task in blocks_in(group, "Tasks") {
            restart.apply(task, "RestartPolicy");
            if let Some(resources) = block_in(task, "Resources") {
                let cpu = if resources.contains_key("Cores") { 0 } else { DEFAULT_CPU_MHZ };
                resources.entry("CPU").or_insert(cpu.into());
            }
            if let Some(lifecycle) = task.remove("Lifecycle").filter(|block| !is_zero(block)) {
                let name = task.get("Name").and_then(Value::as_str).unwrap_or_default();
                let has_hook = lifecycle.get("Hook").is_some();
                require!(report, has_hook, "Task {name}: no lifecycle hook provided");
                task.insert("Lifecycle".into(), lifecycle);
            }
        }
    }
    report.finish().map(drop)
}

fn block_in<'a>(parent: &'a mut Extra, field: &str) -> Option<&'a mut Extra> {
    parent.get_mut(field)?.as_object_mut()
}

fn blocks_in<'a>(parent: &'a mut Extra, field: &str) -> impl Iterator<Item = &'a mut Extra> {
    let items = parent.get_mut(field).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

fn members(block: Option<Value>) -> Extra {
    if let Some(Value::Object(members)) = block { members } else { Extra::new() }
}

/// A policy as it stands one level above the block that inherits it.
struct Policy {
    settings: Extra,
    /// Whether a block gets the policy without asking for it.
    applies: bool,
}

impl Policy {
    fn new(given: Option<Value>, defaults: impl Serialize, by_default: bool) -> Self {
        let applies = by_default || given.is_some();
        let (mut settings, mut given) = (members(Some(json!(defaults))), members(given));
        // An unknown field would only be copied into every heir.
        given.retain(|field, _| settings.contains_key(field));
        settings.extend(given);
        Self { settings, applies }
    }

    fn apply(&self, heir: &mut Extra, field: &str) {
        if self.applies || heir.contains_key(field) {
            let mut merged = self.settings.clone();
            merged.extend(members(heir.remove(field)));
            heir.insert(field.into(), merged.into());
        }
    }
}

/// The count and the scaling policy's minimum each default to the other.
fn share_count_with_scaling(group: &mut Extra) {
    let minimum = group.get("Scaling").and_then(|scaling| scaling.get("Min")?.as_i64());
    let count = group.entry("Count").or_insert(minimum.unwrap_or(1).into()).clone();
    if let Some(scaling) = block_in(group, "Scaling") {
        scaling.entry("Min").or_insert(count);
    }
}

const DEFAULT_UPDATE: UpdateStrategy = UpdateStrategy {
    stagger: Span::secs(30),
    max_parallel: 1,
    health_check: HealthCheck::Checks,
    min_healthy_time: Span::secs(10),
    healthy_deadline: Span::mins(5),
    progress_deadline: Span::mins(10),
    auto_revert: false,
    auto_promote: false,
    canary: 0,
};

const DEFAULT_MIGRATE: MigrateStrategy = MigrateStrategy {
    max_parallel: 1,
    health_check: HealthCheck::Checks,
    min_healthy_time: Span::secs(10),
    healthy_deadline: Span::mins(5),
};

fn default_reschedule(kind: JobType) -> ReschedulePolicy {
    let batch = kind.runs_to_completion();
    ReschedulePolicy {
        attempts: if batch { 1 } else { 0 },
        interval: if batch { Span::hours(24) } else { Span::ZERO },
        delay: Span::secs(if batch { 5 } else { 30 }),
        delay_function: if batch { DelayFunction::Constant } else { DelayFunction::Exponential },
        max_delay: if batch { Span::ZERO } else { Span::hours(1) },
        unlimited: !batch,
    }
}

fn default_restart(kind: JobType) -> RestartPolicy {
    let batch = kind.runs_to_completion();
    RestartPolicy {
        attempts: if batch { 3 } else { 2 },
        interval: if batch { Span::hours(24) } else { Span::mins(30) },
        delay: Span::secs(15),
        mode: RestartMode::Fail,
        render_templates: false,
    }
}
