//! Refuses an allocation that needs something this worker does not have. Drover's scheduler rarely
//! sends one, but Nomad's knows nothing of the worker's features.

use drover_model::{Extra, Node, Task, WorkerFeature};
use serde_json::Value;

use crate::alloc_dir::is_task_name;
use crate::assignment::Assignment;
use crate::blocks::TaskBlocks;
use crate::fingerprint::FEATURES;

/// The fields of a task that only a stock client acts on, with the blocks that they come from.
const STOCK_CLIENT_BLOCKS: [(&str, &str); 3] =
    [("VolumeMounts", "volume_mount"), ("CSIPluginConfig", "csi_plugin"), ("Schedule", "schedule")];

/// Why the allocation cannot run here, if it cannot.
pub fn refusal(assignment: &Assignment, node: &Node) -> Option<String> {
    let group = assignment.group()?;
    if let Some(task) = group.tasks.iter().find(|task| !is_task_name(&task.name)) {
        return Some(format!("the task name {:?} cannot be a directory's name", task.name));
    }
    if let Some(error) = group.tasks.iter().find_map(|task| TaskBlocks::of(task).err()) {
        return Some(error);
    }
    let mut missing = WorkerFeature::ALL.iter().filter(|feature| !FEATURES.contains(feature));
    let unsupported = (missing.find_map(|feature| feature.first_use(group)))
        .or_else(|| group.volumes.values().any(|v| v.kind == "csi").then(|| "a CSI volume".into()))
        .or_else(|| group.tasks.iter().find_map(|task| unsupported_in(task, node)));
    if let Some(what) = unsupported {
        return Some(format!("{what} is not supported by the built-in worker"));
    }
    let is_disabled = |task: &&Task| node.drivers.get(&task.driver).is_some_and(|it| !it.detected);
    let task = group.tasks.iter().find(is_disabled)?;
    Some(format!("the driver {:?} is disabled on this node", task.driver))
}

fn unsupported_in(task: &Task, node: &Node) -> Option<String> {
    if !node.drivers.contains_key(&task.driver) {
        return Some(format!("the driver {:?}", task.driver));
    }
    let (_, name) = STOCK_CLIENT_BLOCKS.iter().find(|(field, _)| has(&task.extra, field))?;
    Some(format!("the {name:?} block"))
}

fn has(fields: &Extra, name: &str) -> bool {
    match fields.get(name) {
        Some(Value::Array(items)) => !items.is_empty(),
        Some(Value::Object(members)) => !members.is_empty(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use drover_model::from_json;
    use serde_json::json;

    use super::*;
    use crate::testing::assignment;

    #[test]
    fn what_is_lacking_is_named() {
        let node: Node = from_json(json!({"Drivers": {"raw_exec": {"Detected": true}}})).unwrap();
        let task = |field: &str, value: Value| json!({"Tasks": [{"Name": "t", field: value}]});
        for (group, expected) in [
            (task("Artifacts", json!([])), None),
            (task("Artifacts", json!([{}])), Some(r#"the "artifact" block is not"#)),
            (task("Vault", json!({"Role": "r"})), Some(r#"the "vault" block is not"#)),
            (task("Templates", json!([{"Splay": "x"}])), Some("cannot read the job: Templates")),
            (task("Services", json!([{"Provider": "nomad"}])), None),
            (task("Driver", json!("docker")), Some(r#"the driver "docker" is not"#)),
            (task("Name", json!("..")), Some(r#"the task name ".." cannot"#)),
            (json!({"Networks": [{"Mode": "bridge"}]}), Some(r#"the network mode "bridge""#)),
            (json!({"Services": [{}]}), Some("Consul, the provider of the service")),
        ] {
            let refusal = refusal(&assignment(group), &node);
            assert_eq!(refusal.is_some(), expected.is_some(), "{refusal:?}");
            assert!(refusal.unwrap_or_default().starts_with(expected.unwrap_or_default()));
        }
    }
}
