//! `drover alloc status` and `checks`

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use drover_model::{AllocId, Allocation, ClientStatus, TaskState, Timestamp, authority};
use drover_rpc::methods::alloc::{AllocStub, AllocView};
use drover_rpc::methods::client::{AllocStats, CheckResult, CheckStatus, Usage};

use super::choose::ALLOCS;
use super::failures::describe;
use crate::api::{Api, Reply};
use crate::commands::service;
use crate::format::Format;
use crate::table::{Table, ago, date, date_if_set, is_verbose, joined, short, size};

#[derive(clap::Args, Default)]
pub struct Status {
    /// The allocation's ID, or the start of it. Without one, it lists them all
    alloc: Option<String>,
    /// Print one line for each task
    #[arg(long)]
    short: bool,
    /// Ask the node what each task uses now
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    format: Format,
}

impl Status {
    pub fn of(alloc: String, format: Format) -> Self {
        Self { alloc: Some(alloc), format, ..Self::default() }
    }

    pub fn run(self, api: &Api) -> Result<()> {
        match &self.alloc {
            Some(prefix) => self.format.show(ALLOCS.read(api, prefix)?, |it| self.print(api, &it)),
            None => {
                let print = |allocs| table(allocs).print_or("No allocations");
                self.format.show(api.at(ALLOCS.list).read()?, print)
            }
        }
    }

    fn print(&self, api: &Api, view: &AllocView) -> Result<()> {
        let alloc = &*view.alloc;
        print_fields(alloc, view.job.version)?;
        let mut ports = Table::new(["Label", "Address", "To"]);
        for port in &alloc.allocated_resources.shared.ports {
            let to = if port.to > 0 { port.to.to_string() } else { String::new() };
            ports.row([&port.label, &authority(&port.host_ip, port.value), &to]);
        }
        ports.print_under("Ports")?;
        if self.short {
            return print_tasks(alloc);
        }
        let services = api.at(&["allocation", &alloc.id.to_string(), "services"]);
        service::print_of_alloc(&services.get::<Option<Vec<_>>>()?.unwrap_or_default())?;
        let stats = (self.stats && alloc.client_status == ClientStatus::Running)
            .then(|| ask_node(api, alloc.id, "stats")?.decode::<AllocStats>())
            .transpose()?;
        for (name, state) in alloc.task_states.iter() {
            let usage = stats.as_ref().and_then(|stats| stats.tasks.get(name));
            print_task(alloc, name, state, usage.map(|task| &task.resource_usage))?;
        }
        if is_verbose() {
            print_scores(alloc)?;
        }
        Ok(())
    }
}

fn print_fields(alloc: &Allocation, job_version: u64) -> Result<()> {
    let now = Timestamp::now();
    let mut fields = Table::fields([
        ("ID", &alloc.id),
        ("Eval ID", &short(alloc.eval_id)),
        ("Name", &alloc.name),
        ("Node ID", &short(alloc.node_id)),
        ("Node Name", &alloc.node_name),
        ("Job ID", &alloc.job_id),
        ("Namespace", &alloc.namespace),
        ("Job Version", &job_version),
        ("Client Status", &alloc.client_status),
        ("Client Description", &alloc.client_description),
        ("Desired Status", &alloc.desired_status),
        ("Desired Description", &alloc.desired_description),
        ("Created", &ago(alloc.create_time, now)),
        ("Modified", &ago(alloc.modify_time, now)),
    ]);
    if alloc.stop_held {
        fields.row([&"Stop Held", &"It runs on until callers have left its services"]);
    }
    if let Some(deployment) = alloc.deployment_id.get() {
        let health = match alloc.healthy() {
            Some(true) => "healthy",
            Some(false) => "unhealthy",
            None => "unset",
        };
        fields.row([&"Deployment ID", &short(deployment)]);
        fields.row([&"Deployment Health", &health]);
        fields.row([&"Canary", &alloc.is_canary()]);
    }
    for (name, id) in [
        ("Replaces", short(alloc.previous_allocation)),
        ("Replaced By", short(alloc.next_allocation)),
        ("Preempted By", short(alloc.preempted_by_allocation)),
        ("Follow-up Eval ID", short(alloc.followup_eval_id)),
    ] {
        if !id.is_empty() {
            fields.row([&name, &id]);
        }
    }
    fields.print()
}

