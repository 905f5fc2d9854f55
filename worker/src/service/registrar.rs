//! Keeps the servers' registry in step with one allocation's services.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Namespace, ServiceId, ServiceRegistration};
use drover_rpc::methods::service::{Delete, Upsert};
use drover_rpc::{Error, Options};
use tokio::sync::watch;

use crate::connection::{Backoff, CALL_TIMEOUT, is_outage};
use crate::context::NodeContext;
use crate::event;
use crate::mailbox::{Mailbox, Message};

/// A call that failed may yet take effect, after a later one and with an older health. So all is
/// said once more after this long.
const REPEAT_AFTER: Duration = Duration::from_mins(1);

struct Registrar {
    ctx: Arc<NodeContext>,
    namespace: Namespace,
    /// Every registration that the servers may have.
    held: BTreeSet<ServiceId>,
    /// The registrations that they are known to have.
    confirmed: Vec<ServiceRegistration>,
}

/// `earlier` may have been registered by an agent before this one.
pub async fn run(
    ctx: Arc<NodeContext>,
    namespace: Namespace,
    earlier: BTreeSet<ServiceId>,
    mut updates: watch::Receiver<Vec<ServiceRegistration>>,
    mailbox: Mailbox,
) {
    let mut reconnected = ctx.reconnected.subscribe();
    let mut registrar = Registrar { ctx, namespace, held: earlier, confirmed: Vec::new() };
    let mut is_in_doubt = false;
    loop {
        tokio::select! {
            () = tokio::time::sleep(REPEAT_AFTER), if is_in_doubt => {
                is_in_doubt = false;
                registrar.confirmed.clear();
            }
            changed = updates.changed() => if changed.is_err() { return },
            // A Nomad server drops the services of a node that it takes for dead.
            _ = reconnected.changed() => registrar.confirmed.clear(),
        }
        let (mut backoff, mut has_reported) = (Backoff::default(), false);
        loop {
            let wanted = updates.borrow_and_update().clone();
            let Err(error) = registrar.reconcile(wanted).await else { break };
            is_in_doubt = true;
            if !is_outage(&error) && !std::mem::replace(&mut has_reported, true) {
                mailbox.send(Message::Event(event::unregistered(&error.message))).await;
            }
            backoff.pause("update the service registry", &error).await;
        }
    }
}

impl Registrar {
    async fn reconcile(&mut self, wanted: Vec<ServiceRegistration>) -> Result<(), Error> {
        let options = Options { namespace: self.namespace.clone(), ..self.ctx.options() };
        let servers = &self.ctx.servers;
        let ids: BTreeSet<_> = wanted.iter().map(|service| service.id.clone()).collect();
        self.confirmed.retain(|service| wanted.contains(service));
        for id in &self.held - &ids {
            match servers.call_for_task(&options, &Delete { id: id.clone() }, CALL_TIMEOUT).await {
                // The protocol carries errors as text, so there is no kind to match.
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
