//! `drover operator debug`

mod bundle;
mod redact;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_model::{Index, Namespace, NodeStatus, Span, Timestamp};
use drover_rpc::methods::event::FROM_NOW;
use drover_rpc::methods::node::NodeStub;
use drover_rpc::methods::status::MemberList;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use ureq::http::StatusCode;

use self::bundle::Bundle;
use crate::api::{Api, Request};
use crate::commands::{alloc, node};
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
        let api = &api.or_namespace(Namespace::ALL);
        let (servers, nodes) = (self.servers(api)?, self.nodes(api)?);
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let mut interrupt = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
        let name = format!("drover-debug-{}", Timestamp::now().to_the_second()).replace(':', "");
        let bundle = Arc::new(Bundle::create(name, self.output.as_deref())?);
        let (server_count, node_count) =
            (Count(servers.len(), "server"), Count(nodes.len(), "node"));
        say!("Following {server_count} and {node_count} for {}", self.duration)?;

        let start = Instant::now();
        self.follow_streams(api, &bundle, &servers, &nodes);
        self.record(api, &bundle, "cluster", &SETTINGS)?;
        for number in 0.. {
            self.record_state(api, &bundle, &format!("interval/{number:04}"), &nodes)?;
            let next = (self.interval.to_std() * (number + 1)).min(self.duration.to_std());
            let pause = next.saturating_sub(start.elapsed());
            let is_interrupted =
                runtime.block_on(async { timeout(pause, interrupt.recv()).await.is_ok() });
            if is_interrupted || start.elapsed() >= self.duration.to_std() {
                break;
            }
        }
        let (path, missing) = bundle.finish()?;
        if missing > 0 {
            terminal::warnings(&format!(
                "it lacks {}; its errors.txt says why",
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
        let mut nodes: Vec<NodeStub> = api.at(&["nodes"]).switch("stale", self.stale).get()?;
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

    fn request<'a>(&self, api: &'a Api, route: &str) -> Request<'a> {
        api.at_encoded(format!("/v1/{route}")).switch("stale", self.stale).within(PATIENCE)
    }

    fn record(
        &self,
        api: &Api,
        bundle: &Bundle,
        folder: &str,
        parts: &[(&str, &str)],
    ) -> Result<()> {
        parts.iter().try_for_each(|(name, route)| {
            bundle.add_answer(&format!("{folder}/{name}.json"), self.request(api, route).read())
        })
    }

    fn record_state(
        &self,
        api: &Api,
        bundle: &Bundle,
        folder: &str,
        nodes: &[String],
    ) -> Result<()> {
        self.record(api, bundle, folder, &STATE)?;
        let health = self.request(api, "operator/autopilot/health");
        let health = health.read_despite(StatusCode::TOO_MANY_REQUESTS);
        bundle.add_answer(&format!("{folder}/health.json"), health)?;
        nodes.iter().try_for_each(|id| {
            let stats = self.request(api, "client/stats").with("node_id", id).read();
            bundle.add_answer(&format!("{folder}/node-{id}.json"), stats)
        })
    }

    /// Each stream gets a thread, which ends with the process.
    fn follow_streams(
        &self,
        api: &Api,
        bundle: &Arc<Bundle>,
        servers: &[String],
        nodes: &[String],
    ) {
        let spawn = |file: String, follow: Box<Follower>| {
            let (api, bundle) = (api.clone(), bundle.clone());
            thread::spawn(move || {
                let outcome = follow(&api, &|line| bundle.append(&file, line));
                outcome.unwrap_or_else(|error| bundle.note_error(&file, &error));
            });
        };
        let servers = servers.iter().map(|name| ("server", name, self.log_level.to_lowercase()));
        for (kind, id, level) in servers.chain(nodes.iter().map(|id| ("node", id, "info".into()))) {
            let (file, id) = (format!("{kind}/{}.log", id.replace('/', "_")), id.clone());
            spawn(
                file,
                Box::new(move |api, write| {
                    let log = api.at(&["agent", "monitor"]).with(&format!("{kind}_id"), &id);
                    follow_log(log.with("log_level", &level), write)
                }),
            );
        }
        let topics = self.event_topic.iter().filter(|topic| *topic != "none");
        let topics =
            Vec::from_iter(topics.map(|it| if it == "all" { "*".into() } else { it.clone() }));
        let index = self.event_index.filter(|index| *index > 0).unwrap_or(FROM_NOW);
        if !topics.is_empty() {
            spawn(
                "cluster/events.jsonl".to_owned(),
                Box::new(move |api, write| {
                    let stream = api.at(&["event", "stream"]).with("index", index);
                    follow_events(
                        topics.iter().fold(stream, |it, topic| it.with("topic", topic)),
                        write,
                    )
                }),
            );
        }
    }
}

type WriteLine<'a> = &'a dyn Fn(&str) -> Result<()>;
type Follower = dyn Fn(&Api, WriteLine) -> Result<()> + Send;

fn follow_log(log: Request, write: WriteLine) -> Result<()> {
    const MAX_LINE_BYTES: usize = 1 << 20;
    let mut unfinished = Vec::new();
    for frame in alloc::frames(log, None)? {
        unfinished.extend(frame?);
        let whole = unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines = Vec::from_iter(unfinished.drain(..whole));
        String::from_utf8_lossy(&lines).lines().try_for_each(|line| write(&redact::text(line)))?;
        ensure!(unfinished.len() <= MAX_LINE_BYTES, "a line is longer than 1 MiB");
    }
    Ok(())
}

fn follow_events(stream: Request, write: WriteLine) -> Result<()> {
    for line in stream.stream(None)? {
        let mut line = line.context("the stream ended early")?.json;
        redact::json(&mut line);
        for event in line["Events"].as_array().into_iter().flatten() {
            write(&event.to_string())?;
        }
    }
    Ok(())
}
