//! Small nodes, jobs and commands for this crate's tests.

use std::sync::Arc;

use drover_model::{EvalId, Id, Job, JobKey, Node, NodeId, Timestamp, from_json};
use serde_json::{Value, json};

use crate::{Command, Proposal};

/// An ID whose text ends in `number`.
pub fn id<T: Id>(number: u64) -> T {
    T::from_bits(number.into())
}

fn with(mut base: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { panic!("{changes} is not an object") };
    base.as_object_mut().unwrap().extend(changes);
    base
}

/// A ready node in `dc1`, with `changes` to its fields.
pub fn node(number: u64, changes: Value) -> Arc<Node> {
    let id: NodeId = id(number);
    let base = json!({
        "ID": id, "SecretID": id, "Name": format!("n{number}"), "Datacenter": "dc1",
        "Status": "ready", "Attributes": {"kernel.name": "linux"},
        "NodeResources": {"Memory": {"MemoryMB": 4096}},
    });
    let mut node: Node = from_json(with(base, changes)).unwrap();
    node.admit().unwrap();
    Arc::new(node)
}

/// Reads `web` or `web@namespace`.
pub fn key(name: &str) -> JobKey {
    let (id, namespace) = name.split_once('@').unwrap_or((name, "default"));
    JobKey::new(namespace, id)
}

/// A service job in `dc1` with the group `g`, and `changes` to its fields.
pub fn job(name: &str, changes: Value) -> Arc<Job> {
    let JobKey { namespace, id } = key(name);
    let base = json!({
        "ID": id, "Namespace": namespace, "Priority": 50, "Datacenters": ["dc1"],
        "NodePool": "default",
        "TaskGroups": [{"Name": "g", "Count": 1, "ReschedulePolicy": {"Unlimited": true}}],
    });
    Arc::new(from_json(with(base, changes)).unwrap())
}

pub fn register(name: &str, changes: Value) -> Command {
    Command::RegisterJob {
        job: job(name, changes),
        source: None,
        enforce_index: None,
        eval_priority: None,
        preserve: None,
    }
}

pub fn stop(name: &str, purge: bool) -> Command {
    Command::StopJob { job: key(name), purge, no_shutdown_delay: false, eval_priority: None }
}

/// The `number`th proposal of a history, made `number` seconds into it.
pub fn proposal(number: u64, command: Command) -> Proposal {
    let at = Timestamp::from_unix_secs(1_700_000_000 + number as i64);
    Proposal { at, seed: EvalId::from_bits(u128::from(number + 1) << 64), command }
}
