//! `drover config`

use std::path::PathBuf;

use anyhow::Result;

use crate::agent::Flags;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check files as an agent would at its start, and start nothing
    Validate {
        /// Files, or directories of them, in the order of the agent's -config flags
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Self::Validate { paths } = self;
        let loaded = Flags::only(paths).load(None)?;
        loaded.warnings.iter().for_each(|warning| terminal::warnings(warning));
        say!("The configuration is valid")
    }
}
