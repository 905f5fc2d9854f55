//! The `drover` binary: the agent, and the commands that operate a cluster over HTTP.

mod agent;
mod api;
mod commands;
mod flags;
mod table;
mod terminal;

use std::env;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{alloc, events, job, node, operator, server, tls};
use crate::terminal::say;

const VERSION: &str = concat!("Drover v", env!("CARGO_PKG_VERSION"));

/// What a shell reports for a command that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

/// A cluster scheduler that replaces Nomad's servers.
#[derive(Parser)]
#[command(name = "drover", args_override_self = true)]
#[command(after_help = "Flags take one dash or two. To try Drover, run: drover agent -dev")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a server, a worker or both
    Agent(agent::Flags),
    /// Run, inspect and stop jobs
    Job(commands::Remote<job::Command>),
    /// Inspect the nodes that run jobs
    Node(commands::Remote<node::Command>),
    /// Read the logs of allocations
    Alloc(commands::Remote<alloc::Command>),
    /// List, watch, join and remove servers
    Server(commands::Remote<server::Command>),
    /// Follow what happens to jobs, nodes and servers
    Events(events::Command),
    /// Look after Raft and gossip
    #[command(subcommand)]
    Operator(operator::Command),
    /// Make a CA and certificates
    #[command(subcommand)]
    Tls(tls::Command),
    /// Print the version
    #[command(long_flag = "version", short_flag = 'v')]
    Version,
}

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|arg| arg == drover_client::SUPERVISOR_COMMAND) {
        return drover_client::supervise(env::args_os().skip(2).collect());
    }
    run().unwrap_or_else(|error| {
        if error.is::<terminal::ClosedPipe>() {
            return ExitCode::from(CLOSED_PIPE);
        }
        terminal::warn(format_args!("Error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let command = match Cli::try_parse_from(flags::normalize(Cli::command(), env::args_os())) {
        Ok(cli) => cli.command,
        // clap would exit with 2, which here means that a job could not be placed.
        Err(misuse) if misuse.use_stderr() => {
            terminal::warn(misuse);
            return Ok(ExitCode::FAILURE);
        }
        Err(help) => return terminal::paragraph(help).map(|()| ExitCode::SUCCESS),
    };
    match command {
        Command::Job(job) => return job.command.run(job.target.connect()?),
        Command::Agent(flags) => return agent::run(&flags),
        Command::Node(node) => node.command.run(&node.target.connect()?),
        Command::Alloc(alloc) => alloc.command.run(alloc.target.connect()?),
        Command::Server(server) => server.command.run(&server.target.connect()?),
        Command::Events(command) => command.run(),
        Command::Operator(command) => command.run(),
        Command::Tls(command) => command.run(),
        Command::Version => say!("{VERSION}"),
    }?;
    Ok(ExitCode::SUCCESS)
}
