//! What a job's current version means for an allocation of an earlier one.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use drover_model::connect::{Connect, SidecarService};
use drover_model::{
    Allocation, Index, Job, LogConfig, Node, RestartPolicy, Service, Task, TaskGroup, TaskTemplate,
    is_option, is_unset,
};
use drover_storage::State;

use crate::filter::{Filter, constraints};

pub struct Updates<'a> {
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    filter: Filter<'a>,
    /// By version, since many allocations share one.
    restarts: HashMap<Index, bool>,
}

impl<'a> Updates<'a> {
    pub fn new(state: &'a State, job: &'a Job, group: &'a TaskGroup) -> Self {
        Self { state, job, group, filter: Filter::new(state, job, group), restarts: HashMap::new() }
    }

    /// Whether the versions differ in something that a running task cannot take on.
    pub fn restarts(&mut self, alloc: &Allocation) -> bool {
        let old = self.version_of(alloc);
        *(self.restarts.entry(alloc.job_modify_index))
            .or_insert_with(|| old.is_none_or(|old| !runs_the_same(old, (self.job, self.group))))
    }

    /// Whether the job certainly does not belong on the allocation's node.
    ///
    /// An attribute vanishes while its fingerprint fails, so its absence counts only against a
    /// constraint that the allocation was not placed under.
    pub fn rules_out(&self, alloc: &Allocation, node: &Node) -> bool {
        let old = self.version_of(alloc);
        !self.job.reaches(node)
            || self.filter.broken_constraints(node).any(|(constraint, test)| {
                let met_before = |(job, group)| constraints(job, group).any(|c| c == *constraint);
                !(test.lacks_attribute(node) && old.is_some_and(met_before))
            })
    }

    fn version_of(&self, alloc: &Allocation) -> Option<(&'a Job, &'a TaskGroup)> {
        let job = self.state.job_of(alloc)?;
        Some((job, job.group(&alloc.task_group)?))
    }
}

/// Whether running tasks can take on the one version of a group in place of the other.
pub fn runs_the_same(
    (old_job, old): (&Job, &TaskGroup),
    (new_job, new): (&Job, &TaskGroup),
) -> bool {
    let has_twin = |task: &Task| {
        let twin = old.tasks.iter().find(|twin| twin.name == task.name);
        twin.is_some_and(|twin| {
            fixed_in_task(old_job, old, twin) == fixed_in_task(new_job, new, task)
        })
    };
    fixed_in_group(old) == fixed_in_group(new) && new.tasks.iter().all(has_twin)
}

// Each function below returns what an allocation is given once, as it starts, so that a change of
// it replaces the allocation. A field that is bound to `_` is updated in place. No pattern has
// `..`, so a new field does not compile until it is classed.

#[rustfmt::skip]
fn fixed_in_job(job: &Job) -> &BTreeMap<String, String> {
    let Job {
        meta,
        id: _, namespace: _, region: _, name: _, kind: _, priority: _, all_at_once: _,
        datacenters: _, node_pool: _, constraints: _, affinities: _, spreads: _, task_groups: _,
        periodic: _, parameterized_job: _, parent_id: _, dispatched: _, payload: _, stop: _,
        dispatch_idempotency_token: _, status: _, status_description: _, version: _, stable: _,
        version_tag: _, submit_time: _, create_index: _, modify_index: _, job_modify_index: _,
        consul_namespace: _, vault_namespace: _, vault_token: _, multiregion: _, ui: _, update: _,
        extra: _,
    } = job;
    meta
}

#[rustfmt::skip]
fn fixed_in_group(group: &TaskGroup) -> impl PartialEq {
    let TaskGroup {
        tasks, ephemeral_disk, networks, volumes, restart_policy, services,
        // These two count through `custom_consul` and `fixed_in_task`.
        consul: _, meta: _,
        name: _, count: _, constraints: _, affinities: _, spreads: _, reschedule_policy: _,
        update: _, migrate: _, disconnect: _, shutdown_delay: _, scaling: _,
        max_client_disconnect: _, prevent_reschedule_on_lost: _, stop_after_client_disconnect: _,
        extra: _,
    } = group;
    let partly = (fixed_in_restart(restart_policy), fixed_in_services(services));
    (tasks.len(), ephemeral_disk, networks, volumes, group.custom_consul(), partly)
}

