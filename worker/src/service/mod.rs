//! An allocation's services: which are registered, and what their checks say.

mod consul;
mod probe;
mod registrar;
mod resolve;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{
    AllocId, HealthDamper, ServiceHealth, ServiceId, ServiceRegistration, Timestamp,
};
use drover_rpc::methods::client::{CheckResult, CheckStatus};
use tokio::sync::watch;

pub use self::consul::{ConsulServices, Exec};
use self::resolve::{Check, Probe, Service};
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::mailbox::Mailbox;
use crate::runtime::AbortOnDrop;
use crate::state::{Progress, TaskSelector};

/// The latest result of each running check, by its ID. Consul's are left to Consul.
pub type Results = BTreeMap<String, CheckResult>;

pub struct Services {
    ctx: Arc<NodeContext>,
    alloc_id: AllocId,
    exec: Exec,
    mailbox: Mailbox,
    declared: Vec<Service>,
    /// The tasks whose templates may look up services.
    consumers: Vec<String>,
    registrar: Option<(watch::Sender<Vec<ServiceRegistration>>, AbortOnDrop)>,
    watched: BTreeMap<String, Watched>,
    results: watch::Sender<Results>,
    /// Of each registered service that has checks. A change goes to the servers with its registration.
    health: BTreeMap<ServiceId, HealthDamper>,
}

struct Watched {
    check: Check,
    passing_since: Option<Timestamp>,
    /// Consecutive failures that count towards a restart.
    failures: u32,
    _prober: AbortOnDrop,
}

impl Services {
    pub fn new(
        ctx: Arc<NodeContext>,
        alloc_id: AllocId,
        mailbox: Mailbox,
        results: watch::Sender<Results>,
        exec: Exec,
    ) -> Self {
        ctx.consul_services.reserve(alloc_id);
        let (declared, consumers, watched, health) = Default::default();
        Self {
            ctx,
            alloc_id,
            exec,
            mailbox,
            declared,
            consumers,
            registrar: None,
            watched,
            results,
            health,
        }
    }

    /// Reads a version of the allocation. After an error the services stay as they were.
    /// With `may_be_registered`, those that turn out not to be serving are deleted.
    pub fn declare(
        &mut self,
        assignment: &Assignment,
        may_be_registered: bool,
    ) -> Result<(), String> {
        self.declared = resolve::services(&self.ctx, assignment)?;
        let consumers = assignment.tasks().iter().filter(|task| task.may_look_up_services());
        self.consumers = consumers.map(|task| task.name.clone()).collect();
        let native = || self.declared.iter().filter(|service| service.in_consul.is_none());
        if self.registrar.is_none() && native().next().is_some() {
            let (wanted, mut updates) = watch::channel(Vec::new());
            // The registrar must run once even if no service is up, to delete stale registrations.
            updates.mark_changed();
            let earlier = native().filter(|_| may_be_registered);
            let earlier: BTreeSet<_> =
                earlier.map(|service| service.registration.id.clone()).collect();
            // Until their checks have run again, the servers keep what the last agent told them.
            let unknown = HealthDamper::new(ServiceHealth::Unknown);
            self.health = earlier.iter().map(|id| (id.clone(), unknown.clone())).collect();
            let (ctx, namespace) = (self.ctx.clone(), assignment.namespace.clone());
            let work = registrar::run(ctx, namespace, earlier, updates, self.mailbox.clone());
            self.registrar = Some((wanted, AbortOnDrop::spawn(work)));
        }
        Ok(())
    }

