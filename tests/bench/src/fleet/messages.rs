//! Requests with every field that a stock client sends, and the parts of replies that are used.
//!
//! Drover's own types would send less than a client does, and cost more to decode.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use drover_model::{AllocId, ClientStatus, Index, NodeId, NodeSecret, Span, Time, Timestamp};
use drover_rpc::Body;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::machine::Description;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Register {
    pub node: Description,
}

pub fn heartbeat(node: NodeId) -> Body {
    Body::encode(&json!({
        "NodeID": node, "Status": "ready", "ForceIdentityRenewal": false, "NodeEvent": null,
        "IdentitySigningKeyID": "", "UpdatedAt": 0, "IdempotencyToken": "",
    }))
}

/// Only a client's first must not be stale.
pub fn watch(node: NodeId, secret: NodeSecret, after: Index) -> Body {
    Body::encode(&json!({"NodeID": node, "SecretID": secret})).merged(&query(after))
}

pub fn fetch(allocs: &[AllocId], after: Index) -> Body {
    Body::encode(&BTreeMap::from([("AllocIDs", allocs)])).merged(&query(after))
}

pub fn watch_service(name: &str, after: Index) -> Body {
    Body::encode(&json!({"ServiceName": name, "Choose": ""})).merged(&query(after))
}

pub fn instance(node: NodeId, alloc: AllocId, job: &str, name: &str, port: u16) -> Value {
    json!({
        "ID": format!("_nomad-task-{alloc}-group-main-{name}-http"), "ServiceName": name,
        "Namespace": "default", "NodeID": node, "Datacenter": "dc1", "JobID": job, "AllocID": alloc,
        "Tags": ["http", "traefik.enable=true"], "Address": "10.0.0.1", "Port": port,
        "CreateIndex": 0, "ModifyIndex": 0,
    })
}

fn query(after: Index) -> Body {
    static FIXED: LazyLock<Body> = LazyLock::new(|| {
        Body::encode(&json!({
            "MaxQueryTime": Span::secs(300), "Filter": "", "NextToken": "", "PerPage": 0,
            "Prefix": "", "Reverse": false,
        }))
    });
    Body::encode(&json!({"MinQueryIndex": after, "AllowStale": after > 0})).merged(&FIXED)
}

/// The fields that every request has.
pub fn credentials(token: &str) -> Body {
    Body::encode(
        &json!({"AuthToken": token, "Region": "global", "Namespace": "", "Forwarded": false}),
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Lease {
    #[serde(rename = "HeartbeatTTL")]
    pub ttl: Span,
    pub servers: Vec<Server>,
    pub signed_identity: Option<String>,
    /// Above zero if the server changed the node's status.
    pub node_modify_index: Index,
}

#[derive(Deserialize)]
pub struct Server {
    #[serde(rename = "RPCAdvertiseAddr")]
    pub address: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Assignments {
    pub index: Index,
    pub allocs: Option<HashMap<AllocId, Index>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Indexed {
    pub index: Index,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Fetched {
    pub allocs: Vec<Alloc>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Alloc {
    #[serde(rename = "ID")]
    pub id: AllocId,
    #[serde(rename = "JobID")]
    pub job_id: String,
    pub alloc_modify_index: Index,
    pub desired_status: String,
    task_group: String,
    job: Job,
    signed_identities: Option<HashMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Job {
    task_groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    name: String,
    tasks: Vec<IgnoredAny>,
}

impl Alloc {
    /// Whether it came with its group, and with an identity for each task.
    pub fn is_whole(&self) -> bool {
        let group = self.job.task_groups.iter().find(|group| group.name == self.task_group);
        let identities = self.signed_identities.as_ref().map_or(0, HashMap::len);
        group.is_some_and(|group| identities > 0 && identities == group.tasks.len())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Report<'a> {
    #[serde(rename = "ID")]
    id: AllocId,
    #[serde(rename = "NodeID")]
    node_id: NodeId,
    client_status: ClientStatus,
    client_description: &'a str,
    network_status: &'a Value,
    task_states: BTreeMap<&'a str, &'a TaskState<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TaskState<'a> {
    state: &'a str,
    failed: bool,
    restarts: u64,
    paused: &'a str,
    started_at: Time,
    finished_at: Time,
    last_restart: Time,
    events: Vec<Event<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Event<'a> {
    time: Timestamp,
    #[serde(flatten)]
    rest: &'a Value,
}

/// A task that ran to its end has all of these, and one that runs has all but the last.
static EVENTS: LazyLock<[Value; 4]> = LazyLock::new(|| {
    let setup = "Building Task Directory";
    let exit = json!({"exit_code": "0", "signal": "0", "oom_killed": "false"});
    [
        event("Received", "Task received by client", "", json!({})),
        event("Task Setup", setup, setup, json!({"message": setup})),
        event("Started", "Task started by client", "", json!({})),
        event("Terminated", "Exit Code: 0", "", exit),
    ]
});

fn event(kind: &str, shown: &str, message: &str, details: Value) -> Value {
    json!({
        "Type": kind, "DisplayMessage": shown, "Message": message, "Details": details,
        "DiskLimit": 0, "DownloadError": "", "DriverError": "", "DriverMessage": "", "ExitCode": 0,
        "FailedSibling": "", "FailsTask": false, "GenericSource": "", "KillError": "",
        "KillReason": "", "KillTimeout": 0, "RestartReason": "", "SetupError": "", "Signal": 0,
        "StartDelay": 0, "TaskSignal": "", "TaskSignalReason": "", "ValidationError": "",
        "VaultError": "",
    })
}

/// Says that each allocation is running, or complete.
pub fn update(node_id: NodeId, allocs: &[AllocId], client_status: ClientStatus) -> Body {
    let (now, runs) = (Timestamp::now(), client_status == ClientStatus::Running);
    let events = EVENTS.iter().take(if runs { 3 } else { 4 });
    let task = TaskState {
        state: if runs { "running" } else { "dead" },
        failed: false,
        restarts: 0,
        paused: "",
        started_at: Time(now),
        finished_at: if runs { Time::default() } else { Time(now) },
        last_restart: Time::default(),
        events: events.map(|rest| Event { time: now, rest }).collect(),
    };
    let network = json!({"Address": "", "AddressIPv6": "", "DNS": null, "InterfaceName": ""});
    let reports = allocs.iter().map(|&id| Report {
        id,
        node_id,
        client_status,
        client_description: if runs { "Tasks are running" } else { "All tasks have completed" },
        network_status: &network,
        task_states: [("main", &task)].into(),
    });
    Body::encode(&BTreeMap::from([("Alloc", Vec::from_iter(reports))]))
}
