//! What most tests ask of the API.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{Api, Job, eventually, until};

/// A server in Raft's configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RaftPeer {
    pub id: String,
    pub address: String,
    pub leader: bool,
    pub voter: bool,
}

impl Api {
    /// Registers a job, and gives the reply.
    #[track_caller]
    pub fn run(&self, job: &Job) -> Value {
        self.put("/v1/jobs", &job.request()).json()
    }

    /// Waits until this server's own state holds each of these jobs.
    #[track_caller]
    pub fn await_jobs(&self, ids: &[impl AsRef<str>]) {
        until(&format!("{} jobs in the server's own state", ids.len()), || {
            let jobs = self.read("/v1/jobs?stale").map(items).unwrap_or_default();
            let held: BTreeSet<_> = jobs.iter().map(|job| text(&job["ID"])).collect();
            ids.iter().all(|id| held.contains(id.as_ref()))
        });
    }

    /// Waits until a job has a blocked evaluation, and gives its ID.
    #[track_caller]
    pub fn await_blocked(&self, job: &str) -> String {
        eventually(&format!("a blocked evaluation of {job}"), || {
            let evals = items(self.read(&format!("/v1/job/{job}/evaluations"))?);
            Some(text(&evals.iter().find(|eval| eval["Status"] == "blocked")?["ID"]))
        })
    }

    /// Waits until exactly `count` of a job's allocations have this client status, and gives them.
    #[track_caller]
    pub fn await_allocs(&self, job: &str, status: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} {status} allocations of {job}"), || {
            let mut allocs = items(self.read(&format!("/v1/job/{job}/allocations"))?);
            allocs.retain(|alloc| alloc["ClientStatus"] == status);
            (allocs.len() == count).then_some(allocs)
        })
    }

    /// Waits until one of a job's allocations has this client status, and gives its ID.
    #[track_caller]
    pub fn await_alloc(&self, job: &str, status: &str) -> String {
        text(&self.await_allocs(job, status, 1)[0]["ID"])
    }

    /// Waits until the node of this name has this status, and gives its ID.
    #[track_caller]
    pub fn await_node(&self, name: &str, status: &str) -> String {
        eventually(&format!("node {name} to be {status}"), || {
            let nodes = items(self.read("/v1/nodes")?);
            let node =
                nodes.iter().find(|node| node["Name"] == name && node["Status"] == status)?;
            Some(text(&node["ID"]))
        })
    }

    /// The leader's RPC address, if this server knows one.
    pub fn leader(&self) -> Option<String> {
        Some(text(&self.read("/v1/status/leader?stale")?)).filter(|leader| !leader.is_empty())
    }

    /// The cluster that this server belongs to, if any.
    #[track_caller]
    pub fn cluster_id(&self) -> Option<String> {
        let agent = self.get("/v1/agent/self").json();
        agent["member"]["Tags"]["cluster_id"].as_str().map(str::to_owned)
    }

    /// A number of `stats.raft`, such as `term`.
    #[track_caller]
    pub fn raft_stat(&self, name: &str) -> u64 {
        text(&self.get("/v1/agent/self").json()["stats"]["raft"][name]).parse().expect("a number")
    }

    /// Each member as `name.region status`, in order.
    #[track_caller]
    pub fn members(&self) -> Vec<String> {
        let members = items(self.get("/v1/agent/members").json()["Members"].take());
        let line =
            |member: &Value| format!("{} {}", text(&member["Name"]), text(&member["Status"]));
        let mut lines: Vec<_> = members.iter().map(line).collect();
        lines.sort();
        lines
    }

    /// Waits for a line of [`members`](Self::members), such as `s2.global failed`.
    #[track_caller]
    pub fn await_member(&self, line: &str) {
        until(&format!("member {line}"), || self.members().iter().any(|member| member == line));
    }

    /// Raft's servers by member name, as the leader has them. Two of one name give `None`.
    pub fn raft_peers(&self) -> Option<BTreeMap<String, RaftPeer>> {
        let servers = items(self.read("/v1/operator/raft/configuration")?["Servers"].take());
        let peer = |server: &Value| RaftPeer {
            id: text(&server["ID"]),
            address: text(&server["Address"]),
            leader: server["Leader"] == true,
            voter: server["Voter"] == true,
        };
        let peers: BTreeMap<_, _> = servers.iter().map(|s| (text(&s["Node"]), peer(s))).collect();
        (peers.len() == servers.len()).then_some(peers)
    }

    /// Waits until Raft has `count` servers, all of them voters.
    #[track_caller]
    pub fn await_voters(&self, count: usize) -> BTreeMap<String, RaftPeer> {
        eventually(&format!("{count} voters"), || {
            let peers = self.raft_peers()?;
            (peers.len() == count && peers.values().all(|peer| peer.voter)).then_some(peers)
        })
    }
}

/// The elements of what must be a JSON array.
#[track_caller]
pub fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        other => panic!("{other} is no array"),
    }
}

/// What must be a JSON string.
#[track_caller]
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => panic!("{other} is no string"),
    }
}
