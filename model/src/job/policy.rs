//! What a job says about failure and change.

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::keyword::keywords;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RestartPolicy {
    pub attempts: u32,
    pub interval: Span,
    pub delay: Span,
    pub mode: RestartMode,
    pub render_templates: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReschedulePolicy {
    pub attempts: u32,
    pub interval: Span,
    pub delay: Span,
    pub delay_function: DelayFunction,
    pub max_delay: Span,
    pub unlimited: bool,
}

impl ReschedulePolicy {
    pub fn is_enabled(&self) -> bool {
        self.unlimited || self.attempts > 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct UpdateStrategy {
    pub stagger: Span,
    pub max_parallel: u32,
    pub health_check: HealthCheck,
    pub min_healthy_time: Span,
    pub healthy_deadline: Span,
    pub progress_deadline: Span,
    pub auto_revert: bool,
    pub auto_promote: bool,
    pub canary: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct MigrateStrategy {
    pub max_parallel: u32,
    pub health_check: HealthCheck,
    pub min_healthy_time: Span,
    pub healthy_deadline: Span,
}
