//! `drover system`

use anyhow::Result;

use crate::api::Api;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Forget now the finished jobs, allocations and evaluations, and the nodes that are down
    Gc,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Gc = self;
        api.at(&["system", "gc"]).put(None)?;
        say!("Garbage collected")
    }
}
