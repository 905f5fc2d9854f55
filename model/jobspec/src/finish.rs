//! What the stock CLI does to a block after reading it: shorthands, defaults and inheritance.

use drover_model::schema::{Block, Schema};
use drover_model::{
    Affinity, Constraint, Job, Lifecycle, Network, Periodic, ScalingSpec, Task, TaskAction,
    TaskGroup, TaskNetwork,
};
use serde_json::Value as Json;

use super::Object;

/// An error completes a sentence that starts with the block's name.
type Outcome = Result<(), String>;
type Finisher = fn(&mut Object) -> Outcome;

/// Each task gets a copy, which the evaluator's budget does not count.
const MAX_SHARED_BYTES: usize = 4096;

const FINISHERS: [(Schema, Finisher); 12] = [
    (Job::SCHEMA, job),
    (TaskGroup::SCHEMA, group),
    (Task::SCHEMA, task),
    (Constraint::SCHEMA, comparison),
    (Affinity::SCHEMA, comparison),
    (Periodic::SCHEMA, periodic),
    (Network::SCHEMA, network),
    (TaskNetwork::SCHEMA, network),
    (ScalingSpec::SCHEMA, group_scaling),
    (ScalingSpec::IN_TASK, task_scaling),
    (Lifecycle::SCHEMA, |lifecycle| require(lifecycle, "Hook", "hook")),
    (TaskAction::SCHEMA, |action| require(action, "Command", "command")),
];

pub(super) fn finish(schema: &Schema, object: &mut Object) -> Outcome {
    for field in schema.fields {
        if let Some(default) = field.prefilled_value() {
            fill(object, field.api_name, default);
        }
    }
    let finisher = FINISHERS.iter().find(|(block, _)| block.name == schema.name);
    finisher.map_or(Ok(()), |(_, finish)| finish(object))
}

fn is_unset(json: &Json) -> bool {
    json.is_null() || json == ""
}

fn require(object: &Object, field: &str, key: &str) -> Outcome {
    if is_unset(&object[field]) { Err(format!("needs {key}")) } else { Ok(()) }
}

fn fill(object: &mut Object, field: &str, default: Json) {
    if object[field].is_null() {
        object[field] = default;
    }
}

fn items(list: &mut Json) -> impl Iterator<Item = &mut Json> {
    list.as_array_mut().into_iter().flatten()
}

fn take_items(list: &mut Json) -> Vec<Json> {
    items(&mut list.take()).map(Json::take).collect()
}

fn list_or_null(items: Vec<Json>) -> Json {
    if items.is_empty() { Json::Null } else { Json::Array(items) }
}

fn job(job: &mut Object) -> Outcome {
    // A task outside any group gets a group of its own name.
    let lone_tasks = take_items(&mut job.remove("Tasks").unwrap_or_default());
    let own_groups = lone_tasks.into_iter().map(|task| {
        let mut group = TaskGroup::SCHEMA.unset_object();
        group["Name"] = task["Name"].clone();
        group["Tasks"] = Json::Array(vec![task]);
        Json::Object(group)
    });
    let mut groups: Vec<_> = own_groups.chain(take_items(&mut job["TaskGroups"])).collect();
    let tasks = groups.iter_mut().flat_map(|group| items(&mut group["Tasks"]));
    inherit(job.remove("Vault"), job.remove("Secrets"), tasks)?;
    job["TaskGroups"] = list_or_null(groups);
    let label = job.remove("Label").unwrap_or_default();
    fill(job, "ID", label.clone());
    fill(job, "Name", label);
    Ok(())
}

fn group(group: &mut Object) -> Outcome {
    inherit(group.remove("Vault"), group.remove("Secrets"), items(&mut group["Tasks"]))
}

/// A task gets the `vault` block unless it has one, and each secret unless it has one of that name.
fn inherit<'a>(
    vault: Option<Json>,
    secrets: Option<Json>,
    tasks: impl Iterator<Item = &'a mut Json>,
) -> Outcome {
    let [vault, mut secrets] = [vault, secrets].map(Option::unwrap_or_default);
    for (what, shared) in [("a vault block", &vault), ("secret blocks", &secrets)] {
        if shared.to_string().len() > MAX_SHARED_BYTES {
            return Err(format!("has {what} too large to share; move that into each task"));
        }
    }
    let secrets = take_items(&mut secrets);
    for task in tasks {
        if task["Vault"].is_null() {
            task["Vault"] = vault.clone();
        }
        let own = take_items(&mut task["Secrets"]);
        let is_new = |shared: &&Json| own.iter().all(|secret| secret["Name"] != shared["Name"]);
        let all = own.iter().chain(secrets.iter().filter(is_new));
        task["Secrets"] = list_or_null(all.cloned().collect());
    }
    Ok(())
}

/// The first identity without a name of its own is the task's default one.
fn task(task: &mut Object) -> Outcome {
    let is_default = |identity: &Json| identity["Name"] == "" || identity["Name"] == "default";
    if let Json::Array(identities) = &mut task["Identities"]
        && let Some(at) = identities.iter().position(is_default)
    {
        task["Identity"] = identities.remove(at);
    }
    Ok(())
}

/// A constraint or an affinity, where an operator may be written as a key.
fn comparison(rule: &mut Object) -> Outcome {
    const OPERATORS: [&str; 6] =
        ["version", "semver", "regexp", "set_contains", "set_contains_all", "set_contains_any"];
    for operator in OPERATORS {
        if let Some(value) = rule.remove(operator) {
            (rule["Operand"], rule["RTarget"]) = (operator.into(), value);
        }
    }
    if let Some(distinct) = rule.remove("distinct_hosts") {
        (rule["Operand"], rule["RTarget"]) = ("distinct_hosts".into(), distinct.to_string().into());
    }
    if let Some(property) = rule.remove("distinct_property") {
        (rule["Operand"], rule["LTarget"]) = ("distinct_property".into(), property);
    }
    if is_unset(&rule["Operand"]) {
        rule["Operand"] = "=".into();
    }
    Ok(())
}

fn periodic(periodic: &mut Object) -> Outcome {
    if !periodic["Spec"].is_null() || !periodic["Specs"].is_null() {
        periodic["SpecType"] = "cron".into();
    }
    Ok(())
}

/// A port with a static number is a reserved one.
fn network(network: &mut Object) -> Outcome {
    let (fixed, dynamic): (Vec<_>, _) = take_items(&mut network["DynamicPorts"])
        .into_iter()
        .partition(|port| port["Value"].as_i64() > Some(0));
    let reserved = [take_items(&mut network["ReservedPorts"]), fixed].concat();
    network["ReservedPorts"] = list_or_null(reserved);
    network["DynamicPorts"] = list_or_null(dynamic);
    Ok(())
}

fn group_scaling(scaling: &mut Object) -> Outcome {
    if !is_unset(&scaling["Type"]) && scaling["Type"] != "horizontal" {
        return Err(r#"of a group must have the type "horizontal""#.to_owned());
    }
    scaling["Type"] = "horizontal".into();
    require(scaling, "Max", "max")
}

fn task_scaling(scaling: &mut Object) -> Outcome {
    scaling["Type"] = match scaling["Type"].as_str() {
        Some("cpu") => "vertical_cpu".into(),
        Some("mem") => "vertical_mem".into(),
        _ => return Err(r#"of a task must have the label "cpu" or "mem""#.to_owned()),
    };
    Ok(())
}
