//! Keeps the servers' registry in step with one allocation's services.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{Namespace, ServiceId, ServiceRegistration};
use drover_rpc::methods::service::{Delete, Upsert};
use drover_rpc::{Error, Options};
use tokio::sync::watch;

use crate::context::Site;
use crate::event;
use crate::mailbox::{Note, Notes};
use crate::sync::{CALL_TIMEOUT, Retries, is_outage};

struct Registrar {
    site: Arc<Site>,
    namespace: Namespace,
    /// All that the servers may hold.
    held: BTreeSet<ServiceId>,
    /// What they are known to hold.
    confirmed: Vec<ServiceRegistration>,
}

/// `earlier` may have been registered by an agent before this one.
pub async fn run(
    site: Arc<Site>,
    namespace: Namespace,
    earlier: BTreeSet<ServiceId>,
    mut wishes: watch::Receiver<Vec<ServiceRegistration>>,
    notes: Notes,
) {
    let mut returned = site.returned.subscribe();
    let mut registrar = Registrar { site, namespace, held: earlier, confirmed: Vec::new() };
    loop {
        tokio::select! {
            changed = wishes.changed() => if changed.is_err() { return },
            // A Nomad server drops the services of a node that it takes for dead.
            _ = returned.changed() => registrar.confirmed.clear(),
        }
        let (mut retries, mut has_complained) = (Retries::default(), false);
        loop {
            let wanted = wishes.borrow_and_update().clone();
            let Err(error) = registrar.reconcile(wanted).await else { break };
            if !is_outage(&error) && !std::mem::replace(&mut has_complained, true) {
                notes.send(Note::News(event::unregistered(&error.message))).await;
            }
            retries.pause("update the service registry", &error).await;
        }
    }
}

impl Registrar {
    async fn reconcile(&mut self, wanted: Vec<ServiceRegistration>) -> Result<(), Error> {
        let options = Options { namespace: self.namespace.clone(), ..self.site.options() };
        let servers = &self.site.servers;
        let ids: BTreeSet<_> = wanted.iter().map(|service| service.id.clone()).collect();
        self.confirmed.retain(|service| wanted.contains(service));
        for id in &self.held - &ids {
            match servers.call_for_task(&options, &Delete { id: id.clone() }, CALL_TIMEOUT).await {
                Err(error) if !error.message.contains("registration not found") => {
                    return Err(error);
                }
                _ => self.held.remove(&id),
            };
        }
        self.held = ids;
        let services: Vec<_> =
            wanted.iter().filter(|it| !self.confirmed.contains(it)).cloned().collect();
        if !services.is_empty() {
            servers.call_for_task(&options, &Upsert { services }, CALL_TIMEOUT).await?;
        }
        self.confirmed = wanted;
        Ok(())
    }
}
