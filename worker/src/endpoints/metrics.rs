//! The node's and its tasks' metrics, under Nomad's names and in Prometheus's text form.

use std::sync::Arc;
use std::{fmt, io};

use drover_model::{ClientStatus, Timestamp};
use drover_rpc::tls::CertificateFile;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;

use super::stats;
use crate::alloc::{AllocHandle, Allocs};
use crate::context::NodeContext;
use crate::runtime::blocking;

const MIB: f64 = 1_048_576.0;
/// Anyone may ask, so only one is answered at a time.
static SCRAPING: Semaphore = Semaphore::const_new(1);

type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
struct Gauges(Vec<(String, Labels, f64)>);

/// The status, and the body.
pub async fn answer(ctx: Arc<NodeContext>, allocs: Arc<Allocs>) -> (&'static str, String) {
    if !ctx.telemetry.publish_node_metrics && !ctx.telemetry.publish_allocation_metrics {
        let remedy = "set telemetry.publish_node_metrics or telemetry.publish_allocation_metrics\n";
        return ("404 Not Found", remedy.to_owned());
    }
    let _turn = SCRAPING.acquire().await;
    match blocking(move || render(&ctx, &allocs.all())).await {
        Ok(text) => ("200 OK", text),
        Err(error) => ("500 Internal Server Error", format!("{error}\n")),
    }
}

fn render(ctx: &NodeContext, allocs: &[AllocHandle]) -> io::Result<String> {
    let (settings, mut gauges) = (&ctx.telemetry, Gauges::default());
    if settings.publish_node_metrics {
        gauges.of_node(ctx, allocs)?;
    }
    if settings.publish_allocation_metrics {
        let mut live = allocs.iter().filter(|alloc| !alloc.is_finished());
        live.try_for_each(|alloc| gauges.of_tasks(ctx, alloc))?;
    }
    for file in CertificateFile::ALL {
        let Some(life) = ctx.tls.lifetime(file) else { continue };
        let now = Timestamp::now();
        let each = [("seconds_left", life.seconds_left(now)), ("life_left", life.part_left(now))];
        gauges.add("drover.tls", &vec![("file", file.key().to_owned())], &each);
    }
    gauges.0.retain(|(name, ..)| settings.shows(name));
    gauges.0.sort_by(|a, b| a.0.cmp(&b.0));
    let node = ctx.node();
    let host = node.attributes.get("unique.hostname").filter(|_| !settings.use_node_name);
    for (_, labels, _) in gauges.0.iter_mut().filter(|_| !settings.disable_hostname) {
        labels.push(("host", host.unwrap_or(&node.name).clone()));
    }
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(gauges));
    prometheus_text::encode(&mut text, &registry).map_err(io::Error::other)?;
    Ok(text)
}

impl Gauges {
    fn add(&mut self, prefix: &str, labels: &Labels, values: &[(&str, f64)]) {
        let each =
            values.iter().map(|(name, it)| (format!("{prefix}.{name}"), labels.clone(), *it));
        self.0.extend(each);
    }

