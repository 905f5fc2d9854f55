//! The operator's commands, a file for each group.

pub mod alloc;
mod eval;
pub mod events;
mod explain;
mod import;
pub mod job;
mod job_file;
mod lookup;
pub mod node;
pub mod operator;
pub mod server;
mod snapshot;
pub mod tls;

use crate::api::Target;

// A group whose commands all talk to an agent.
#[derive(clap::Args)]
pub struct Remote<C: clap::Subcommand> {
    #[command(subcommand)]
    pub command: C,
    #[command(flatten)]
    pub target: Target,
}