fn print_tasks(alloc: &Allocation) -> Result<()> {
    let mut table = Table::new(["Name", "State", "Restarts", "Last Event"]);
    for (name, task) in alloc.task_states.iter() {
        let last = task.events.last().map_or("", |event| &event.kind);
        table.row([name, &task.state, &task.restarts, &last]);
    }
    table.print_under("Tasks")
}

fn print_task(
    alloc: &Allocation,
    name: &str,
    task: &TaskState,
    used: Option<&Usage>,
) -> Result<()> {
    let mut fields = Table::fields([
        ("Started At", &date_if_set(task.started_at)),
        ("Finished At", &date_if_set(task.finished_at)),
        ("Total Restarts", &task.restarts),
        ("Last Restart", &date_if_set(task.last_restart)),
    ]);
    if let Some(given) = alloc.allocated_resources.tasks.get(name) {
        fields.row([&"CPU", &format!("{} MHz", given.cpu.cpu_shares)]);
        fields.row([&"Memory", &format!("{} MiB", given.memory.mb)]);
    }
    if let Some(used) = used {
        fields.row([&"CPU in Use", &format!("{:.0} MHz", used.cpu_stats.total_ticks)]);
        fields.row([&"Memory in Use", &size(used.memory_stats.rss)]);
    }
    let failed = if task.failed { " and has failed" } else { "" };
    fields.print_under(&format!("Task \"{name}\" is {}{failed}", task.state))?;
    let mut events = Table::new(["Time", "Type", "Description"]);
    for event in task.events.iter().rev() {
        events.row([&date(event.time), &event.kind, &describe(event)]);
    }
    events.print_under("Recent Events")
}

fn print_scores(alloc: &Allocation) -> Result<()> {
    let mut table = Table::new(["Node", "Score", "Parts"]);
    for node in &alloc.metrics.score_meta_data {
        let parts = joined(node.scores.iter().map(|(name, score)| format!("{name}={score:.3}")));
        table.row([&node.node_id, &format!("{:.3}", node.norm_score), &parts]);
    }
    table.print_under("Placement Scores")
}

fn ask_node(api: &Api, id: AllocId, subject: &str) -> Result<Reply> {
    api.at(&["client", "allocation", &id.to_string(), subject]).read()
}

pub fn checks(api: &Api, id: AllocId, format: &Format) -> Result<()> {
    format.show(ask_node(api, id, "checks")?, |results: Option<BTreeMap<String, CheckResult>>| {
        let mut results: Vec<_> = results.unwrap_or_default().into_values().collect();
        results.sort_by(|a, b| (&a.service, &a.check).cmp(&(&b.service, &b.check)));
        let mut table =
            Table::new(["Service", "Check", "Task", "Mode", "Status", "Time", "Output"]);
        for it in results {
            let status = match it.status {
                CheckStatus::Pending => "pending",
                CheckStatus::Success => "success",
                CheckStatus::Failure => "failure",
            };
            let at = Timestamp::from_unix_secs(it.timestamp);
            table.row([&it.service, &it.check, &it.task, &it.mode, &status, &at, &it.output]);
        }
        table.print_or("No checks")
    })
}

pub fn table(mut allocs: Vec<AllocStub>) -> Table<8> {
    allocs.sort_by_key(|alloc| (Reverse(alloc.create_index), alloc.name.clone()));
    let now = Timestamp::now();
    let mut table = Table::new([
        "ID", "Node ID", "Name", "Version", "Desired", "Status", "Created", "Modified",
    ]);
    for alloc in allocs {
        table.row([
            &short(alloc.id),
            &short(alloc.node_id),
            &alloc.name,
            &alloc.job_version,
            &alloc.desired_status,
            &alloc.client_status,
            &ago(alloc.create_time, now),
            &ago(alloc.modify_time, now),
        ]);
    }
    table
}
