//! The operator's commands, a file or a folder for each group.

pub mod acl;
pub mod alloc;
mod catalog;
pub mod cluster;
pub mod config;
pub mod deployment;
pub mod eval;
pub mod events;
pub mod fmt;
mod follow;
pub mod introspect;
pub mod job;
pub mod login;
mod lookup;
pub mod namespace;
pub mod node;
pub mod operator;
pub mod plugin;
pub mod quota;
mod sample;
pub mod scaling;
pub mod search;
pub mod server;
pub mod service;
pub mod shell;
mod spec;
pub mod system;
pub mod tls;
pub mod ui;
pub mod var;
pub mod volume;

use anyhow::Result;

use crate::api::{Api, Target};

// A group whose commands all talk to an agent.
#[derive(clap::Args)]
pub struct ApiGroup<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    target: Box<Target>,
}

impl<C: clap::Subcommand> ApiGroup<C> {
    pub fn run(self, run: impl FnOnce(C, &Api) -> Result<()>) -> Result<()> {
        run(self.command, &self.target.connect()?)
    }
}

// One command that talks to an agent, outside such a group.
#[derive(clap::Args)]
pub struct ApiCommand<A: clap::Args> {
    #[command(flatten)]
    args: A,
    #[command(flatten)]
    target: Box<Target>,
}

impl<A: clap::Args> ApiCommand<A> {
    pub fn run(self, run: impl FnOnce(A, &Api) -> Result<()>) -> Result<()> {
        run(self.args, &self.target.connect()?)
    }
}
