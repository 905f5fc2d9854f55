//! The identities that the servers' settings add to a job, so that clients can log its tasks and
//! services in to Vault and Consul.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::defaults::name_service_identity;
use super::implied::{add, attribute};
use super::problems::{JobProblems, Report, require};
use crate::{
    Constraint, Job, Service, ServiceProvider, Span, Task, TaskGroup, VAULT_IDENTITY,
    WorkloadIdentity,
};

pub(super) const CONSUL_IDENTITY: &str = "consul_default";

/// A `default_identity`, `service_identity` or `task_identity` block of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdentityDefaults {
    pub aud: Vec<String>,
    pub ttl: Duration,
    pub env: bool,
    pub file: bool,
    pub extra_claims: BTreeMap<String, String>,
}

impl IdentityDefaults {
    fn block(&self, name: &str) -> WorkloadIdentity {
        WorkloadIdentity {
            name: name.to_owned(),
            audience: self.aud.clone(),
            ttl: Span::from(self.ttl),
            env: self.env,
            file: self.file,
            ..WorkloadIdentity::default()
        }
    }
}

/// What the servers are set up to do for Vault and Consul.
#[derive(Clone, Copy, Default)]
pub struct Integrations<'a> {
    pub vault_enabled: bool,
    /// Whether they have a token with which to make tasks' tokens.
    pub derives_vault_tokens: bool,
    pub vault_identity: Option<&'a IdentityDefaults>,
    pub service_identity: Option<&'a IdentityDefaults>,
    pub task_identity: Option<&'a IdentityDefaults>,
}

impl Job {
    /// Follows [`Job::admit`], and likewise gives warnings and changes nothing the second time.
    pub fn integrate(&mut self, with: &Integrations) -> Result<Vec<String>, JobProblems> {
        let mut report = Report::default();
        for group in self.task_groups.iter_mut().map(Arc::make_mut) {
            report.within(format!("Task group {}", group.name), |report| {
                integrate_group(group, with, report);
            });
        }
        report.finish()
    }
}

fn integrate_group(group: &mut TaskGroup, with: &Integrations, report: &mut Report) {
    add_to_services(&mut group.services, with);
    for task in &mut group.tasks {
        add_to_services(&mut task.services, with);
        if task.consul.is_some() || group.consul.is_some() {
            add_to_task(task, CONSUL_IDENTITY, with.task_identity);
        }
        if task.vault.is_some() {
            add_to_task(task, VAULT_IDENTITY, with.vault_identity);
            report.within(format!("Task {}", task.name), |report| {
                integrate_vault(task, with, report);
            });
        }
    }

    let has_named = group.all_services().any(|service| service.identity.is_some())
        || group.tasks.iter().any(|task| !task.identities.is_empty());
    if has_named {
        add(&mut group.constraints, vec![knows_named_identities()]);
    }
    // Later clients cannot ask the servers for a token.
    if group.tasks.iter().any(|task| task.derived_vault().is_some()) {
        add(&mut group.constraints, vec![attribute("nomad.version", "semver", "< 1.10.0-a")]);
    }
}

pub(super) fn knows_named_identities() -> Constraint {
    attribute("nomad.version", "semver", ">= 1.7.0-a")
}

fn add_to_services(services: &mut [Service], with: &Integrations) {
    let Some(defaults) = with.service_identity else { return };
    for service in services.iter_mut().filter(|one| one.provider == ServiceProvider::Consul) {
        if service.identity.is_none() {
            service.identity = Some(Box::new(defaults.block("")));
            name_service_identity(service);
        }
    }
}

fn add_to_task(task: &mut Task, name: &str, defaults: Option<&IdentityDefaults>) {
    if let Some(defaults) = defaults.filter(|_| task.identity(name).is_none()) {
        task.identities.push(defaults.block(name));
    }
}

fn integrate_vault(task: &mut Task, with: &Integrations, report: &mut Report) {
    if !with.vault_enabled {
        return report.problem("Vault \"default\" not enabled but used in the job");
    }
    let has_policies = task.vault.as_ref().is_some_and(|vault| !vault.policies.is_empty());
    if task.derived_vault().is_none() {
        if has_policies && let Some(vault) = &mut task.vault {
            // Kept, they would make a new version of the job when only they change.
            vault.policies.clear();
            report.warn("vault.policies is ignored, since the task logs in with its identity");
        }
        return;
    }
    require!(
        report,
        task.vault.as_ref().is_none_or(|vault| vault.namespace.is_empty()),
        "vault.namespace needs an identity; the servers make tokens in their own namespace only"
    );
    let lack = if has_policies { "the servers have no Vault token" } else { "lists no policies" };
    require!(
        report,
        has_policies && with.derives_vault_tokens,
        "Task uses Vault but does not have an identity named {VAULT_IDENTITY}, no default identity \
         is provided in agent configuration, and {lack}"
    );
}
