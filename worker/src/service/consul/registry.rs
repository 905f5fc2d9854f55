//! Keeps the local Consul agent in step with the services of all the node's allocations.
//!
//! Consul's own list says what is to be removed, so nothing is left behind by a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_discovery::{CheckState, Consul, ConsulError};
use drover_model::AllocId;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::definition::{Definition, OWNER};
use crate::context::NodeContext;
use crate::event;
use crate::mailbox::{Mailbox, Message};

/// How often checks are read, and a failed step is tried again.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How often the services are compared with Consul's while all is well.
const SYNC_INTERVAL: Duration = Duration::from_secs(10);
const WITHDRAW_TIMEOUT: Duration = Duration::from_secs(2);

/// An allocation has `None` until it has said what it serves, and its services stay meanwhile.
type Wanted = BTreeMap<AllocId, Option<(Vec<Definition>, Mailbox)>>;
/// By ID. It is empty while Consul is out of reach.
pub type CheckStates = BTreeMap<String, CheckState>;

#[derive(Default)]
pub struct ConsulServices {
    wanted: watch::Sender<Wanted>,
    pub(super) checks: watch::Sender<CheckStates>,
}

/// What one agent remembers between two comparisons.
#[derive(Default)]
struct Memory {
    /// What Consul was last given, by ID.
    sent: BTreeMap<String, Definition>,
    /// The services whose failure is already in an event.
    reported: BTreeSet<String>,
}

impl ConsulServices {
    pub(in crate::service) fn reserve(&self, alloc: AllocId) {
        self.wanted.send_if_modified(|wanted| {
            wanted.insert(alloc, None);
            false
        });
    }

    pub(in crate::service) fn set(
        &self,
        alloc: AllocId,
        services: Vec<Definition>,
        mailbox: &Mailbox,
    ) {
        self.wanted.send_if_modified(|wanted| {
            if services.is_empty() {
                return wanted.remove(&alloc).is_some();
            }
            let entry = wanted.entry(alloc).or_default();
            let has_changed = entry.as_ref().is_none_or(|(known, _)| *known != services);
            *entry = Some((services, mailbox.clone()));
            has_changed
        });
    }

    pub(in crate::service) fn forget(&self, alloc: AllocId) {
        self.wanted.send_if_modified(|wanted| wanted.remove(&alloc).is_some());
    }

    /// Runs for ever.
    pub async fn keep_in_step(&self, ctx: &NodeContext) {
        let Some(consul) = &ctx.integrations.consul else { return std::future::pending().await };
        let (mut updates, mut memory) = (self.wanted.subscribe(), Memory::default());
        let (mut due, mut was_failing) = (Instant::now(), false);
        loop {
            if due <= Instant::now() {
                let wanted = updates.borrow_and_update().clone();
                let outcome = memory.reconcile(ctx, consul, &wanted).await;
                if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
                    tracing::warn!(%error, "cannot update the services in Consul; still trying");
                }
                was_failing = outcome.is_err();
                due = Instant::now() + if was_failing { POLL_INTERVAL } else { SYNC_INTERVAL };
            }
            let mut pause = due.saturating_duration_since(Instant::now());
            if memory.sent.values().any(|service| !service.check_ids.is_empty()) {
                let checks = consul.local_checks().await.unwrap_or_default();
                // Consul has lost a check, or is restarting.
                if memory
                    .sent
                    .values()
                    .flat_map(|it| &it.check_ids)
                    .any(|id| !checks.contains_key(id))
                {
                    memory
                        .sent
                        .retain(|_, it| it.check_ids.iter().all(|id| checks.contains_key(id)));
                    due = Instant::now();
                }
                self.checks.send_replace(checks);
                pause = POLL_INTERVAL;
            }
            if timeout(pause, updates.changed()).await.is_ok() {
                due = Instant::now();
            }
        }
    }

    /// Removes all the node's services, if Consul answers soon.
    pub async fn withdraw(&self, ctx: &NodeContext) {
        let Some(consul) = &ctx.integrations.consul else { return };
        let (mut memory, none) = (Memory::default(), Wanted::new());
        if !matches!(
            timeout(WITHDRAW_TIMEOUT, memory.reconcile(ctx, consul, &none)).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("stopping while services may still be in Consul");
        }
    }
}

impl Memory {
    /// One service's failure does not hold up the others.
    async fn reconcile(
        &mut self,
        ctx: &NodeContext,
        consul: &Consul,
        wanted: &Wanted,
    ) -> Result<(), ConsulError> {
        let mut services = BTreeMap::new();
        for (definitions, mailbox) in wanted.values().flatten() {
            services.extend(definitions.iter().map(|it| (it.id.as_str(), (it, mailbox))));
        }
        self.reported.retain(|id| services.contains_key(id.as_str()));
        let present = match consul.local_services().await {
            Ok(present) => present,
            Err(error) => {
                for (id, (_, mailbox)) in &services {
                    self.report(id, mailbox, &error);
                }
                return Err(error);
            }
        };
        self.sent.retain(|id, _| present.contains_key(id) && services.contains_key(id.as_str()));

        let (node, mut outcome) = (ctx.node().id.to_string(), Ok(()));
        let undecided = wanted.iter().filter(|(_, services)| services.is_none());
        let undecided = Vec::from_iter(undecided.map(|(alloc, _)| alloc.to_string()));
        for (id, service) in &present {
            let is_kept = services.contains_key(id.as_str())
                || undecided.iter().any(|alloc| id.contains(alloc));
            if service["Meta"][OWNER] == node && !is_kept {
                outcome = outcome.and(consul.deregister(id).await);
            }
        }
        for (id, (service, mailbox)) in services {
            if self.sent.get(id) == Some(service) {
                continue;
            }
            match consul.register(&service.body).await {
                Ok(()) => {
                    self.reported.remove(id);
                    self.sent.insert(id.to_owned(), service.clone());
                }
                Err(error) => {
                    self.report(id, mailbox, &error);
                    outcome = Err(error);
                }
            }
        }
        outcome
    }

    fn report(&mut self, id: &str, mailbox: &Mailbox, error: &ConsulError) {
        if self.reported.insert(id.to_owned()) {
            let (mailbox, event) = (mailbox.clone(), event::unregistered(&error.to_string()));
            // A busy allocation must not hold up the others' services.
            tokio::spawn(async move { mailbox.send(Message::Event(event)).await });
        }
    }
}
