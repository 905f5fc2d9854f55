//! `drover operator scheduler`

use anyhow::{Result, ensure};
use drover_model::{Index, SchedulerAlgorithm, SchedulerConfig};
use drover_rpc::methods::operator::{OneSchedulerConfig, Updated};
use serde_json::json;

use crate::api::Api;
use crate::flags::Toggle;
use crate::format::Format;
use crate::table::Table;
use crate::terminal::say;

const SCHEDULER: &[&str] = &["operator", "scheduler", "configuration"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the settings
    GetConfig(Format),
    /// Change the settings that flags name, and keep the others
    SetConfig(Change),
}

#[derive(clap::Args)]
pub struct Change {
    /// binpack fills one node after another, and spread evens them out
    #[arg(long, value_name = "NAME")]
    scheduler_algorithm: Option<SchedulerAlgorithm>,
    /// Let tasks use memory_max
    #[arg(long, toggle())]
    memory_oversubscription: Option<bool>,
    /// Refuse new and changed jobs, unless they come with a management token
    #[arg(long, toggle())]
    reject_job_registration: Option<bool>,
    /// Schedule nothing
    #[arg(long, toggle())]
    pause_eval_broker: Option<bool>,
    /// How many nodes to compare for a group with an affinity or a spread. 0 means 100
    #[arg(long, value_name = "COUNT")]
    node_limit_for_feasibility_checks: Option<u32>,
    /// Let service jobs evict less important work
    #[arg(long, toggle())]
    preempt_service_scheduler: Option<bool>,
    /// The same for batch jobs
    #[arg(long, toggle())]
    preempt_batch_scheduler: Option<bool>,
    /// The same for system jobs
    #[arg(long, toggle())]
    preempt_system_scheduler: Option<bool>,
    /// The same for sysbatch jobs
    #[arg(long, toggle())]
    preempt_sysbatch_scheduler: Option<bool>,
    /// Change them only if this is their modify index
    #[arg(long, value_name = "INDEX")]
    check_index: Option<Index>,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let current = api.at(SCHEDULER).read()?;
        match self {
            Self::GetConfig(format) => {
                format.show(current, |it: OneSchedulerConfig| print(&it.scheduler_config))
            }
            Self::SetConfig(change) => {
                let OneSchedulerConfig { scheduler_config } = current.decode()?;
                change.apply(api, SchedulerConfig::clone(&scheduler_config))
            }
        }
    }
}

impl Change {
    fn apply(self, api: &Api, mut config: SchedulerConfig) -> Result<()> {
        config.scheduler_algorithm = self.scheduler_algorithm.unwrap_or(config.scheduler_algorithm);
        if let Some(limit) = self.node_limit_for_feasibility_checks {
            config.node_limit_for_feasibility_checks = limit;
        }
        let preemption = &mut config.preemption_config;
        for (setting, flag) in [
            (&mut config.memory_oversubscription_enabled, self.memory_oversubscription),
            (&mut config.reject_job_registration, self.reject_job_registration),
            (&mut config.pause_eval_broker, self.pause_eval_broker),
            (&mut preemption.service_scheduler_enabled, self.preempt_service_scheduler),
            (&mut preemption.batch_scheduler_enabled, self.preempt_batch_scheduler),
            (&mut preemption.system_scheduler_enabled, self.preempt_system_scheduler),
            (&mut preemption.sysbatch_scheduler_enabled, self.preempt_sysbatch_scheduler),
        ] {
            *setting = flag.unwrap_or(*setting);
        }
        let index = self.check_index.unwrap_or(config.modify_index);
        let request = api.at(SCHEDULER).with("cas", index);
        let Updated { updated } = request.put(Some(&json!(config)))?.decode()?;
        ensure!(
            updated,
            "the settings are no longer at index {index}, so nothing was changed; \
             see `drover operator scheduler get-config`"
        );
        say!("The scheduler's settings are changed")
    }
}

fn print(config: &SchedulerConfig) -> Result<()> {
    let preemption = config.preemption_config;
    Table::fields([
        ("Scheduler Algorithm", &config.scheduler_algorithm),
        ("Memory Oversubscription", &config.memory_oversubscription_enabled),
        ("Reject Job Registration", &config.reject_job_registration),
        ("Pause Eval Broker", &config.pause_eval_broker),
        ("Node Limit for Feasibility Checks", &config.node_limit_for_feasibility_checks),
        ("Preemption by Service Jobs", &preemption.service_scheduler_enabled),
        ("Preemption by Batch Jobs", &preemption.batch_scheduler_enabled),
        ("Preemption by System Jobs", &preemption.system_scheduler_enabled),
        ("Preemption by Sysbatch Jobs", &preemption.sysbatch_scheduler_enabled),
        ("Modify Index", &config.modify_index),
    ])
    .print()
}
