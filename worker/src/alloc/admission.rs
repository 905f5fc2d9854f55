//! Refuses an allocation that needs something this worker does not have. Drover's scheduler rarely
//! sends one, but Nomad's knows nothing of the worker's features.

use drover_model::{ClientStatus, Node, Task, WorkerFeature};

use crate::alloc_dir::is_task_name;
use crate::assignment::Assignment;

/// Why an allocation of which this node has no record cannot run here, if it cannot.
pub fn refusal(assignment: &Assignment, node: &Node) -> Option<String> {
    // A restore brings back allocations that have ended and been forgotten since.
    if assignment.job.is_step_run() && assignment.client_status != ClientStatus::Pending {
        return Some("the step may have run already, and is tried only once".to_owned());
    }
    let group = assignment.group()?;
    if let Some(task) = group.tasks.iter().find(|task| !is_task_name(&task.name)) {
        return Some(format!("the task name {:?} cannot be a directory's name", task.name));
    }
    let has = WorkerFeature::advertised_by(node)?;
    let mut missing = WorkerFeature::ALL.iter().filter(|feature| !has(**feature));
    let unsupported = (missing.find_map(|feature| feature.first_use(group)))
        .or_else(|| group.csi_requests().next().map(|_| "a CSI volume".into()))
        .or_else(|| group.max_run_duration().map(|_| "max_run_duration".into()))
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
    if task.templates.iter().any(|template| template.runs_script_on_first_render()) {
        return Some("run_on_first_render".to_owned());
    }
    let for_stock_clients = [
        (!task.volume_mounts.is_empty() && !task.is_contained(), "volume_mount"),
        (task.schedule.is_some(), "schedule"),
    ];
    let (_, name) = for_stock_clients.into_iter().find(|(is_used, _)| *is_used)?;
    Some(format!("the {name:?} block"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use drover_model::{RUN_JOB_META, TaskGroup, from_json};
    use serde_json::{Value, json};

    use super::*;
    use crate::fingerprint::FEATURES;
    use crate::testing::assignment;

    #[test]
    fn a_step_that_may_have_run_is_not_started_afresh() {
        let mut assignment = assignment(json!({}));
        assignment.client_status = ClientStatus::Unknown;
        assert_eq!(refusal(&assignment, &Node::default()), None);
        assignment.job.meta.insert(RUN_JOB_META.to_owned(), "web".to_owned());
        assert!(refusal(&assignment, &Node::default()).unwrap().contains("only once"));
        assignment.client_status = ClientStatus::Pending;
        assert_eq!(refusal(&assignment, &Node::default()), None);
    }

    #[test]
    fn what_is_lacking_is_named() {
        let mut node: Node =
            from_json(json!({"Drivers": {"raw_exec": {"Detected": true}}})).unwrap();
        node.attributes = BTreeMap::from(WorkerFeature::attributes(FEATURES)).into();
        let task = |field: &str, value: Value| json!({"Tasks": [{"Name": "t", field: value}]});
        let mistyped = from_json::<TaskGroup>(task("Templates", json!([{"Splay": "x"}])));
        assert!(mistyped.unwrap_err().starts_with("Tasks[0].Templates"));
        for (group, expected) in [
            (task("Artifacts", json!([{}])), None),
            (task("Vault", json!({"Role": "r"})), Some(r#"the "vault" block is not"#)),
            (task("Services", json!([{"Provider": "nomad"}])), None),
            (task("Driver", json!("docker")), Some(r#"the driver "docker" is not"#)),
            (task("Name", json!("..")), Some(r#"the task name ".." cannot"#)),
            (json!({"Networks": [{"Mode": "bridge"}]}), Some(r#"the network mode "bridge""#)),
            (json!({"MaxRunDuration": 1}), Some("max_run_duration is not")),
            (json!({"Services": [{}]}), Some("Consul, the provider of the service")),
        ] {
            let refusal = refusal(&assignment(group), &node);
            assert_eq!(refusal.is_some(), expected.is_some(), "{refusal:?}");
            assert!(refusal.unwrap_or_default().starts_with(expected.unwrap_or_default()));
        }
    }
}
