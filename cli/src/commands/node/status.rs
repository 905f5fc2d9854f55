//! `drover node status`

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use drover_model::{ClientStatus, DrainStrategy, Namespace, Node, NodeEvent, NodeId, Span};
use drover_rpc::methods::alloc::{AllocStub, AllocView, StubFields};
use drover_rpc::methods::client::HostStats;
use drover_rpc::methods::node::{DrainProgress, NodeStub};

use super::{NODES, Selector, drain};
use crate::api::Api;
use crate::commands::alloc;
use crate::format::{Format, Page};
use crate::table::{Table, date, is_verbose, joined, optional, short, size};
use crate::terminal::{self, say};

#[derive(clap::Args, Default)]
pub struct Status {
    #[command(flatten)]
    node: Selector,
    /// Leave out all but the node's own fields
    #[arg(long)]
    short: bool,
    /// Ask the node what it uses now
    #[arg(long)]
    stats: bool,
    /// In the list, count each node's running allocations
    #[arg(long)]
    allocs: bool,
    /// In the list, name each node's operating system
    #[arg(long)]
    os: bool,
    /// List nothing but IDs
    #[arg(long, conflicts_with_all = ["json", "template"])]
    quiet: bool,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    format: Format,
}

impl Status {
    pub fn of(node: String, format: Format) -> Self {
        Self { node: Selector { node: Some(node), own: false }, format, ..Self::default() }
    }

    pub fn run(self, api: &Api) -> Result<()> {
        if let Some(id) = self.node.prefix(api)? {
            return self.format.show(NODES.read(api, &id)?, |node| self.print(api, &node));
        }
        let list = api.at(NODES.list).switch("os", self.os);
        self.format.show(self.page.read(list)?, |nodes: Vec<NodeStub>| match self.quiet {
            true => nodes.iter().try_for_each(|node| say!("{}", node.id)),
            false => self.print_list(api, nodes),
        })
    }

    fn print_list(&self, api: &Api, mut nodes: Vec<NodeStub>) -> Result<()> {
        let mut table = table(&mut nodes);
        if self.os {
            table.add_column("OS", nodes.iter().map(|it| optional(it.attributes.get("os.name"))));
        }
        if self.allocs {
            let running = count_running(api)?;
            let counts = nodes.iter().map(|node| running.get(&node.id).unwrap_or(&0));
            table.add_column("Running Allocs", counts);
        }
        table.print_or("No nodes")
    }

    fn print(&self, api: &Api, node: &Node) -> Result<()> {
        let id = node.id.to_string();
        let allocs: Vec<AllocView> = api.at(&["node", &id, "allocations"]).get()?;
        print_fields(node, &allocs)?;
        if self.short {
            return Ok(());
        }
        if self.stats {
            print_use(&api.at(&["client", "stats"]).with("node_id", &id).get()?)?;
        }
        if node.drain_strategy.is_some() {
            print_drain(&drain::read_progress(api, &id)?)?;
        }
        print_events(&node.events)?;
        if is_verbose() {
            Table::pairs(&node.attributes).print_under("Attributes")?;
            Table::pairs(&node.meta).print_under("Meta")?;
        }
        let stub = |view: &AllocView| AllocStub::new(&view.alloc, &view.job, &StubFields::USUAL);
        terminal::heading("Allocations")?;
        alloc::table(allocs.iter().map(stub).collect()).print_or("No allocations")
    }
}

/// Of the allocations that the token may read, in one request however many nodes there are.
fn count_running(api: &Api) -> Result<HashMap<NodeId, usize>> {
    let api = api.clone().in_namespace(Namespace::ALL);
    let filter = format!("ClientStatus == \"{}\"", ClientStatus::Running);
    let list = api.at(&["allocations"]).with("filter", filter).with("task_states", false);
    let mut counts = HashMap::new();
    for alloc in list.get::<Vec<AllocStub>>()? {
        *counts.entry(alloc.node_id).or_default() += 1;
    }
    Ok(counts)
}

/// Sorts the nodes into the order of its rows.
pub fn table(nodes: &mut [NodeStub]) -> Table<8> {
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
    table
}

fn print_fields(node: &Node, allocs: &[AllocView]) -> Result<()> {
    let healthy = node.drivers.iter().filter(|(_, driver)| driver.detected && driver.healthy);
    let tasks = (allocs.iter().filter(|view| view.alloc.holds_resources()))
        .flat_map(|view| view.alloc.allocated_resources.tasks.values());
    let (cpu, memory) = tasks.fold((0_i64, 0_i64), |(cpu, memory), task| {
        (cpu.saturating_add(task.cpu.cpu_shares), memory.saturating_add(task.memory.mb))
    });
    let (total, reserved) = (&node.node_resources, &node.reserved_resources);
    let cpu_room = total.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares);
    let memory_room = total.memory.mb.saturating_sub(reserved.memory.mb);
    Table::fields([
        ("ID", &node.id),
        ("Name", &node.name),
        ("Node Pool", &node.node_pool),
        ("Class", &node.node_class),
        ("DC", &node.datacenter),
        ("Drain", &drain_state(node.drain_strategy)),
        ("Eligibility", &node.scheduling_eligibility),
        ("Status", &node.status),
        ("Drivers", &joined(healthy.map(|(name, _)| name))),
        ("Host Volumes", &joined(node.host_volumes.keys())),
        ("Allocated CPU", &format!("{cpu} of {cpu_room} MHz")),
        ("Allocated Memory", &format!("{memory} of {memory_room} MiB")),
    ])
    .print()
}

fn print_use(host: &HostStats) -> Result<()> {
    let share = |used, total| format!("{} of {}", size(used), size(total));
    Table::fields([
        ("CPU", &format!("{:.0} MHz", host.cpu_ticks_consumed)),
        ("Memory", &share(host.memory.used, host.memory.total)),
        ("Disk", &share(host.alloc_dir_stats.used, host.alloc_dir_stats.size)),
        ("Uptime", &Span::from(Duration::from_secs(host.uptime))),
    ])
    .print_under("In Use")
}

fn drain_state(drain: Option<DrainStrategy>) -> String {
    match drain.map(|drain| drain.forced_at()) {
        None => "false".to_owned(),
        Some(None) => "true, with no deadline".to_owned(),
        Some(Some(deadline)) => format!("true, forced at {}", date(deadline)),
    }
}

fn print_drain(progress: &DrainProgress) -> Result<()> {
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
