//! `drover operator debug`

mod bundle;
mod redact;
mod streams;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use drover_model::{Index, Namespace, NodeStatus, Span, Timestamp};
use drover_rpc::methods::node::NodeStub;
use drover_rpc::methods::status::MemberList;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;
use ureq::http::StatusCode;

use self::bundle::Bundle;
use crate::api::{Api, Request};
use crate::commands::node;
use crate::terminal::{self, Count, say};

/// How long one answer may take, so that a sick cluster still gives a bundle.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_SNAPSHOTS: i64 = 1000;

/// What is read once, by the name of its file. No route here gives a job's text or a variable.
const SETTINGS: [(&str, &str); 8] = [
    ("agent-self", "agent/self"),
    ("members", "agent/members"),
    ("regions", "regions"),
    ("namespaces", "namespaces"),
    ("node-pools", "node/pools"),
    ("quotas", "quotas"),
    ("scheduler", "operator/scheduler/configuration"),
    ("autopilot", "operator/autopilot/configuration"),
];

/// What is read at each interval.
const STATE: [(&str, &str); 10] = [
    ("raft", "operator/raft/configuration"),
    ("metrics", "metrics"),
    ("nodes", "nodes"),
    ("jobs", "jobs"),
    ("allocations", "allocations"),
    ("evaluations", "evaluations"),
    ("deployments", "deployments"),
    ("csi-plugins", "plugins?type=csi"),
    ("csi-volumes", "volumes?type=csi"),
    ("host-volumes", "volumes?type=host"),
];

#[derive(clap::Args)]
#[command(after_help = "It has no job's text, variable, token, key or metadata. Ctrl-C ends it \
                        early, with what it has.")]
