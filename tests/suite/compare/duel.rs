//! Does everything twice, and holds the two outcomes to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_model::{ClientStatus, Node, from_json};
use drover_tests::{Config, Job, Response, SimNode, assert_contains, items, repository, text};
use serde_json::{Value, json};

use super::facts::{self, Facts};
use super::side::Side;

/// The two work at their own pace, so only a difference that lasts this long is one.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// For how many polls nothing may change before an agreement counts.
const QUIET_POLLS: usize = 4;

pub struct Duel {
    /// Nomad, then Drover.
    sides: [Side; 2],
    nodes: BTreeMap<String, Node>,
    silent: BTreeSet<String>,
    /// The nodes' verdict on a version of any job, where it is not "healthy".
    pub health: BTreeMap<u64, Option<bool>>,
    /// Whether the scenario leaves no choice of node to chance.
    pub compares_nodes: bool,
    /// Parts of the lines that may differ, and whether any has.
    excused: Vec<(&'static str, bool)>,
}

impl Duel {
    pub fn start(ttl: &str) -> Self {
        let settings =
            format!("server {{\n min_heartbeat_ttl = {ttl:?}\n event_buffer_size = 1000\n}}");
        let configs = [Config::stock_server("nomad"), Config::server("drover")];
        Self {
            sides: configs.map(|config| Side::spawn(config, &settings)).map(Side::new),
            nodes: BTreeMap::new(),
            silent: BTreeSet::new(),
            health: BTreeMap::new(),
            compares_nodes: false,
            excused: Vec::new(),
        }
    }

    /// Lets the lines that contain `part` differ, for a reason that the manual gives.
    #[track_caller]
    pub fn excuse(&mut self, part: &'static str, documented: &str) {
        assert_documented(documented);
        self.excused.push((part, false));
    }

    pub fn finish(mut self) {
        self.agree(&[]);
        self.excused.retain(|(_, used)| !used);
        assert_eq!(self.excused, [], "these no longer differ");
    }

    pub fn nodes(&mut self, names: &str) {
        names.split(' ').for_each(|name| self.node(name, json!({})));
    }

    /// Registers a node of 4,000 MHz and 4,096 MB, with `changes` laid over it.
    pub fn node(&mut self, name: &str, changes: Value) {
        let mut node = json!(SimNode::new(name, &self.sides[1].server).node);
        let cores = [0, 1].map(|id| json!({"ID": id, "BaseSpeed": SimNode::CPU_MHZ / 2}));
        let host = json!({"Mode": "host", "Device": "lo", "IP": "127.0.0.1", "MBits": 1000});
        let resources = json!({"Networks": [host], "Processors": {"Topology": {"Cores": cores}}});
        lay_over(&mut node, json!({"NodeResources": resources}));
        lay_over(&mut node, changes);
        let node: Node = from_json(node).expect("a node");
        self.sides.iter().for_each(|side| side.register(&node));
        self.nodes.insert(name.to_owned(), node);
    }

    pub fn node_path(&self, name: &str, action: &str) -> String {
        format!("/v1/node/{}/{action}", self.nodes[name].id)
    }

    /// The node sends nothing until it is revived.
    pub fn silence(&mut self, name: &str) {
        self.silent.insert(name.to_owned());
    }

    pub fn revive(&mut self, name: &str) {
        self.silent.remove(name);
    }

    /// Ends the job's running allocation that comes first by name and node.
    #[track_caller]
    pub fn end(&mut self, job: &str, status: ClientStatus) {
        for side in &self.sides {
            let mut allocs = side.allocs();
            allocs.retain(|alloc| alloc["JobID"] == job && alloc["ClientStatus"] == "running");
            let first = allocs.iter().min_by_key(|a| (text(&a["Name"]), text(&a["NodeName"])));
            let alloc = first.expect("a running allocation");
            side.report(&self.nodes[&text(&alloc["NodeName"])], alloc, status, None);
        }
    }

    /// Submits a job, and waits for an outcome with the `expected` lines.
    #[track_caller]
    pub fn run(&mut self, job: &Job, expected: &[&str]) {
        self.put("/v1/jobs", job.request());
        self.agree(expected);
    }

    #[track_caller]
    pub fn configure(&mut self, config: Value) {
        self.put("/v1/operator/scheduler/configuration", config);
    }

    #[track_caller]
    pub fn put(&mut self, path: &str, body: Value) {
        self.ask("PUT", path, &body).iter().for_each(|reply| drop(reply.json()));
    }

    #[track_caller]
    pub fn delete(&mut self, path: &str) {
        self.ask("DELETE", path, &Value::Null).iter().for_each(|reply| drop(reply.json()));
    }