    fn of_node(&mut self, ctx: &NodeContext, allocs: &[AllocHandle]) -> io::Result<()> {
        let (node, host) = (ctx.node(), stats::of_host(ctx)?.host_stats);
        let class = if node.node_class.is_empty() { "none" } else { &node.node_class };
        let labels = vec![
            ("node_id", node.id.to_string()),
            ("datacenter", node.datacenter.clone()),
            ("node_class", class.to_owned()),
            ("node_pool", node.node_pool.clone()),
        ];
        let with = |name, value: &str| [labels.clone(), vec![(name, value.to_owned())]].concat();
        let (memory, disk) = (&host.memory, &host.alloc_dir_stats);
        let values = [
            ("uptime", host.uptime as f64),
            ("host.memory.total", memory.total as f64),
            ("host.memory.available", memory.available as f64),
            ("host.memory.used", memory.used as f64),
            ("host.memory.free", memory.free as f64),
        ];
        self.add("nomad.client", &labels, &values);
        let values = [
            ("size", disk.size as f64),
            ("used", disk.used as f64),
            ("available", disk.available as f64),
            ("used_percent", disk.used_percent),
            ("inodes_percent", disk.inodes_used_percent),
        ];
        self.add("nomad.client.host.disk", &with("disk", &disk.device), &values);
        for core in &host.cpu {
            let values = [
                ("user", core.user),
                ("system", core.system),
                ("idle", core.idle),
                ("total_percent", core.total_percent),
                ("total_ticks", core.total_ticks),
            ];
            self.add("nomad.client.host.cpu", &with("cpu", &core.name), &values);
        }

        let (mut cpu, mut memory, mut disk) = (0, 0, 0);
        for assignment in allocs.iter().filter(|it| !it.is_finished()).map(AllocHandle::assignment)
        {
            let given = &assignment.allocated_resources;
            cpu += given.tasks.values().map(|task| task.cpu.cpu_shares).sum::<i64>();
            memory += given.tasks.values().map(|task| task.memory.mb).sum::<i64>();
            disk += given.shared.disk_mb;
        }
        let (has, reserved) = (&node.node_resources, &node.reserved_resources);
        for (name, used, usable) in [
            ("cpu", cpu, has.cpu.cpu_shares - reserved.cpu.cpu_shares),
            ("memory", memory, has.memory.mb - reserved.memory.mb),
            ("disk", disk, has.disk.mb - reserved.disk.mb),
        ] {
            self.add("nomad.client.allocated", &labels, &[(name, used as f64)]);
            self.add("nomad.client.unallocated", &labels, &[(name, (usable - used) as f64)]);
        }
        let statuses = Vec::from_iter(allocs.iter().map(|alloc| alloc.report().client_status));
        let count =
            |is: fn(ClientStatus) -> bool| statuses.iter().filter(|it| is(**it)).count() as f64;
        let values = [
            ("pending", count(|it| it == ClientStatus::Pending)),
            ("running", count(|it| it == ClientStatus::Running)),
            ("terminal", count(|it| it.is_terminal())),
        ];
        self.add("nomad.client.allocations", &labels, &values);
        Ok(())
    }

    fn of_tasks(&mut self, ctx: &NodeContext, alloc: &AllocHandle) -> io::Result<()> {
        let assignment = alloc.assignment();
        for (task, measured) in stats::of_tasks(ctx, &assignment, "")?.stats.tasks {
            let Some(given) = assignment.allocated_resources.tasks.get(&task) else { continue };
            let (cpu, memory) =
                (measured.resource_usage.cpu_stats, measured.resource_usage.memory_stats);
            let labels = vec![
                ("job", assignment.job.name.clone()),
                ("task_group", assignment.task_group.to_string()),
                ("alloc_id", assignment.id.to_string()),
                ("task", task),
                ("namespace", assignment.namespace.to_string()),
            ];
            let values = [
                ("cpu.total_percent", cpu.percent),
                ("cpu.user", cpu.user_mode),
                ("cpu.system", cpu.system_mode),
                ("cpu.total_ticks", cpu.total_ticks),
                ("cpu.allocated", given.cpu.cpu_shares as f64),
                ("memory.rss", memory.rss as f64),
                ("memory.usage", memory.rss as f64),
                ("memory.allocated", given.memory.mb as f64 * MIB),
            ];
            self.add("nomad.client.allocs", &labels, &values);
        }
        Ok(())
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in self.0.chunk_by(|a, b| a.0 == b.0) {
            let name = family[0].0.replace('.', "_");
            let mut encoder = encoder.encode_descriptor(&name, &name, None, MetricType::Gauge)?;
            for (_, labels, value) in family {
                encoder.encode_family(labels)?.encode_gauge(value)?;
            }
        }
        Ok(())
    }
}
