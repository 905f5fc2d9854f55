//! The task that runs a service's proxy.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::connect::{ProxyKind, SidecarTask};
use crate::intake::implied::{attribute, consul_attribute};
use crate::{Extra, Hook, Lifecycle, LogConfig, Resources, Service, Span, Task, TaskGroup};

const ENVOY_ARGS: [&str; 7] = [
    "-c",
    "${NOMAD_SECRETS_DIR}/envoy_bootstrap.json",
    "-l",
    "${meta.connect.log_level}",
    "--concurrency",
    "${meta.connect.proxy_concurrency}",
    "--disable-hot-restart",
];

pub fn add_proxies(group: &mut TaskGroup) {
    let uses = |driver: &str| group.tasks.iter().any(|task| task.driver == driver);
    let driver = if uses("podman") && !uses("docker") { "podman" } else { "docker" };
    let is_on_host = group.networks.first().is_some_and(|network| network.mode == "host");
    let mut names: BTreeSet<_> = group.tasks.iter().map(|task| task.name.clone()).collect();
    let mut places: BTreeMap<_, _> =
        group.tasks.iter().enumerate().rev().map(|(at, task)| (task.kind.clone(), at)).collect();

    for service in &group.services {
        let Some(kind) = service.proxy_kind() else { continue };
        let place = *places.entry(kind.task_kind(&service.name)).or_insert_with(|| {
            let mut task = envoy(kind, service, is_on_host);
            task.driver = driver.to_owned();
            task.restart_policy = group.restart_policy;
            // Nomad adds a random suffix, which makes each submission a change.
            while !names.insert(task.name.clone()) {
                task.name.push('_');
            }
            group.tasks.push(task);
            group.tasks.len() - 1
        });
        if let Some(custom) = service.connect.as_ref().and_then(|it| it.sidecar_task.as_ref()) {
            customize(&mut group.tasks[place], custom);
        }
    }
}

fn envoy(kind: ProxyKind, service: &Service, is_on_host: bool) -> Task {
    let is_sidecar = kind == ProxyKind::Sidecar;
    let image =
        if is_sidecar { "${meta.connect.sidecar_image}" } else { "${meta.connect.gateway_image}" };
    let mut config =
        Extra::from_iter([("image".into(), json!(image)), ("args".into(), json!(ENVOY_ARGS))]);
    if is_on_host {
        config.insert("network_mode".into(), json!("host"));
    }

    let [version, grpc] = ["version", "grpc"].map(|name| consul_attribute(&service.cluster, name));
    let mut constraints =
        vec![attribute(&version, "semver", ">= 1.8.0"), attribute(&grpc, ">", "0")];
    let tls = service.gateway().and_then(|gateway| gateway.ingress.as_ref()?.tls.as_ref());
    if tls.is_some_and(|tls| {
        !(tls.min_version.is_empty() && tls.max_version.is_empty() && tls.cipher_suites.is_empty())
    }) {
        constraints.push(attribute(&version, "semver", ">= 1.11.2"));
    }

    Task {
        name: kind.task_name(&service.name),
        kind: kind.task_kind(&service.name),
        config,
        constraints,
        resources: Resources { cpu_mhz: 250, memory_mb: 128, ..Resources::default() },
        log_config: LogConfig { max_files: 2, max_file_size_mb: 2, disabled: false },
        lifecycle: is_sidecar.then_some(Lifecycle { hook: Hook::Prestart, sidecar: true }),
        kill_timeout: Span::secs(5),
        shutdown_delay: Span::secs(5),
        ..Task::default()
    }
}

/// Lays the job's `sidecar_task` block over the task.
fn customize(task: &mut Task, custom: &SidecarTask) {
    let SidecarTask {
        config,
        driver,
        env,
        identities,
        kill_signal,
        kill_timeout,
        log_config,
        meta,
        name,
        resources,
        shutdown_delay,
        user,
        volume_mounts,
        extra: _,
    } = custom.clone();
    // One driver's settings mean nothing to another.
    if !driver.is_empty() && driver != task.driver {
        task.config.clear();
    }
    task.config.extend(config);
    task.env.extend(env);
    task.meta.extend(meta);
    replace(&mut task.driver, driver);
    replace(&mut task.name, name);
    replace(&mut task.user, user);
    replace(&mut task.kill_signal, kill_signal);
    replace(&mut task.volume_mounts, volume_mounts);
    task.kill_timeout = kill_timeout.unwrap_or(task.kill_timeout);
    task.shutdown_delay = shutdown_delay.unwrap_or(task.shutdown_delay);
    if let Some(logs) = log_config {
        replace(&mut task.log_config.max_files, logs.max_files);
        replace(&mut task.log_config.max_file_size_mb, logs.max_file_size_mb);
    }
    replace(&mut task.resources, resources.unwrap_or_default());

    // They take the place of their namesakes, and the rest are those that the servers added.
    let declared: BTreeSet<_> = identities.iter().map(|identity| identity.name.clone()).collect();
    task.identities.retain(|identity| !declared.contains(&identity.name));
    task.identities.splice(..0, identities);
}

fn replace<T: Default + PartialEq>(field: &mut T, value: T) {
    if value != T::default() {
        *field = value;
    }
}
