//! `drover job plan`

use anyhow::Result;
use drover_model::{DiffKind, GroupUpdates};
use drover_rpc::methods::version::Planned;
use serde_json::json;

use super::diff;
use super::file::JobFile;
use crate::api::Api;
use crate::commands::{alloc, eval};
use crate::exit::Exit;
use crate::flags::Toggle;
use crate::table::date;
use crate::terminal::{self, say};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if allocations would be created or destroyed, with 0 if not, \
                        and with 255 on an error."
)]
pub struct Plan {
    #[command(flatten)]
    file: JobFile,
    /// With =false, do not print how the job differs
    #[arg(long, toggle())]
    diff: Option<bool>,
}

impl Plan {
    pub fn run(self, api: &Api) -> Result<()> {
        let parsed = self.file.parse()?;
        let request = json!({ "Job": parsed.job, "Diff": true });
        let api = parsed.scope(api);
        let plan: Planned = api.at(&["job", parsed.id(), "plan"]).put(Some(&request))?.decode()?;
        terminal::warnings(&plan.warnings);
        let changes = plan.diff.unwrap_or_default();
        if self.diff != Some(false) {
            diff::print(&changes)?;
            terminal::line("")?;
        }
        if plan.failed_groups.is_empty() {
            say!("All allocations can be placed")?;
        }
        eval::print_failures(&plan.failed_groups)?;
        if let Some(at) = plan.next_periodic_launch.get() {
            say!("It would next be launched at {}", date(at))?;
        }
        alloc::table(plan.annotations.preempted_allocs).print_under("Preemptions")?;
        let index = plan.job_modify_index;
        terminal::heading(&format!("Job Modify Index: {index}"))?;
        say!("`drover job run -check-index {index}` submits it unless the job changes meanwhile.")?;

        let disturbs = changes.own.kind != DiffKind::Unchanged
            && plan.annotations.updates.values().any(creates_or_destroys);
        if disturbs { Err(Exit::PLAN_HAS_CHANGES.into()) } else { Ok(()) }
    }
}

fn creates_or_destroys(group: &GroupUpdates) -> bool {
    [group.place, group.stop, group.migrate, group.destructive_update, group.canary] != [0; 5]
}