    /// Registers and checks the services whose owners are serving, and no others.
    pub fn follow(&mut self, progress: &Progress) {
        let serving = || self.declared.iter().filter(|it| progress.is_serving(it.task.as_deref()));
        let native = serving().filter(|service| service.in_consul.is_none());
        let mut earlier = std::mem::take(&mut self.health);
        let registrations =
            Vec::from_iter(native.map(|Service { registration, checks, .. }| {
                let damper = (!checks.is_empty()).then(|| {
                    earlier
                        .remove(&registration.id)
                        .unwrap_or(HealthDamper::new(ServiceHealth::Pending))
                });
                let health = damper.as_ref().map(HealthDamper::health);
                self.health.extend(damper.map(|damper| (registration.id.clone(), damper)));
                ServiceRegistration { health, ..registration.clone() }
            }));
        if let Some((wanted, _)) = &self.registrar
            && *wanted.borrow() != registrations
        {
            wanted.send_replace(registrations);
        }
        let in_consul = serving().filter_map(|service| service.in_consul.clone()).collect();
        self.ctx.consul_services.set(self.alloc_id, in_consul, &self.mailbox);

        let checks: Vec<_> = serving().flat_map(|service| &service.checks).collect();
        self.watched.retain(|_, watched| checks.contains(&&watched.check));
        self.results.send_modify(|results| {
            results.retain(|id, _| self.watched.contains_key(id));
            for check in checks {
                let (ctx, mailbox) = (self.ctx.clone(), self.mailbox.clone());
                if let Probe::Own(_) = check.probe {
                    results
                        .entry(check.pending.id.clone())
                        .or_insert_with(|| check.pending.clone());
                }
                self.watched.entry(check.pending.id.clone()).or_insert_with(|| Watched {
                    check: check.clone(),
                    passing_since: None,
                    failures: 0,
                    _prober: match &check.probe {
                        Probe::Consul(how) => AbortOnDrop::spawn(consul::follow_check(
                            ctx,
                            check.clone(),
                            how.clone(),
                            self.exec.clone(),
                            mailbox,
                        )),
                        Probe::Own(how) => {
                            AbortOnDrop::spawn(probe::repeat(check.clone(), how.clone(), mailbox))
                        }
                    },
                });
            }
        });
    }

    /// Records a check's result. Returns the tasks to restart and the reason, if `check_restart`
    /// calls for that.
    pub fn record(
        &mut self,
        result: CheckResult,
        is_fault: bool,
        progress: &Progress,
        now: Timestamp,
    ) -> Option<(TaskSelector, String)> {
        let (id, passed) = (result.id.clone(), result.status == CheckStatus::Success);
        if let Probe::Own(_) = self.watched.get(&id)?.check.probe {
            self.results.send_modify(|results| drop(results.insert(id.clone(), result)));
            self.update_health(&id, progress, now);
        }
        let watched = self.watched.get_mut(&id)?;
        watched.passing_since = passed.then(|| watched.passing_since.unwrap_or(now));

        let Check { restart, restarts, pending, .. } = &watched.check;
        let grace = restart.grace.unwrap_or_default();
        let counts = progress.running_since(restarts).is_some_and(|at| at + grace <= now);
        watched.failures = if counts && is_fault { watched.failures.saturating_add(1) } else { 0 };
        (restart.limit > 0 && i64::from(watched.failures) >= restart.limit).then(|| {
            watched.failures = 0;
            (restarts.clone(), format!("healthcheck: check {:?} unhealthy", pending.check))
        })
    }

    /// Updates the health of the service that has this check.
    fn update_health(&mut self, check_id: &str, progress: &Progress, now: Timestamp) {
        let results = self.results.borrow();
        let status = |check: &Check| results.get(&check.pending.id).map(|it| it.status);
        let has_it = |it: &&Service| it.checks.iter().any(|check| check.pending.id == check_id);
        if let Some(service) = self.declared.iter().find(has_it)
            && let Some(damper) = self.health.get_mut(&service.registration.id)
            && let Some(passes) = CheckStatus::all_pass(
                service.checks.iter().map(|it| status(it).unwrap_or_default()),
            )
        {
            let mut consumers = self.consumers.iter().filter_map(|name| progress.tasks.get(name));
            let is_excused = consumers.any(|task| task.state.is_restarted_by_template(now));
            damper.observe_or_excuse(passes, is_excused, now);
        }
    }

    /// Since when every check that bears on health has passed, if all do.
    pub fn passing_since(&self) -> Option<Timestamp> {
        let mut deciding = self.watched.values().filter(|watched| watched.check.decides_health);
        deciding
            .try_fold(Timestamp::NEVER, |since, watched| Some(since.max(watched.passing_since?)))
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        // Tasks that outlive the agent keep their services.
        if !self.ctx.detach.is_cancelled() {
            self.ctx.consul_services.forget(self.alloc_id);
        }
    }
}
