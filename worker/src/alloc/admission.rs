//! Finds what an allocation needs and this worker lacks.

use drover_model::{Extra, Node, Service, ServiceProvider, Task};
use serde_json::Value;

use crate::alloc_dir::is_task_name;
use crate::assignment::Assignment;
use crate::blocks::{ServiceBlock, TaskBlocks};
use crate::driver::RAW_EXEC;

/// The node's `drover.unsupported` attribute. Drover's scheduler keeps groups that use any of these
/// away, and other attributes that the node lacks do the same for drivers and volumes.
pub const UNSUPPORTED: &str =
    "artifacts,consul,https checks,network isolation,secrets,some template functions,vault";

/// The fields of a task that only a stock client acts on, with the blocks that they come from.
const TASK_BLOCKS: [(&str, &str); 6] = [
    ("Artifacts", "artifact"),
    ("VolumeMounts", "volume_mount"),
    ("Vault", "vault"),
    ("Secrets", "secret"),
    ("CSIPluginConfig", "csi_plugin"),
    ("Schedule", "schedule"),
];

/// Why the allocation cannot run here, if it cannot.
pub fn refusal(assignment: &Assignment, node: &Node) -> Option<String> {
    let group = assignment.group()?;
    if let Some(task) = group.tasks.iter().find(|task| !is_task_name(&task.name)) {
        return Some(format!("the task name {:?} cannot be a directory's name", task.name));
    }
    if let Some(error) = group.tasks.iter().find_map(|task| TaskBlocks::of(task).err()) {
        return Some(error);
    }
    let mut modes = group.networks.iter().map(|network| network.mode.as_str());
    let lacking = (modes.find(|mode| !matches!(*mode, "" | "host")))
        .map(|mode| format!("the network mode {mode:?}"))
        .or_else(|| group.services.iter().find_map(lacking_for_service))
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
    let blocks = TASK_BLOCKS.iter().filter(|(field, _)| has(&task.extra, field));
    let mut lacking = blocks.map(|(_, name)| format!("the {name:?} block"));
    lacking.next().or_else(|| task.services.iter().find_map(lacking_for_service))
}

fn lacking_for_service(service: &Service) -> Option<String> {
    if service.provider == ServiceProvider::Consul {
        return Some(format!("Consul, the provider of the service {:?},", service.name));
    }
    let checks = ServiceBlock::of(service).ok()?.checks;
    checks.iter().any(|check| check.protocol == "https").then(|| "an HTTPS check".to_owned())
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
