//! `drover job explain`

use anyhow::{Result, bail};
use drover_model::{Explanation, GroupExplanation};

use crate::commands::lookup::FoundJob;
use crate::exit::Exit;
use crate::format::Format;
use crate::table::{Table, short};
use crate::terminal::{self, Count, say};

pub fn run(job: &FoundJob, format: &Format) -> Result<()> {
    let Some(reply) = job.at(&["explain"]).find()? else {
        job.get()?;
        bail!("a stock client cannot explain a job; give a server's HTTP address with -address");
    };
    let explanation: Explanation = reply.decode()?;
    if format.wants_data() {
        format.print(&explanation)?;
    } else {
        explanation.notes.iter().try_for_each(|note| say!("Note: {note}"))?;
        explanation.groups.iter().try_for_each(print_group)?;
    }
    let waits = explanation.held || explanation.groups.iter().any(|group| group.queued > 0);
    if waits { Err(Exit::NOT_PLACED.into()) } else { Ok(()) }
}

fn print_group(group: &GroupExplanation) -> Result<()> {
    say!("Group \"{}\": {} placed, {} waiting for a node", group.name, group.placed, group.queued)?;
    group.notes.iter().try_for_each(|note| say!("  * {note}"))?;
    if group.nodes > 0 {
        say!("{} of {} can take another allocation", group.fitting, Count(group.nodes, "node"))?;
    }
    if group.reasons.is_empty() {
        return Ok(());
    }
    let mut reasons = Table::new(["Nodes", "Reason"]);
    for reason in &group.reasons {
        reasons.row([&reason.nodes, &reason.reason]);
    }
    reasons.print_under("Reasons")?;
    let mut closest = Table::new(["ID", "Name", "Obstacles"]);
    for node in &group.closest {
        closest.row([&short(node.node_id), &node.node_name, &node.lacks.join("; ")]);
    }
    closest.print_under("Closest Nodes")?;
    terminal::line("")
}
