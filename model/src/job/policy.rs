//! What a job says about failure and change.

use crate::Span;
use crate::keyword::keywords;
use crate::schema::{blocks, closed_blocks};

keywords! {
    /// What happens once a task has used up its restarts.
    RestartMode "Unsupported restart mode:" {
        Fail = "fail",
        Delay = "delay",
    }

    DelayFunction "Invalid delay function" {
        Constant = "constant",
        Exponential = "exponential",
        Fibonacci = "fibonacci",
    }

    /// What a client waits for before it calls an allocation healthy.
    HealthCheck "Invalid health check given:" {
        Checks = "checks",
        TaskStates = "task_states",
        Manual = "manual",
    }
}

closed_blocks! {
    #[derive(Copy)]
    pub struct RestartPolicy {
        attempts: u32 as "Attempts", hcl("attempts"), optional;
        interval: Span as "Interval", hcl("interval"), optional;
        delay: Span as "Delay", hcl("delay"), optional;
        mode: RestartMode as "Mode", hcl("mode"), null, bounded;
        render_templates: bool as "RenderTemplates", hcl("render_templates"), optional;
    }

    #[derive(Copy)]
    pub struct ReschedulePolicy {
        attempts: u32 as "Attempts", hcl("attempts"), optional;
        interval: Span as "Interval", hcl("interval"), optional;
        delay: Span as "Delay", hcl("delay"), optional;
        delay_function: DelayFunction as "DelayFunction", hcl("delay_function"), null, bounded;
        max_delay: Span as "MaxDelay", hcl("max_delay"), optional;
        unlimited: bool as "Unlimited", hcl("unlimited"), optional;
    }

    #[derive(Copy)]
    pub struct UpdateStrategy {
        stagger: Span as "Stagger", hcl("stagger"), optional;
        max_parallel: u32 as "MaxParallel", hcl("max_parallel"), optional;
        health_check: HealthCheck as "HealthCheck", hcl("health_check"), optional, bounded;
        min_healthy_time: Span as "MinHealthyTime", hcl("min_healthy_time"), optional;
        healthy_deadline: Span as "HealthyDeadline", hcl("healthy_deadline"), optional;
        progress_deadline: Span as "ProgressDeadline", hcl("progress_deadline"), optional;
        auto_revert: bool as "AutoRevert", hcl("auto_revert"), optional;
        auto_promote: bool as "AutoPromote", hcl("auto_promote"), optional;
        canary: u32 as "Canary", hcl("canary"), optional;
    }

    #[derive(Copy)]
    pub struct MigrateStrategy {
        max_parallel: u32 as "MaxParallel", hcl("max_parallel"), optional;
        health_check: HealthCheck as "HealthCheck", hcl("health_check"), optional, bounded;
        min_healthy_time: Span as "MinHealthyTime", hcl("min_healthy_time"), optional;
        healthy_deadline: Span as "HealthyDeadline", hcl("healthy_deadline"), optional;
    }
}

blocks! {
    /// What a job keeps of its own `update` block, once its groups have inherited it.
    pub struct JobUpdate {
        max_parallel: i64 as "MaxParallel";
        stagger: Span as "Stagger";
    }
}

impl ReschedulePolicy {
    pub fn is_enabled(&self) -> bool {
        self.unlimited || self.attempts > 0
    }
}
