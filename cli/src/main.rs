//! The `drover` binary: the agent, and the commands that operate a cluster over HTTP.

mod agent;
mod allocator;
mod api;
mod browser;
mod commands;
mod enrolment;
mod exit;
mod flags;
mod format;
mod input;
mod moment;
mod output;
mod progress;
mod table;
mod terminal;

use std::env;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    ApiCommand, ApiGroup, acl, alloc, cluster, config, deployment, eval, events, fmt, introspect,
    job, login, namespace, node, operator, plugin, quota, scaling, search, server, service, shell,
    system, tls, ui, var, volume,
};
use crate::exit::Exit;
use crate::terminal::say;

const VERSION: &str = concat!("Drover v", env!("CARGO_PKG_VERSION"));

/// A cluster scheduler that replaces Nomad's servers.
#[derive(Parser)]
#[command(name = "drover", args_override_self = true)]
#[command(after_help = "Flags take one dash or two. To try Drover, run: drover agent -dev")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print whole IDs, and more detail
    #[arg(long, global = true)]
    verbose: bool,
    /// Drover prints no colour, but scripts pass this
    #[arg(long = "no-color", global = true, hide = true)]
    _no_color: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a server, a worker or both
    Agent(agent::Flags),
    /// Make a protected cluster, and add machines to it
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Run, inspect, change and stop jobs
    Job(ApiGroup<job::Command>),
    /// Look into allocations, and steer their tasks
    Alloc(ApiGroup<alloc::Command>),
    /// Inspect and drain the nodes that run jobs
    Node(ApiGroup<node::Command>),
    /// List, watch, join and remove servers
    Server(ApiGroup<server::Command>),
    /// Follow what happens to jobs, nodes and servers
    Events(events::Command),
    /// Follow and steer the rollout of a job's version
    Deployment(ApiGroup<deployment::Command>),
    /// See what the scheduler decided
    Eval(ApiGroup<eval::Command>),
    /// Look up registered services
    Service(ApiGroup<service::Command>),
    /// Keep secrets and settings for jobs
    Var(ApiGroup<var::Command>),
    /// Make, inspect and delete host volumes and CSI volumes
    Volume(ApiGroup<volume::Command>),
    /// See how the CSI plugins are doing
    Plugin(ApiGroup<plugin::Command>),
    /// See what autoscalers are told to do
    Scaling(ApiGroup<scaling::Command>),
    /// Keep teams' jobs apart
    Namespace(ApiGroup<namespace::Command>),
    /// Limit what namespaces may use
    Quota(ApiGroup<quota::Command>),
    /// Manage tokens, roles, policies and auth methods
    Acl(ApiGroup<acl::Command>),
    /// Get a token by signing in with an identity provider
    Login(ApiCommand<login::Login>),
    /// Open the web page
    Ui(ApiCommand<ui::Ui>),
    /// Look after Raft, gossip, keys and the scheduler
    #[command(subcommand)]
    Operator(operator::Command),
    /// Collect garbage
    System(ApiGroup<system::Command>),
    /// Check an agent's configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Tidy the layout of job files and other HCL
    Fmt(fmt::Fmt),
    /// Make a CA and certificates
    #[command(subcommand)]
    Tls(tls::Command),
    /// Show a job, an allocation, a node, a deployment or an evaluation
    Status(ApiCommand<search::Status>),
    /// Short for `job run`
    Run(ApiCommand<job::Run>),
    /// Short for `job plan`
    Plan(ApiCommand<job::Plan>),
    /// Short for `job validate`
    #[command(hide = true)]
    Validate(ApiCommand<job::Validate>),
    /// Short for `job inspect`
    #[command(hide = true)]
    Inspect(ApiCommand<job::Inspect>),
    /// Short for `job init`
    #[command(hide = true)]
    Init(ApiCommand<job::Init>),
    /// Short for `job stop`
    Stop(ApiCommand<job::Stop>),
    /// Short for `job start`
    Start(ApiCommand<job::Start>),
    /// Short for `job action`
    Action(ApiCommand<job::Action>),
    /// Short for `alloc logs`
    Logs(ApiCommand<alloc::Logs>),
    /// Short for `alloc exec`
    Exec(ApiCommand<alloc::Exec>),
    /// Short for `alloc fs`
    #[command(hide = true)]
    Fs(ApiCommand<alloc::Fs>),
    /// Print an agent's statistics
    AgentInfo(ApiCommand<introspect::Info>),
    /// Follow an agent's log
    Monitor(ApiCommand<introspect::Monitor>),
    /// Print a script that completes commands and flags in a shell
    Completion(shell::Completion),
    /// Print the manual page, in roff
    #[command(hide = true)]
    Manual,
    /// Print the version
    #[command(long_flag = "version", short_flag = 'v')]
    Version,
}

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|arg| arg == drover_worker::SUPERVISOR_COMMAND) {
        return drover_worker::supervise(env::args_os().skip(2).collect());
    }
    let line = flags::normalize(Cli::command(), env::args_os());
    let failed = if line.verb == "plan" { Exit::PLAN_FAILED } else { Exit::FAILED };
    let outcome = match Cli::try_parse_from(&line.args) {
        Ok(cli) => run(cli),
        // clap would exit with 2, which here means that a job could not be placed.
        Err(misuse) if misuse.use_stderr() => {
            terminal::warn(line.with_usage(misuse));
            Ok(failed.into())
        }
        Err(help) => terminal::paragraph(help).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        let exit = error.downcast::<Exit>().unwrap_or_else(|error| {
            terminal::warn(format_args!("Error: {error:#}"));
            failed
        });
        exit.into()
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    table::set_verbose(cli.verbose);
    match cli.command {
        Command::Agent(flags) => return agent::run(&flags),
        Command::Cluster(command) => command.run(),
        Command::Job(command) => command.run(job::Command::run),
        Command::Alloc(command) => command.run(alloc::Command::run),
        Command::Node(command) => command.run(node::Command::run),
        Command::Server(command) => command.run(server::Command::run),
        Command::Events(command) => command.run(),
        Command::Deployment(command) => command.run(deployment::Command::run),
        Command::Eval(command) => command.run(eval::Command::run),
        Command::Service(command) => command.run(service::Command::run),
        Command::Var(command) => command.run(var::Command::run),
        Command::Volume(command) => command.run(volume::Command::run),
        Command::Plugin(command) => command.run(plugin::Command::run),
        Command::Scaling(command) => command.run(scaling::Command::run),
        Command::Namespace(command) => command.run(namespace::Command::run),
        Command::Quota(command) => command.run(quota::Command::run),
        Command::Acl(command) => command.run(acl::Command::run),
        Command::Login(command) => command.run(login::Login::run),
        Command::Ui(command) => command.run(ui::Ui::run),
        Command::Operator(command) => command.run(),
        Command::System(command) => command.run(system::Command::run),
        Command::Config(command) => command.run(),
        Command::Fmt(command) => command.run(),
        Command::Tls(command) => command.run(),
        Command::Status(command) => command.run(search::Status::run),
        Command::Run(command) => command.run(job::Run::run),
        Command::Plan(command) => command.run(job::Plan::run),
        Command::Validate(command) => command.run(job::Validate::run),
        Command::Inspect(command) => command.run(job::Inspect::run),
        Command::Init(command) => command.run(job::Init::run),
        Command::Stop(command) => command.run(job::Stop::run),
        Command::Start(command) => command.run(job::Start::run),
        Command::Action(command) => command.run(job::Action::run),
        Command::Logs(command) => command.run(alloc::Logs::run),
        Command::Exec(command) => command.run(alloc::Exec::run),
        Command::Fs(command) => command.run(alloc::Fs::run),
        Command::AgentInfo(command) => command.run(introspect::Info::run),
        Command::Monitor(command) => command.run(introspect::Monitor::run),
        Command::Completion(completion) => completion.run(Cli::command()),
        Command::Manual => shell::manual(Cli::command()),
        Command::Version => say!("{VERSION}"),
    }?;
    Ok(ExitCode::SUCCESS)
}
