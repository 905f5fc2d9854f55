//! Defaults that depend on other fields. Filling them in twice changes nothing.

use std::sync::Arc;

use serde_json::Value;

use super::connect;
use super::shape::MAX_NAME_BYTES;
use crate::json::is_zero;
use crate::{
    ChangeMode, CheckRestart, DEFAULT_IDENTITY, Disconnect, Job, JobUpdate, Namespace,
    OWN_AUDIENCE, ScalingSpec, Service, ServiceProvider, Span, Task, TaskArtifact, TaskGroup,
};

/// What a service's name may refer to, before the client fills in its own variables.
pub const NAME_VARIABLES: [&str; 4] = ["${JOB}", "${TASKGROUP}", "${TASK}", "${BASE}"];

/// A float holds every whole number up to this one.
const MAX_EXACT_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The names of the blocks around the one that is being filled.
#[derive(Clone, Copy)]
struct EnclosingNames<'a> {
    namespace: &'a str,
    job_id: &'a str,
    job_name: &'a str,
    group: &'a str,
    task: Option<&'a str>,
}

pub fn fill_empty<T: Default + PartialEq>(field: &mut T, default: impl Into<T>) {
    if *field == T::default() {
        *field = default.into();
    }
}

pub fn fill(job: &mut Job) {
    fill_empty(&mut job.namespace, Namespace::DEFAULT);
    fill_empty(&mut job.name, &*job.id);
    job.update.take_if(|update| {
        update.extra.retain(|_, setting| !is_zero(setting));
        *update == JobUpdate::default()
    });

    for group in job.task_groups.iter_mut().map(Arc::make_mut) {
        fill_disconnect(group);
        let (namespace, job_id, job_name) = (&*job.namespace, &*job.id, &*job.name);
        let around = EnclosingNames { namespace, job_id, job_name, group: &group.name, task: None };
        group.services.iter_mut().for_each(|service| fill_service(service, around));
        group.scaling.iter_mut().for_each(|scaling| fill_scaling(scaling, around));
        group.tasks.iter_mut().for_each(|task| fill_task(task, around));
    }
}

/// Moves the two settings that came before the `disconnect` block into it.
fn fill_disconnect(group: &mut TaskGroup) {
    let lost_after = std::mem::take(&mut group.max_client_disconnect);
    let replace = !std::mem::take(&mut group.prevent_reschedule_on_lost);
    if lost_after == Span::ZERO && replace {
        return;
    }
    let block = group.disconnect.get_or_insert(Disconnect { replace, ..Disconnect::default() });
    block.replace &= replace;
    // The two times exclude each other, and the block has the last word.
    if block.stop_on_client_after.is_none() {
        fill_empty(&mut block.lost_after, lost_after);
    }
}

fn fill_task(task: &mut Task, around: EnclosingNames) {
    let around = EnclosingNames { task: Some(&task.name), ..around };
    task.config.values_mut().for_each(restore_integers);
    task.secrets.iter_mut().flat_map(|it| it.config.values_mut()).for_each(restore_integers);
    task.services.iter_mut().for_each(|service| fill_service(service, around));
    task.scaling_policies.iter_mut().for_each(|scaling| fill_scaling(scaling, around));
    task.artifacts.iter_mut().for_each(fill_artifact);
    for template in &mut task.templates {
        if template.change_mode.known() == Some(ChangeMode::Signal) {
            fill_empty(&mut template.change_signal, "SIGHUP");
        }
    }

    // The default identity has a field of its own, but may be listed among the named ones.
    for listed in task.identities.extract_if(.., |identity| identity.name == DEFAULT_IDENTITY) {
        task.default_identity = Some(listed);
    }
    if let Some(identity) = &mut task.default_identity {
        fill_empty(&mut identity.audience, [OWN_AUDIENCE.to_owned()]);
    }

    // Nodes list their signals in capitals, so no node would match any other spelling.
    let identities = task.default_identity.iter_mut().chain(&mut task.identities);
    (identities.map(|identity| &mut identity.change_signal))
        .chain(task.templates.iter_mut().map(|template| &mut template.change_signal))
        .chain(task.vault.iter_mut().map(|vault| &mut vault.change_signal))
        .chain([&mut task.kill_signal])
        .for_each(|signal| signal.make_ascii_uppercase());
}

/// Gives a service's identity the name by which clients ask for it.
pub fn name_service_identity(service: &mut Service) {
    if let Service { identity: Some(identity), name, port_label, task_name, .. } = service {
        let dash = if task_name.is_empty() { "" } else { "-" };
        identity.name = format!("consul-service_{task_name}{dash}{name}-{port_label}");
        identity.service_name = name.clone();
    }
}

/// In free-form settings, `3` arrives over RPC as `3.0`, which must not count as a change.
pub fn restore_integers(value: &mut Value) {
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

fn fill_artifact(artifact: &mut TaskArtifact) {
    let file = match &*artifact.mode {
        "file" => artifact.source.trim_end_matches('/').rsplit('/').next(),
        _ => None,
    };
    artifact.destination.get_or_insert_with(|| format!("local/{}", file.unwrap_or_default()));
}

fn fill_scaling(scaling: &mut ScalingSpec, around: EnclosingNames) {
    let names = [("Namespace", around.namespace), ("Job", around.job_id), ("Group", around.group)];
    let names = names.into_iter().chain(around.task.map(|task| ("Task", task)));
    scaling.target = names.map(|(key, name)| (key.to_owned(), name.to_owned())).collect();
    scaling.min.get_or_insert(0);
    scaling.policy.values_mut().for_each(restore_integers);
}

fn fill_service(service: &mut Service, around: EnclosingNames) {
    let name = if around.task.is_some() { "${BASE}" } else { "${JOB}-${TASKGROUP}" };
    fill_empty(&mut service.name, name);
    if let Some(name) = expand(&service.name, around) {
        service.name = name;
    }
    fill_empty(&mut service.task_name, around.task.unwrap_or_default());
    match service.provider {
        ServiceProvider::Nomad => service.namespace = around.namespace.to_owned(),
        ServiceProvider::Consul => fill_empty(&mut service.namespace, "default"),
    }
    name_service_identity(service);
    service.connect.as_deref_mut().into_iter().for_each(connect::fill);

    let shared_restart = service.check_restart.take();
    for check in &mut service.checks {
        fill_empty(&mut check.name, format!("service: {:?} check", service.name));
        fill_empty(&mut check.task_name, &service.task_name);
        fill_empty(&mut check.on_update, &service.on_update);
        if let Some(shared) = &shared_restart {
            let own = check.check_restart.get_or_insert_default();
            fill_empty(&mut own.limit, shared.limit);
            fill_empty(&mut own.grace, shared.grace);
            own.ignore_warnings |= shared.ignore_warnings;
        }
        if let Some(CheckRestart { grace, .. }) = &mut check.check_restart {
            grace.get_or_insert(Span::secs(1));
        }
    }
}

/// `None` if the name would grow too long. The rules then refuse it for the variables it holds.
fn expand(name: &str, around: EnclosingNames) -> Option<String> {
    let task = around.task.unwrap_or("group");
    let base = format!("{}-{}-{task}", around.job_name, around.group);
    let values = [around.job_name, around.group, task, &base];
    NAME_VARIABLES.into_iter().zip(values).try_fold(name.to_owned(), |name, (variable, value)| {
        Some(name.replace(variable, value)).filter(|name| name.len() <= MAX_NAME_BYTES)
    })
}