pub struct Capture {
    /// How long to follow the logs
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    duration: Span,
    /// How often to record the lists and the metrics
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    interval: Span,
    /// How much the servers are to log. Nodes log at info
    #[arg(long, value_name = "LEVEL", default_value = "debug", ignore_case = true)]
    #[arg(value_parser = ["trace", "debug", "info", "warn", "error"])]
    log_level: String,
    /// Whose logs to follow: servers' names with commas between, leader, or all
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "all")]
    server_id: Vec<String>,
    /// Whose logs and statistics to add: nodes' names or IDs with commas between, or all
    #[arg(long, value_name = "NODES", value_delimiter = ',')]
    node_id: Vec<String>,
    /// The same, for the nodes of this class
    #[arg(long, value_name = "CLASS")]
    node_class: Option<String>,
    /// This many nodes at most. 0 sets no limit
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_nodes: usize,
    /// Add the events of these topics, without their payloads: TOPIC[:KEY] with commas between, or all
    #[arg(long, value_name = "TOPICS", value_delimiter = ',', default_value = "none")]
    event_topic: Vec<String>,
    /// Start the events at this index, and not with what comes next
    #[arg(long, value_name = "INDEX")]
    event_index: Option<Index>,
    /// Take the server's own state, for a cluster that has no leader
    #[arg(long)]
    stale: bool,
    /// Write a directory within this one, and no archive
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Capture {
    pub fn run(self, api: &Api) -> Result<()> {
        ensure!(
            self.duration > Span::ZERO && self.interval > Span::ZERO,
            "-duration and -interval must be above zero"
        );
        ensure!(
            self.duration.0 / self.interval.0 <= MAX_SNAPSHOTS,
            "that is more than {MAX_SNAPSHOTS} snapshots; give a longer -interval"
        );
        let api = &api.or_namespace(Namespace::ALL).stale(self.stale);
        let (servers, nodes) = (self.servers(api)?, self.nodes(api)?);
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let name = format!("drover-debug-{}", Timestamp::now().to_the_second()).replace(':', "");
        let bundle = Arc::new(Bundle::create(name, self.output.as_deref())?);
        let (server_count, node_count) =
            (Count(servers.len(), "server"), Count(nodes.len(), "node"));
        say!("Following {server_count} and {node_count} for {}", self.duration)?;

        let start = Instant::now();
        self.follow_streams(api, &bundle, &servers, &nodes);
        record(api, &bundle, "cluster", &SETTINGS)?;
        for number in 0.. {
            record_state(api, &bundle, &format!("interval/{number:04}"), &nodes)?;
            let next = (self.interval.to_std() * (number + 1)).min(self.duration.to_std());
            let pause = next.saturating_sub(start.elapsed());
            let is_interrupted = runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = interrupt.recv() => true,
                    _ = terminate.recv() => true,
                    () = sleep(pause) => false,
                }
            });
            if is_interrupted || start.elapsed() >= self.duration.to_std() {
                break;
            }
        }
        let (path, missing) = bundle.finish()?;
        if missing > 0 {
            terminal::warnings(&format!(
                "it lacks all or some of {}; its errors.txt says why",
                Count(missing, "part")
            ));
        }
        say!("Wrote {}", path.display())
    }

    fn servers(&self, api: &Api) -> Result<Vec<String>> {
        let MemberList { members, server_region, .. } = api.at(&["agent", "members"]).get()?;
        if !self.server_id.iter().any(|name| name == "all") {
            return Ok(self.server_id.iter().filter(|name| !name.is_empty()).cloned().collect());
        }
        let region =
            api.scope().find(|(key, _)| *key == "region").map_or(&*server_region, |it| it.1);
        let members = members.into_iter().filter(|member| {
            member.status == "alive" && member.tags.get("region").is_some_and(|it| it == region)
        });
        Ok(members.map(|member| member.name).collect())
    }

    fn nodes(&self, api: &Api) -> Result<Vec<String>> {
        if self.node_id.is_empty() && self.node_class.is_none() {
            return Ok(Vec::new());
        }
        let wants_all = self.node_id.is_empty() || self.node_id.iter().any(|it| it == "all");
        let named = self.node_id.iter().filter(|_| !wants_all).map(|given| node::find(api, given));
        let named = named.collect::<Result<Vec<_>>>()?;
        let mut nodes: Vec<NodeStub> = api.at(&["nodes"]).get()?;
        nodes.retain(|node| match wants_all {
            true => node.status == NodeStatus::Ready,
            false => named.contains(&node.id.to_string()),
        });
        nodes.retain(|node| self.node_class.as_ref().is_none_or(|class| node.node_class == *class));
        if self.max_nodes > 0 && nodes.len() > self.max_nodes {
            terminal::warnings(&format!(
                "{} nodes match, which is more than -max-nodes",
                nodes.len()
            ));
            nodes.truncate(self.max_nodes);
        }
        Ok(nodes.iter().map(|node| node.id.to_string()).collect())
    }

    fn follow_streams(
        &self,
        api: &Api,
        bundle: &Arc<Bundle>,
        servers: &[String],
        nodes: &[String],
    ) {
        for name in servers {
            streams::follow_log(api, bundle, "server", name, &self.log_level.to_lowercase());
        }
        for id in nodes {
            streams::follow_log(api, bundle, "node", id, "info");
        }
        let topics = self.event_topic.iter().filter(|topic| *topic != "none");
        let topics =
            Vec::from_iter(topics.map(|it| if it == "all" { "*".into() } else { it.clone() }));
        if !topics.is_empty() {
            streams::follow_events(api, bundle, topics, self.event_index.filter(|it| *it > 0));
        }
    }
}

fn request<'a>(api: &'a Api, route: &str) -> Request<'a> {
    api.at_encoded(format!("/v1/{route}")).within(PATIENCE)
}

fn record(api: &Api, bundle: &Bundle, folder: &str, parts: &[(&str, &str)]) -> Result<()> {
    parts.iter().try_for_each(|(name, route)| {
        bundle.add_answer(&format!("{folder}/{name}.json"), request(api, route).read())
    })
}

fn record_state(api: &Api, bundle: &Bundle, folder: &str, nodes: &[String]) -> Result<()> {
    record(api, bundle, folder, &STATE)?;
    let health = request(api, "operator/autopilot/health");
    let health = health.read_despite(StatusCode::TOO_MANY_REQUESTS);
    bundle.add_answer(&format!("{folder}/health.json"), health)?;
    nodes.iter().try_for_each(|id| {
        let stats = request(api, "client/stats").with("node_id", id).read();
        bundle.add_answer(&format!("{folder}/node-{id}.json"), stats)
    })
}
