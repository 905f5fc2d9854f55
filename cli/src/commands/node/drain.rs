//! `drover node drain`

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_model::{AllocId, DrainStatus, DrainStrategy, JobType, Node, Span};
use drover_rpc::methods::alloc::AllocView;
use drover_rpc::methods::node::{DrainProgress, WaitingAlloc};
use serde_json::json;
use ureq::http::StatusCode;

use super::Selector;
use crate::api::{Api, has_status};
use crate::flags::key_value;
use crate::progress::Progress;
use crate::table::short;
use crate::terminal::{self, say};

const DEADLINE: Span = Span::hours(1);
/// What a drain waits for depends on other nodes too, so the API has no blocking query for it.
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true))]
#[command(group = clap::ArgGroup::new("limit").conflicts_with_all(["disable", "monitor"]))]
pub struct Drain {
    #[command(flatten)]
    node: Selector,
    /// Start a drain, and follow it
    #[arg(long, group = "action")]
    enable: bool,
    /// End a drain, and let new work on again
    #[arg(long, group = "action")]
    disable: bool,
    /// Follow a drain that has started
    #[arg(long, group = "action")]
    monitor: bool,
    /// When to stop whatever is left [default: 1h]
    #[arg(long, group = "limit", value_name = "DURATION")]
    deadline: Option<Span>,
    /// Wait for as long as it takes
    #[arg(long, group = "limit")]
    no_deadline: bool,
    /// Stop everything now
    #[arg(long, group = "limit")]
    force: bool,
    /// Leave system jobs running
    #[arg(long, conflicts_with_all = ["disable", "monitor"])]
    ignore_system: bool,
    /// With -disable, still keep new work off
    #[arg(long, conflicts_with = "monitor")]
    keep_ineligible: bool,
    /// Why, for the record
    #[arg(short, conflicts_with = "monitor")]
    message: Option<String>,
    /// More for the record; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value, conflicts_with = "monitor")]
    meta: Vec<(String, String)>,
    /// Do not follow the drain
    #[arg(long, conflicts_with = "monitor")]
    detach: bool,
    /// Do not ask about a node that is named by the start of its ID
    #[arg(long)]
    yes: bool,
}

impl Drain {
    pub fn run(self, api: &Api) -> Result<()> {
        let id = self.node.id(api)?;
        let node: Node = api.at(&["node", &id]).get()?;
        let title = format!("Node {} ({})", short(&id), node.name);
        if self.monitor && node.drain_strategy.is_none() {
            return say!("{title} is not being drained");
        }
        if !self.monitor {
            self.submit(api, &node)?;
        }
        match self {
            Self { disable: true, .. } => say!("{title} is not being drained any more"),
            Self { detach: true, .. } => say!("{title} is being drained"),
            _ => follow(api, &id, &title),
        }
    }

    fn submit(&self, api: &Api, node: &Node) -> Result<()> {
        let id = node.id.to_string();
        let deadline = match self.deadline {
            _ if self.force => Span::secs(-1),
            _ if self.no_deadline => Span::ZERO,
            given => given.unwrap_or(DEADLINE),
        };
        ensure!(
            self.deadline.is_none() || deadline > Span::ZERO,
            "-deadline must be above zero; pass -force or -no-deadline for the extremes"
        );
        if self.node.abbreviates(&id, &node.name) && !self.yes {
            let verb = if self.enable { "Drain" } else { "End the drain of" };
            terminal::confirm(format_args!("{verb} node {:?} ({id})?", node.name))?;
        }
        let mut meta = match &node.last_drain {
            Some(record) if node.drain_strategy.is_some() => record.meta.clone(),
            _ => BTreeMap::new(),
        };
        let key = if self.enable { "message" } else { "cancel_message" };
        meta.extend(self.message.iter().map(|text| (key.to_owned(), text.clone())));
        meta.extend(self.meta.iter().cloned());
        let spec = json!({ "Deadline": deadline, "IgnoreSystemJobs": self.ignore_system });
        let submit = json!({
            "DrainSpec": self.enable.then_some(spec),
            "MarkEligible": self.disable && !self.keep_ineligible,
            "Meta": meta,
        });
        api.at(&["node", &id, "drain"]).put(Some(&submit)).map(drop)
    }
}

pub fn read_progress(api: &Api, id: &str) -> Result<DrainProgress> {
    match api.at(&["node", id, "drain"]).read_retrying() {
        Err(error) if has_status(&error, StatusCode::METHOD_NOT_ALLOWED) => {
            remaining_allocs(api, id)
        }
        reply => reply?.decode(),
    }
}

/// A stock client's HTTP port lacks the route that gives the reasons.
fn remaining_allocs(api: &Api, id: &str) -> Result<DrainProgress> {
    let Node { drain_strategy, .. } = api.at(&["node", id]).read_retrying()?.decode()?;
    let mut left = covered_allocs(api, id, drain_strategy.unwrap_or_default())?;
    left.retain(|it| it.alloc.holds_resources());
    let waiting = left.into_iter().map(|AllocView { alloc, .. }| WaitingAlloc {
        alloc_id: alloc.id,
        namespace: alloc.namespace.clone(),
        job_id: alloc.job_id.clone(),
        task_group: alloc.task_group.clone(),
        reason: "it still runs; a server's HTTP port tells why".to_owned(),
    });
    Ok(DrainProgress { drain_strategy, waiting: waiting.collect(), hidden: 0 })
}

/// The allocations that a drain has yet to move, and those that have ended since it began.
fn covered_allocs(api: &Api, id: &str, drain: DrainStrategy) -> Result<Vec<AllocView>> {
    let mut all: Vec<AllocView> = api.at(&["node", id, "allocations"]).read_retrying()?.decode()?;
    all.retain(|AllocView { alloc, job, .. }| {
        (alloc.holds_resources() || alloc.modify_time >= drain.started_at.0)
            && !(drain.ignore_system_jobs && job.kind == JobType::System)
    });
    Ok(all)
}

/// Fails if the drain is called off, so that `drain && reboot` does not go on.
fn follow(api: &Api, id: &str, title: &str) -> Result<()> {
    let mut progress = Progress::start();
    // What a drain waits for leaves out what it is about to move, so that cannot give the total.
    let mut total: Option<BTreeSet<AllocId>> = None;
    loop {
        let drain = read_progress(api, id)?;
        let Some(strategy) = drain.drain_strategy else { break };
        for held in &drain.waiting {
            let subject = format!("Allocation {} of {}", short(held.alloc_id), held.job_id);
            progress.note(&subject, &held.reason)?;
        }
        let allocs =
            Vec::from_iter(covered_allocs(api, id, strategy)?.into_iter().map(|it| it.alloc));
        let total = total.get_or_insert_with(|| allocs.iter().map(|alloc| alloc.id).collect());
        let left = allocs.iter().filter(|it| it.holds_resources() && total.contains(&it.id));
        let gone = total.len() - left.count();
        progress.measure(title, gone as u64, total.len() as u64, "allocations gone")?;
        thread::sleep(POLL);
    }
    let node: Node = api.at(&["node", id]).read_retrying()?.decode()?;
    ensure!(
        node.last_drain.is_none_or(|record| record.status != DrainStatus::Canceled),
        "the drain was called off; `drover node status {}` shows what still runs there",
        short(id)
    );
    if let Some(total) = total {
        progress.measure(title, total.len() as u64, total.len() as u64, "allocations gone")?;
    }
    drop(progress);
    say!("{title} is drained. `drover node eligibility -enable {}` lets work back on", short(id))
}
