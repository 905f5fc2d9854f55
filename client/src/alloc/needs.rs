//! Finds what an allocation needs and this worker lacks.

use drover_model::{Extra, Node, Task};
use serde_json::Value;

use super::RAW_EXEC;
use super::dir::is_task_name;
use crate::assignment::Assignment;

/// The fields of a task that only a stock client acts on, with the blocks that they come from.
const TASK_BLOCKS: [(&str, &str); 9] = [
    ("Templates", "template"),
    ("Artifacts", "artifact"),
    ("VolumeMounts", "volume_mount"),
    ("Vault", "vault"),
    ("Secrets", "secret"),
    ("Identities", "identity"),
    ("DispatchPayload", "dispatch_payload"),
    ("CSIPluginConfig", "csi_plugin"),
    ("Schedule", "schedule"),
];

/// Why the allocation cannot run here, if it cannot.
pub fn refusal(assignment: &Assignment, node: &Node) -> Option<String> {
    let group = assignment.group()?;
    if let Some(task) = group.tasks.iter().find(|task| !is_task_name(&task.name)) {
        return Some(format!("the task name {:?} cannot be a directory's name", task.name));
    }
    let mut modes = group.networks.iter().map(|network| network.mode.as_str());
    let lacking = (modes.find(|mode| !matches!(*mode, "" | "host")))
        .map(|mode| format!("the network mode {mode:?}"))
        .or_else(|| (!group.services.is_empty()).then(|| block("service")))
        .or_else(|| group.volumes.values().any(|v| v.kind == "csi").then(|| "a CSI volume".into()))
        .or_else(|| group.tasks.iter().find_map(lacking_for));
    if let Some(lacking) = lacking {
        return Some(format!("{lacking} is not supported by the built-in worker"));
    }
    let enabled = node.drivers.get(RAW_EXEC).is_some_and(|driver| driver.detected);
    (!enabled).then(|| format!("the driver {RAW_EXEC:?} is disabled on this node"))
}

fn lacking_for(task: &Task) -> Option<String> {
    if task.driver != RAW_EXEC {
        return Some(format!("the driver {:?}", task.driver));
    }
    if !task.services.is_empty() {
        return Some(block("service"));
    }
    // Every task has a default identity, which matters only if the task is to be given it.
    let identity = task.extra.get("Identity");
    if identity.is_some_and(|identity| identity["Env"] == true || identity["File"] == true) {
        return Some(block("identity"));
    }
    TASK_BLOCKS.iter().find(|(field, _)| has(&task.extra, field)).map(|(_, name)| block(name))
}

fn has(fields: &Extra, name: &str) -> bool {
    match fields.get(name) {
        Some(Value::Array(items)) => !items.is_empty(),
        Some(Value::Object(members)) => !members.is_empty(),
        _ => false,
    }
}

fn block(name: &str) -> String {
    format!("the {name:?} block")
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
            (task("Templates", json!([])), None),
            (task("Identity", json!({"Env": false})), None),
            (task("Identity", json!({"File": true})), Some(r#"the "identity" block is not"#)),
            (task("Templates", json!([{}])), Some(r#"the "template" block is not"#)),
            (task("Driver", json!("docker")), Some(r#"the driver "docker" is not"#)),
            (task("Name", json!("..")), Some(r#"the task name ".." cannot"#)),
            (json!({"Networks": [{"Mode": "bridge"}]}), Some(r#"the network mode "bridge""#)),
            (json!({"Services": [{}]}), Some(r#"the "service" block"#)),
        ] {
            let refusal = refusal(&assignment(group), &node);
            assert_eq!(refusal.is_some(), expected.is_some(), "{refusal:?}");
            assert!(refusal.unwrap_or_default().starts_with(expected.unwrap_or_default()));
        }
    }
}
