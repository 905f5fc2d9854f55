//! Defaults that depend on other fields. Filling them in twice changes nothing.

use serde_json::{Value, json};

use super::block::{Block, is_zero, overlay};
use super::shape::MAX_NAME_BYTES;
use crate::{Extra, Namespace, OWN_AUDIENCE, ServiceProvider, Span};

/// What a service's name may refer to, before the client fills in its own variables.
pub const NAME_VARIABLES: [&str; 4] = ["${JOB}", "${TASKGROUP}", "${TASK}", "${BASE}"];

/// A float holds every whole number up to this one.
const MAX_EXACT_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The names of the blocks around the one that is being filled.
#[derive(Clone, Copy)]
struct Place<'a> {
    namespace: &'a str,
    job_id: &'a str,
    job_name: &'a str,
    group: &'a str,
    task: Option<&'a str>,
}

pub fn fill(job: &mut Extra) {
    job.fill("Namespace", Namespace::DEFAULT);
    job.fill("Name", job.text("ID").to_owned());
    if let Some(mut update) = job.take_block("Update") {
        update.retain(|_, setting| !is_zero(setting));
        if !update.is_empty() {
            job.set("Update", update);
        }
    }

    let [namespace, job_id, job_name] =
        &["Namespace", "ID", "Name"].map(|field| job.text(field).to_owned());
    for group in job.blocks_mut("TaskGroups") {
        let name = group.text("Name").to_owned();
        fill_group(group, Place { namespace, job_id, job_name, group: &name, task: None });
    }
}

fn fill_group(group: &mut Extra, place: Place) {
    group.blocks_mut("Services").for_each(|service| fill_service(service, place));
    if let Some(scaling) = group.block_mut("Scaling") {
        fill_scaling(scaling, place);
    }
    for task in group.blocks_mut("Tasks") {
        let name = task.text("Name").to_owned();
        fill_task(task, Place { task: Some(&name), ..place });
    }
}

fn fill_task(task: &mut Extra, place: Place) {
    capitalize(task, "KillSignal");
    if let Some(resources) = task.block_mut("Resources") {
        resources.fill("CPU", if resources.contains_key("Cores") { 0 } else { 100 });
    }
    task.get_mut("Config").into_iter().for_each(restore_integers);
    task.blocks_mut("Services").for_each(|service| fill_service(service, place));
    task.blocks_mut("ScalingPolicies").for_each(|scaling| fill_scaling(scaling, place));
    task.blocks_mut("Artifacts").for_each(fill_artifact);
    for template in task.blocks_mut("Templates") {
        if template.text("ChangeMode") == "signal" {
            template.fill("ChangeSignal", "SIGHUP");
        }
        capitalize(template, "ChangeSignal");
    }

    // The default identity has a field of its own, but may be listed among the named ones.
    if let Some(Value::Array(identities)) = task.remove("Identities") {
        let (mut default, named): (Vec<_>, Vec<_>) =
            identities.into_iter().partition(|identity| identity["Name"] == "default");
        if let Some(identity) = default.pop() {
            task.set("Identity", identity);
        }
        if !named.is_empty() {
            task.set("Identities", named);
        }
    }
    if let Some(identity) = task.block_mut("Identity") {
        identity.fill("Audience", [OWN_AUDIENCE]);
        capitalize(identity, "ChangeSignal");
    }
    task.blocks_mut("Identities").for_each(|identity| capitalize(identity, "ChangeSignal"));
    task.block_mut("Vault").into_iter().for_each(|vault| capitalize(vault, "ChangeSignal"));
}

/// Gives a service's identity the name by which clients ask for it.
pub fn name_service_identity(service: &mut Extra, name: &str, port: &str) {
    let task = service.text("TaskName");
    let owner = if task.is_empty() { String::new() } else { format!("{task}-") };
    if let Some(identity) = service.block_mut("Identity") {
        identity.set("Name", format!("consul-service_{owner}{name}-{port}"));
        identity.set("ServiceName", name);
    }
}

/// Nodes list their signals in capitals, so no node would match any other spelling.
fn capitalize(block: &mut Extra, field: &str) {
    if let Some(Value::String(signal)) = block.get_mut(field) {
        signal.make_ascii_uppercase();
    }
}

/// In free-form settings, `3` arrives over RPC as `3.0`, which must not count as a change.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(members) => members.values_mut().for_each(restore_integers),
        Value::Number(number) if number.is_f64() => {
            let exact = |float: &f64| float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT;
            if let Some(whole) = number.as_f64().filter(exact) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn fill_artifact(artifact: &mut Extra) {
    let file = match artifact.text("GetterMode") {
        "file" => artifact.text("GetterSource").trim_end_matches('/').rsplit('/').next(),
        _ => None,
    };
    let destination = format!("local/{}", file.unwrap_or_default());
    artifact.fill("RelativeDest", destination);
}

fn fill_scaling(scaling: &mut Extra, place: Place) {
    let mut target =
        json!({ "Namespace": place.namespace, "Job": place.job_id, "Group": place.group });
    if let Some(task) = place.task {
        target["Task"] = task.into();
    }
    scaling.set("Target", target);
    scaling.fill("Min", 0);
    scaling.get_mut("Policy").into_iter().for_each(restore_integers);
}

fn fill_service(service: &mut Extra, place: Place) {
    service.fill("Name", if place.task.is_some() { "${BASE}" } else { "${JOB}-${TASKGROUP}" });
    if let Some(name) = expand(service.text("Name"), place) {
        service.set("Name", name);
    }
    service.fill("TaskName", place.task.unwrap_or_default());
    if service.text("Provider") == ServiceProvider::Nomad.as_str() {
        service.set("Namespace", place.namespace);
    } else {
        service.fill("Namespace", "default");
    }

    let [name, task, on_update, port] =
        ["Name", "TaskName", "OnUpdate", "PortLabel"].map(|field| service.text(field).to_owned());
    name_service_identity(service, &name, &port);
    let mut restart = service.take_block("CheckRestart");
    if let Some(restart) = &mut restart {
        restart.retain(|field, _| ["Limit", "Grace", "IgnoreWarnings"].contains(&field.as_str()));
    }
    for check in service.blocks_mut("Checks") {
        check.fill("Name", format!("service: {name:?} check"));
        check.fill("TaskName", task.as_str());
        check.fill("OnUpdate", on_update.as_str());
        if restart.is_some() || check.contains_key("CheckRestart") {
            let mut merged = overlay([restart.as_ref(), check.block("CheckRestart")]);
            merged.fill("Grace", Span::secs(1).0);
            check.set("CheckRestart", merged);
        }
    }
}

/// `None` if the name would grow too long. The rules then refuse it for the variables it holds.
fn expand(name: &str, place: Place) -> Option<String> {
    let task = place.task.unwrap_or("group");
    let base = format!("{}-{}-{task}", place.job_name, place.group);
    let values = [place.job_name, place.group, task, &base];
    NAME_VARIABLES.into_iter().zip(values).try_fold(name.to_owned(), |name, (variable, value)| {
        Some(name.replace(variable, value)).filter(|name| name.len() <= MAX_NAME_BYTES)
    })
}