#[rustfmt::skip]
fn fixed_in_task<'a>(job: &'a Job, group: &'a TaskGroup, task: &'a Task) -> impl PartialEq {
    let Task {
        driver, user, config, env, meta, resources, lifecycle, artifacts, templates, volume_mounts,
        csi_plugin, default_identity, identities, consul, vault, secrets, restart_policy, services,
        log_config: LogConfig { disabled: logs_disabled, max_files: _, max_file_size_mb: _ },
        name: _, kind: _, constraints: _, affinities: _, leader: _, kill_signal: _, kill_timeout: _,
        shutdown_delay: _, actions: _, dispatch_payload: _, scaling_policies: _, schedule: _,
        extra: _,
    } = task;
    let meta = fixed_in_job(job).iter().chain(&group.meta).chain(meta);
    let meta = BTreeMap::from_iter(meta.filter(|(key, _)| !is_option(key)));
    (
        (driver, user, config, env, meta, resources, lifecycle, logs_disabled),
        (artifacts, fixed_in_templates(templates), volume_mounts, csi_plugin),
        (default_identity, identities, consul, vault, secrets),
        (fixed_in_restart(restart_policy), fixed_in_services(services)),
    )
}

/// Version 1 stored the `RunOnFirstRender: false` that Nomad 2.0's tools send, which means nothing.
fn fixed_in_templates(templates: &[TaskTemplate]) -> Cow<'_, [TaskTemplate]> {
    let mut fixed = Cow::Borrowed(templates);
    if templates.iter().flat_map(|it| &it.change_script).any(|script| !script.extra.is_empty()) {
        let scripts = fixed.to_mut().iter_mut().flat_map(|it| &mut it.change_script);
        scripts.for_each(|script| script.extra.retain(|_, setting| !is_unset(setting)));
    }
    fixed
}

fn fixed_in_restart(policy: &RestartPolicy) -> bool {
    let RestartPolicy { render_templates, attempts: _, interval: _, delay: _, mode: _ } = *policy;
    render_templates
}

/// A service in the mesh has a proxy, which is set up for its name and port.
#[rustfmt::skip]
fn fixed_in_services(services: &[Service]) -> Vec<impl PartialEq> {
    let fixed = services.iter().filter_map(|service| {
        let Service {
            connect, name, port_label,
            provider: _, cluster: _, namespace: _, kind: _, task_name: _, address: _,
            address_mode: _, tagged_addresses: _, tags: _, canary_tags: _, enable_tag_override: _,
            meta: _, canary_meta: _, weights: _, on_update: _, checks: _, check_restart: _,
            identity: _, extra: _,
        } = service;
        Some((name, port_label, fixed_in_connect(connect.as_deref()?)))
    });
    fixed.collect()
}

/// Consul tells a running proxy of its upstreams and other settings. The rules of a transparent one
/// are made with its network.
#[rustfmt::skip]
fn fixed_in_connect(connect: &Connect) -> impl PartialEq {
    let Connect { native, gateway, sidecar_task, sidecar_service, extra: _ } = connect;
    let sidecar = sidecar_service.as_ref().map(|sidecar| {
        let SidecarService {
            port, proxy, tags: _, meta: _, disable_default_tcp_check: _, extra: _,
        } = sidecar;
        (port, proxy.as_ref().and_then(|proxy| proxy.transparent_proxy.as_ref()))
    });
    (native, gateway, sidecar_task, sidecar)
}

#[cfg(test)]
mod tests {
    use drover_model::from_json;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_stored_setting_of_nomad_2_counts_only_if_it_is_set() {
        let group = |script: Value| -> TaskGroup {
            from_json(json!({"Tasks": [{"Templates": [{"ChangeScript": script}]}]})).unwrap()
        };
        let (job, new) = (Job::default(), group(json!({})));
        for is_set in [false, true] {
            let old = group(json!({"RunOnFirstRender": is_set}));
            assert_eq!(runs_the_same((&job, &old), (&job, &new)), !is_set);
        }
    }

    #[test]
    fn a_changed_proxy_replaces_and_its_upstreams_and_the_rest_of_a_service_do_not() {
        let upstream = |port| {
            let proxy = json!({"Upstreams": [{"DestinationName": "db", "LocalBindPort": port}]});
            json!({"SidecarService": {"Proxy": proxy}})
        };
        let group = |in_task: bool, tag: &str, connect: Value| -> TaskGroup {
            let services = json!({"Services": [{"Tags": [tag], "Connect": connect}]});
            from_json(if in_task { json!({"Tasks": [services]}) } else { services }).unwrap()
        };
        let job = Job::default();
        for in_task in [false, true] {
            let old = group(in_task, "a", upstream(1));
            for (tag, connect, is_same) in [
                ("b", upstream(1), true),
                ("a", upstream(2), true),
                ("a", Value::Null, false),
                ("a", json!({"SidecarService": {"Port": "own"}}), false),
                ("a", json!({"SidecarService": {"Proxy": {"TransparentProxy": {}}}}), false),
                ("a", json!({"SidecarService": {}, "SidecarTask": {}}), false),
            ] {
                let new = group(in_task, tag, connect);
                assert_eq!(runs_the_same((&job, &old), (&job, &new)), is_same, "{new:?}");
            }
        }
    }
}
