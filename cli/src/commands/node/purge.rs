//! `drover node purge`

use anyhow::{Result, ensure};
use drover_model::{Node, NodeStatus};

use super::Selector;
use crate::api::Api;
use crate::table::short;
use crate::terminal::{self, say};

#[derive(clap::Args)]
#[command(
    after_help = "What it ran counts as lost. A node whose agent still runs registers again."
)]
pub struct Purge {
    #[command(flatten)]
    node: Selector,
    /// Even if it is not down
    #[arg(long)]
    force: bool,
    /// Do not ask about a node that is named by the start of its ID
    #[arg(long)]
    yes: bool,
}

impl Purge {
    pub fn run(self, api: &Api) -> Result<()> {
        let id = self.node.id(api)?;
        let Node { name, status, .. } = api.at(&["node", &id]).get()?;
        ensure!(
            status == NodeStatus::Down || self.force,
            "node {name:?} is {status}, and its work would be lost; drain it and stop its agent, \
             or pass -force"
        );
        if self.node.abbreviates(&id, &name) && !self.yes {
            terminal::confirm(format_args!("Purge node {name:?} ({id})?"))?;
        }
        api.at(&["node", &id, "purge"]).put(None)?;
        say!("Node {} ({name}) purged", short(id))
    }
}
