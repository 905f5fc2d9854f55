//! `drover eval`, and the wording of what could not be placed.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use drover_model::{EvalStatus, Evaluation, GroupName, PlacementMetrics};
use drover_rpc::methods::eval::Counted;
use drover_rpc::methods::operator::OneSchedulerConfig;
use serde_json::json;

use super::lookup::Kind;
use super::{alloc, follow};
use crate::api::Api;
use crate::format::{Format, Page};
use crate::table::{Table, date, date_if_set, short};
use crate::terminal::{self, Count, say};

const EVALS: Kind = Kind {
    noun: "evaluation",
    list: &["evaluations"],
    key: "ID",
    label: "JobID",
    lister: "eval list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List evaluations
    List {
        /// Only those of this job
        #[arg(long)]
        job: Option<String>,
        /// Only those that are pending, blocked, complete, failed or canceled
        #[arg(long)]
        status: Option<EvalStatus>,
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        format: Format,
    },
    /// Show an evaluation, with what it placed and what it could not
    Status {
        /// Its ID, or the start of it
        eval: String,
        /// Wait for it, and for its deployment
        #[arg(long, conflicts_with_all = ["json", "template"])]
        monitor: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Delete evaluations, to clear a backlog. The scheduler must be paused
    #[command(group = clap::ArgGroup::new("which").required(true))]
    Delete {
        /// One's ID, or the start of it
        #[arg(group = "which")]
        eval: Option<String>,
        /// All in the namespace that match an expression, such as 'JobID == "web"'
        #[arg(long, group = "which", value_name = "EXPRESSION")]
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        filter: Option<String>,
        /// Do not ask before deleting by a filter
        #[arg(long)]
        yes: bool,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List { job, status, page, format } => {
                let list = api.at(EVALS.list).optional("job", job).optional("status", status);
                let print = |evals: Vec<_>| table(&evals).print_or("No evaluations");
                format.show(page.read(list)?, print)
            }
            Self::Status { eval, monitor: true, .. } => {
                follow::rollout(api, EVALS.id(api, &eval)?.parse()?)
            }
            Self::Status { eval, format, .. } => status(api, &eval, &format),
            Self::Delete { eval, filter, yes } => delete(api, eval, filter, yes),
        }
    }
}

fn delete(api: &Api, prefix: Option<String>, filter: Option<String>, yes: bool) -> Result<()> {
    let settings: OneSchedulerConfig = api.at(&["operator", "scheduler", "configuration"]).get()?;
    ensure!(
        settings.scheduler_config.pause_eval_broker,
        "the scheduler is not paused; first run: \
         drover operator scheduler set-config -pause-eval-broker"
    );
    if let Some(filter) = filter.as_ref().filter(|_| !yes) {
        let Counted { count } = api.at(&["evaluations", "count"]).with("filter", filter).get()?;
        if count == 0 {
            return say!("No evaluation matches");
        }
        terminal::confirm(format_args!("Delete {}?", Count(count, "evaluation")))?;
    }
    let ids = Vec::from_iter(prefix.map(|prefix| EVALS.id(api, &prefix)).transpose()?);
    let order = json!({ "EvalIDs": ids, "Filter": filter });
    let Counted { count } = api.at(EVALS.list).delete_with(&order)?.decode()?;
    say!("Deleted {}", Count(count, "evaluation"))
}

pub(super) fn table(evals: &[Evaluation]) -> Table<8> {
    let mut table = Table::new([
        "ID",
        "Priority",
        "Triggered By",
        "Job ID",
        "Namespace",
        "Node ID",
        "Status",
        "Placement Failures",
    ]);
    for eval in evals {
        table.row([
            &short(eval.id),
            &eval.priority,
            &eval.triggered_by,
            &eval.job_id,
            &eval.namespace,
            &short(eval.node_id),
            &eval.status,
            &!eval.failed_groups.is_empty(),
        ]);
    }
    table
}

pub(super) fn status(api: &Api, prefix: &str, format: &Format) -> Result<()> {
    format.show(EVALS.read(api, prefix)?, |eval: Evaluation| {
        Table::fields([
            ("ID", &short(eval.id)),
            ("Created", &date(eval.create_time)),
            ("Status", &eval.status),
            ("Description", &eval.status_description),
            ("Triggered By", &eval.triggered_by),
            ("Job ID", &eval.job_id),
            ("Namespace", &eval.namespace),
            ("Priority", &eval.priority),
            ("Node ID", &short(eval.node_id)),
            ("Deployment ID", &short(eval.deployment_id)),
            ("Waits Until", &date_if_set(eval.wait_until)),
            ("Previous Evaluation", &short(eval.previous_eval)),
            ("Blocked Evaluation", &short(eval.blocked_eval)),
        ])
        .print()?;
        if !eval.failed_groups.is_empty() {
            terminal::heading("Placement Failure")?;
            print_failures(&eval.failed_groups)?;
        }
        let allocs = api.at(&["evaluation", &eval.id.to_string(), "allocations"]).get()?;
        alloc::table(allocs).print_under("Allocations")
    })
}

pub fn print_failures(groups: &BTreeMap<GroupName, PlacementMetrics>) -> Result<()> {
    for (group, metrics) in groups {
        let missing = Count(metrics.coalesced_failures.saturating_add(1), "allocation");
        say!("Cannot place {missing} of group \"{group}\":")?;
        reasons(metrics).iter().try_for_each(|reason| terminal::line(&format!("  * {reason}")))?;
        if reasons(metrics).iter().any(|reason| reason.contains("${attr.consul.version}")) {
            say!("  {}.", drover_model::WorkerFeature::CONSUL_HINT)?;
        }
    }
    Ok(())
}

fn reasons(metrics: &PlacementMetrics) -> Vec<String> {
    let mut reasons = metrics.quota_exhausted.clone();
    if metrics.nodes_evaluated == 0 {
        reasons.push(
            "no node is ready and eligible in the job's datacenters and node pool; \
             see `drover node status`"
                .to_owned(),
        );
    }
    let empty = metrics.nodes_available.iter().filter(|(_, nodes)| **nodes == 0);
    reasons.extend(empty.map(|(name, _)| format!("datacenter \"{name}\" has no available node")));
    for (counts, what) in [
        (&metrics.constraint_filtered, "ruled out by"),
        (&metrics.class_filtered, "ruled out in class"),
        (&metrics.dimension_exhausted, "out of"),
        (&metrics.class_exhausted, "full in class"),
    ] {
        let line =
            |(name, nodes): (_, &u32)| format!("{} {what} \"{name}\"", Count(*nodes, "node"));
        reasons.extend(counts.iter().map(line));
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_gets_a_line() {
        let metrics = PlacementMetrics {
            nodes_evaluated: 3,
            nodes_available: [("dc1".into(), 3), ("dc2".into(), 0)].into(),
            constraint_filtered: [("missing drivers".into(), 1)].into(),
            dimension_exhausted: [("memory".into(), 2)].into(),
            ..PlacementMetrics::default()
        };
        let expected = [
            r#"datacenter "dc2" has no available node"#,
            r#"1 node ruled out by "missing drivers""#,
            r#"2 nodes out of "memory""#,
        ];
        assert_eq!(reasons(&metrics), expected);
        assert!(reasons(&PlacementMetrics::default())[0].starts_with("no node is ready"));
    }
}
