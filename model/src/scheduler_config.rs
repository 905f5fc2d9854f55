//! The operator's settings for scheduling.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{Index, JobType};

keywords! {
    SchedulerAlgorithm "invalid scheduler algorithm:" {
        Binpack = "binpack",
        Spread = "spread",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct SchedulerConfig {
    pub scheduler_algorithm: SchedulerAlgorithm,
    pub preemption_config: PreemptionConfig,
    pub memory_oversubscription_enabled: bool,
    pub reject_job_registration: bool,
    pub pause_eval_broker: bool,
    /// How many nodes are compared for a group with affinities or spreads, if not the usual 100.
    #[serde(skip_serializing_if = "is_usual")]
    pub node_limit_for_feasibility_checks: u32,
    pub create_index: Index,
    pub modify_index: Index,
}

fn is_usual(limit: &u32) -> bool {
    *limit == 0
}

/// The types of job that may evict less important work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PreemptionConfig {
    pub service_scheduler_enabled: bool,
    pub batch_scheduler_enabled: bool,
    pub system_scheduler_enabled: bool,
    #[serde(rename = "SysBatchSchedulerEnabled")]
    pub sysbatch_scheduler_enabled: bool,
}

impl PreemptionConfig {
    pub fn allows(self, kind: JobType) -> bool {
        match kind {
            JobType::Service => self.service_scheduler_enabled,
            JobType::Batch => self.batch_scheduler_enabled,
            JobType::System => self.system_scheduler_enabled,
            JobType::SysBatch => self.sysbatch_scheduler_enabled,
        }
    }
}