    /// Acts on the job's latest deployment, with a verb such as `promote`.
    #[track_caller]
    pub fn steer(&mut self, job: &str, verb: &str, body: Value) {
        for Side { api, .. } in &self.sides {
            let deployments = items(api.get(&format!("/v1/job/{job}/deployments")).json());
            let latest = deployments.iter().max_by_key(|it| it["CreateIndex"].as_u64());
            let (id, mut body) = (&latest.expect("a deployment")["ID"], body.clone());
            body["DeploymentID"] = id.clone();
            api.put(&format!("/v1/deployment/{verb}/{}", text(id)), &body).json();
        }
    }

    /// Both must refuse, and say all these words.
    #[track_caller]
    pub fn refused(&mut self, method: &str, path: &str, body: Value, words: &[&str]) {
        for reply in self.ask(method, path, &body) {
            assert_ne!(reply.status, 200, "{method} {path} gave {}", reply.text);
            words.iter().for_each(|part| assert_contains!(reply.text, part));
        }
    }

    /// For a request that only Nomad takes, for a reason that the manual gives.
    #[track_caller]
    pub fn only_drover_refuses(&mut self, path: &str, body: Value, words: &str, documented: &str) {
        assert_documented(documented);
        let [nomad, drover] = self.ask("PUT", path, &body);
        assert_eq!(nomad.status, 200, "{}", nomad.text);
        assert_contains!(drover.text, words);
    }

    /// Compares one part of two replies, such as `/Diff`.
    #[track_caller]
    pub fn same(
        &mut self,
        method: &str,
        path: &str,
        body: Value,
        pointer: &str,
        expected: &[&str],
    ) {
        let facts = self.ask(method, path, &body).map(|reply| {
            let mut lines = Vec::new();
            facts::settings(
                &mut lines,
                pointer,
                reply.json().pointer(pointer).unwrap_or(&Value::Null),
            );
            facts::counted(lines)
        });
        let faults = self.faults(&facts, expected);
        assert!(faults.is_empty(), "{method} {path}:\n{}", faults.join("\n"));
        self.note_excuses(&facts);
    }

    /// Compares all the events so far. A scenario can do so once.
    #[track_caller]
    pub fn same_events(&mut self, expected: &[&str]) {
        let facts = self.sides.each_ref().map(|side| super::events::histories(side.api));
        let faults = self.faults(&facts, expected);
        assert!(faults.is_empty(), "\n{}", faults.join("\n"));
        self.note_excuses(&facts);
    }

    fn ask(&self, method: &str, path: &str, body: &Value) -> [Response; 2] {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.sides.each_ref().map(|side| side.api.request(method, path, &body).expect("an answer"))
    }

    /// Lets the nodes work until both servers are at rest with the same facts, among them one that
    /// contains each of `expected`.
    #[track_caller]
    pub fn agree(&mut self, expected: &[&str]) {
        let deadline = Instant::now() + PATIENCE;
        let (mut latest, mut quiet) = (<[Facts; 2]>::default(), 0);
        while quiet < QUIET_POLLS {
            sleep(POLL_INTERVAL);
            let nodes =
                Vec::from_iter(self.nodes.values().filter(|it| !self.silent.contains(&it.name)));
            let health = |version| self.health.get(&version).copied().unwrap_or(Some(true));
            let seen = self.sides.each_ref().map(|side| {
                let reported = side.obey(&nodes, health);
                facts::gather(side.api, self.compares_nodes).filter(|_| !reported)
            });
            let mut faults = vec!["a server does not come to rest".to_owned()];
            if let [Some(nomad), Some(drover)] = seen {
                let facts = [nomad, drover];
                faults = self.faults(&facts, expected);
                quiet = if facts == latest { quiet } else { 0 };
                latest = facts;
            }
            quiet = if faults.is_empty() { quiet + 1 } else { 0 };
            assert!(faults.is_empty() || Instant::now() < deadline, "\n{}", faults.join("\n"));
        }
        self.note_excuses(&latest);
    }

    fn faults(&self, [nomad, drover]: &[Facts; 2], expected: &[&str]) -> Vec<String> {
        let counts = |line: &&String| !self.excused.iter().any(|(part, _)| line.contains(part));
        let nomads =
            nomad.difference(drover).filter(counts).map(|line| format!("only Nomad:  {line}"));
        let drovers =
            drover.difference(nomad).filter(counts).map(|line| format!("only Drover: {line}"));
        let missing =
            expected.iter().filter(|part| !drover.iter().any(|line| line.contains(**part)));
        nomads.chain(drovers).chain(missing.map(|part| format!("expected:    {part}"))).collect()
    }

    fn note_excuses(&mut self, [nomad, drover]: &[Facts; 2]) {
        for (part, used) in &mut self.excused {
            *used |= nomad.symmetric_difference(drover).any(|line| line.contains(*part));
        }
    }
}

#[track_caller]
fn assert_documented(words: &str) {
    let manual = fs::read_to_string(repository("docs/compatibility.md")).expect("the manual");
    assert!(manual.contains(words), "docs/compatibility.md lacks {words:?}");
}

fn lay_over(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            for (key, change) in changes {
                lay_over(base.entry(key).or_insert(Value::Null), change);
            }
        }
        (base, changes) => *base = changes,
    }
}
