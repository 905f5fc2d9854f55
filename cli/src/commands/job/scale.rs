//! `drover job scale` and `scaling-events`

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};
use drover_model::Index;
use drover_rpc::methods::job::Submitted;
use drover_rpc::methods::scaling::Status;
use serde_json::json;

use super::Selector;
use crate::api::Api;
use crate::commands::follow::Follow;
use crate::commands::lookup::FoundJob;
use crate::format::Format;
use crate::table::{Table, date, joined, optional};
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Scale {
    #[command(flatten)]
    job: Selector,
    /// The group, if the job has several, and the new count
    #[arg(required = true, num_args = 1..=2, value_name = "[GROUP] COUNT")]
    goal: Vec<String>,
    /// Scale only if this is the job's modify index
    #[arg(long, value_name = "INDEX")]
    check_index: Option<Index>,
    #[command(flatten)]
    follow: Follow,
}

impl Scale {
    pub fn run(mut self, api: &Api) -> Result<()> {
        let count = self.goal.pop().unwrap_or_default();
        let count: u32 = (count.parse().ok())
            .with_context(|| format!("{count:?} is not a count; end with a number such as 3"))?;
        let job = self.job.find(api)?;
        let Status { task_groups, .. } = job.at(&["scale"]).get()?;
        let groups: Vec<&str> = task_groups.keys().map(|name| &**name).collect();
        let group = match (self.goal.first(), &groups[..]) {
            (Some(group), _) if groups.contains(&group.as_str()) => group.as_str(),
            (None, [only]) => only,
            _ => bail!("name one of the job's groups before the count: {}", joined(&groups)),
        };
        let order = json!({
            "Count": count,
            "Target": { "Job": job.id, "Group": group },
            "Message": "set with `drover job scale`",
            "JobModifyIndex": self.check_index,
        });
        let submitted: Submitted = job.at(&["scale"]).put(Some(&order))?.decode()?;
        terminal::warnings(&submitted.warnings);
        say!("Group \"{group}\" of job \"{}\" scaled to {count}", job.id)?;
        self.follow.rollout(&job.api, submitted.eval_id)
    }
}

pub fn events(job: &FoundJob, format: &Format) -> Result<()> {
    format.show(job.at(&["scale"]).read()?, |Status { task_groups, .. }| {
        let mut events: Vec<_> = (task_groups.iter())
            .flat_map(|(name, group)| group.events.iter().map(move |event| (name, event)))
            .collect();
        events.sort_by_key(|(_, event)| Reverse(event.time));
        let mut table = Table::new(["Task Group", "Count", "Before", "Date", "Error", "Message"]);
        for (group, event) in events {
            let (count, at) = (optional(event.count), date(event.time));
            table.row([group, &count, &event.previous_count, &at, &event.error, &event.message]);
        }
        table.print_or("No scaling events")
    })
}
