//! `drover job rebalance`

use std::fmt::Display;

use anyhow::{Result, bail, ensure};
use drover_model::{Index, Move, MoveStatus, Namespace, Rebalance, RebalancePlan, RebalanceStatus};
use ureq::http::StatusCode;

use crate::api::{Api, Reply, Request, has_status};
use crate::commands::lookup;
use crate::format::Format;
use crate::progress::Progress;
use crate::table::{Table, short};
use crate::terminal::{self, Count, say};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Command {
    /// The job's ID, or the start of it
    #[arg(group = "subject")]
    job: Option<String>,
    /// Take all service jobs of a pool, in every namespace unless one is named
    #[arg(long, group = "subject", value_name = "POOL")]
    node_pool: Option<String>,
    /// Make the moves, and follow them
    #[arg(long, group = "action")]
    apply: bool,
    /// Show how far the latest moves have come
    #[arg(long, group = "action")]
    status: bool,
    /// Give up the moves that are not done
    #[arg(long, group = "action")]
    cancel: bool,
    /// With -apply, do not follow the moves
    #[arg(long, requires = "apply")]
    detach: bool,
    #[command(flatten)]
    format: Format,
}

/// A job or a node pool, as a parameter of a query.
struct Subject {
    api: Api,
    parameter: (&'static str, String),
}

impl Subject {
    fn at(&self, path: &[&str]) -> Request<'_> {
        self.api.at(&[&["rebalance"], path].concat()).with(self.parameter.0, &self.parameter.1)
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let subject = match (&self.job, &self.node_pool) {
            (_, Some(pool)) => Subject {
                api: api.or_namespace(Namespace::ALL),
                parameter: ("node_pool", pool.clone()),
            },
            (job, None) => {
                let job = lookup::job(api, job.as_deref().unwrap_or_default())?;
                Subject { api: job.api, parameter: ("job", job.id.to_string()) }
            }
        };
        let format = &self.format;
        match self {
            Self { status: true, .. } => {
                let listed = from_server(subject.at(&[]).read())?;
                format.show(listed, |all: Vec<_>| print_status(&all, "Nothing has been rebalanced"))
            }
            Self { cancel: true, .. } => {
                let ended = from_server(subject.at(&[]).delete())?;
                format.show(ended, |all: Vec<_>| print_status(&all, "Nothing is being rebalanced"))
            }
            Self { apply: true, .. } => {
                format.show(from_server(subject.at(&[]).put(None))?, |plan: RebalancePlan| {
                    print_plan(&plan)?;
                    match plan.jobs.first() {
                        Some(_) if self.detach => say!("The moves have begun; -status shows them"),
                        Some(first) => follow(&subject, first.create_index, plan.jobs.len()),
                        None => Ok(()),
                    }
                })
            }
            _ => format.show(from_server(subject.at(&["plan"]).read())?, |plan: RebalancePlan| {
                print_plan(&plan)?;
                let hint = || say!("Nothing has moved. To make these moves, add -apply");
                if plan.jobs.is_empty() { Ok(()) } else { hint() }
            }),
        }
    }
}

/// A stock client's HTTP port lacks these routes, and does not say so.
fn from_server(reply: Result<Reply>) -> Result<Reply> {
    reply.map_err(|error| match has_status(&error, StatusCode::NOT_FOUND) {
        true if !format!("{error:#}").contains("not found") => {
            error.context("only a Drover server can rebalance; give its HTTP address with -address")
        }
        _ => error,
    })
}

/// The name of a job or an allocation, with its namespace unless that is the default.
fn title(namespace: &Namespace, name: impl Display) -> String {
    if &**namespace == Namespace::DEFAULT {
        name.to_string()
    } else {
        format!("{name}@{namespace}")
    }
}

