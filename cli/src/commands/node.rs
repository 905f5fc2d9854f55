//! `drover node`

use anyhow::Result;
use drover_model::{DrainStrategy, Node, NodeEvent};
use drover_rpc::methods::alloc::{AllocStub, AllocView, StubFields};
use drover_rpc::methods::node::{DrainProgress, NodeStub};

use super::{alloc, lookup};
use crate::api::Api;
use crate::table::{Table, date, short};
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, or show one
    Status {
        /// A node's ID, or the start of it
        node: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Status { node, json } = self;
        let id = node.map(|prefix| lookup::node(api, &prefix)).transpose()?.map(|node| node.id);
        let reply = match id {
            Some(id) => api.at(&["node", &id.to_string()]).read()?,
            None => api.at(&["nodes"]).read()?,
        };
        match id {
            _ if json => terminal::json(&reply.json),
            Some(_) => show(api, &reply.decode()?),
            None => list(reply.decode()?),
        }
    }
}

fn list(mut nodes: Vec<NodeStub>) -> Result<()> {
    if nodes.is_empty() {
        return say!("No nodes");
    }
    nodes.sort_by(|one, other| (&one.name, one.id).cmp(&(&other.name, other.id)));
    let mut table =
        Table::new(["ID", "Node Pool", "DC", "Name", "Class", "Drain", "Eligibility", "Status"]);
    for node in nodes {
        table.row([
            &short(node.id),
            &node.node_pool,
            &node.datacenter,
            &node.name,
            &node.node_class,
            &node.drain,
            &node.scheduling_eligibility,
            &node.status,
        ]);
    }
    table.print()
}

fn show(api: &Api, node: &Node) -> Result<()> {
    let id = node.id.to_string();
    let allocs: Vec<AllocView> = api.at(&["node", &id, "allocations"]).get()?;
    let healthy = node.drivers.iter().filter(|(_, driver)| driver.detected && driver.healthy);
    let drivers: Vec<_> = healthy.map(|(name, _)| name.as_str()).collect();
    let tasks = (allocs.iter().filter(|view| view.alloc.holds_resources()))
        .flat_map(|view| view.alloc.allocated_resources.tasks.values());
    let (cpu, memory) = tasks.fold((0_i64, 0_i64), |(cpu, memory), task| {
        (cpu.saturating_add(task.cpu.cpu_shares), memory.saturating_add(task.memory.mb))
    });
    let (total, reserved) = (&node.node_resources, &node.reserved_resources);
    let cpu_room = total.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares);
    let memory_room = total.memory.mb.saturating_sub(reserved.memory.mb);
    Table::fields([
        ("ID", &id),
        ("Name", &node.name),
        ("Node Pool", &node.node_pool),
        ("Class", &node.node_class),
        ("DC", &node.datacenter),
        ("Drain", &drain_state(node.drain_strategy)),
        ("Eligibility", &node.scheduling_eligibility),
        ("Status", &node.status),
        ("Drivers", &drivers.join(",")),
        ("Allocated CPU", &format!("{cpu} of {cpu_room} MHz")),
        ("Allocated Memory", &format!("{memory} of {memory_room} MiB")),
    ])
    .print()?;
    if node.drain_strategy.is_some() {
        print_drain(&api.at(&["node", &id, "drain"]).get()?)?;
    }
    print_events(&node.events)?;
    let stubs =
        allocs.iter().map(|view| AllocStub::new(&view.alloc, &view.job, &StubFields::USUAL));
    alloc::print_list(stubs.collect())
}

fn drain_state(drain: Option<DrainStrategy>) -> String {
    match drain.map(|drain| drain.forced_at()) {
        None => "false".to_owned(),
        Some(None) => "true, with no deadline".to_owned(),
        Some(Some(deadline)) => format!("true, forced at {}", date(deadline)),
    }
}

fn print_drain(progress: &DrainProgress) -> Result<()> {
    if progress.waiting.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(["Allocation", "Namespace", "Job", "Task Group", "Reason"]);
    for held in &progress.waiting {
        let id = short(held.alloc_id);
        table.row([&id, &held.namespace, &held.job_id, &held.task_group, &held.reason]);
    }
    table.print_under("Drain Waits For")
}

fn print_events(events: &[NodeEvent]) -> Result<()> {
    let mut table = Table::new(["Time", "Subsystem", "Message"]);
    for event in events.iter().rev() {
        table.row([&date(event.timestamp.0), &event.subsystem, &event.message]);
    }
    table.print_under("Events")
}