/// Each with its allocation's title.
fn moves(rebalances: &[Rebalance]) -> impl Iterator<Item = (String, &Move)> {
    rebalances.iter().flat_map(|rebalance| {
        rebalance.moves.iter().map(|moving| (title(&rebalance.namespace, &moving.name), moving))
    })
}

fn print_plan(plan: &RebalancePlan) -> Result<()> {
    let mut table = Table::new(["Name", "ID", "From", "To", "Improves"]);
    for (name, it) in moves(&plan.jobs) {
        let (from, to) = (&it.from_node_name, &it.to_node_name);
        table.row([&name, &short(it.alloc_id), from, to, &it.reason]);
    }
    table.print_or("Nothing to move")?;
    let mut kept = Table::new(["Job", "Task Group", "Reason"]);
    for it in &plan.kept {
        kept.row([&title(&it.namespace, &it.job_id), &it.task_group, &it.reason]);
    }
    kept.print_under("Left in Place")?;
    if plan.truncated {
        terminal::warn("This is as much as one plan holds. Rebalance again once it is done.");
    }
    if plan.jobs.is_empty() { Ok(()) } else { terminal::line("") }
}

fn print_status(rebalances: &[Rebalance], if_empty: &str) -> Result<()> {
    let mut jobs = Table::new(["Job", "Status", "Moved", "Description"]);
    for it in rebalances {
        let moved = format!("{} of {}", count(&it.moves, MoveStatus::Done), it.moves.len());
        jobs.row([&title(&it.namespace, &it.job_id), &it.status, &moved, &it.status_description]);
    }
    jobs.print_or(if_empty)?;
    let mut table = Table::new(["Name", "ID", "From", "To", "Status", "Description"]);
    for (name, it) in moves(rebalances) {
        let (from, to) = (&it.from_node_name, &it.to_node_name);
        table.row([&name, &short(it.alloc_id), from, to, &it.status, &it.description]);
    }
    table.print_under("Moves")
}

fn count(moves: &[Move], status: MoveStatus) -> usize {
    moves.iter().filter(|moving| moving.status == status).count()
}

/// Follows the `jobs` rebalances that began at `index`, and fails unless every move is made.
fn follow(subject: &Subject, index: Index, jobs: usize) -> Result<()> {
    let mut progress = Progress::start();
    let ended = subject.at(&[]).watch(|mut all: Vec<Rebalance>| {
        all.retain(|rebalance| rebalance.create_index == index);
        for (name, it) in moves(&all) {
            if it.status != MoveStatus::Waiting || !it.description.is_empty() {
                let subject = format!("{name} on {}", it.from_node_name);
                progress.note(&subject, &describe(it))?;
            }
        }
        let done: usize = all.iter().map(|it| count(&it.moves, MoveStatus::Done)).sum();
        progress.measure("Rebalance", done as u64, moves(&all).count() as u64, "moved")?;
        Ok((!all.iter().any(Rebalance::is_running)).then_some(all))
    });
    drop(progress);
    let ended = ended?;
    if let Some(it) = ended.iter().find(|it| it.status != RebalanceStatus::Complete) {
        let job = title(&it.namespace, &it.job_id);
        bail!("the rebalance of {job} ended as {}: {}", it.status, it.status_description);
    }
    ensure!(ended.len() == jobs, "a job was purged or rebalanced anew; -status shows the rest");
    let skipped: usize = ended.iter().map(|it| count(&it.moves, MoveStatus::Skipped)).sum();
    ensure!(skipped == 0, "{} could not be made; run the command again", Count(skipped, "move"));
    say!("Rebalance complete")
}

fn describe(moving: &Move) -> String {
    let Move { to_node_name: to, status, description, .. } = moving;
    match status {
        MoveStatus::Starting => format!("its replacement is starting on {to}"),
        MoveStatus::Stopping => format!("stopping, since its replacement on {to} is healthy"),
        MoveStatus::Done => format!("moved to {to}"),
        _ => format!("{status}. {description}").trim_end().to_owned(),
    }
}
