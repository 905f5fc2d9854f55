//! The actor that times every node, and tells a node's actor when it has expired.

mod deadlines;
mod policy;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler};
use actix_rt::ArbiterHandle;
use drover_config::ServerConfig;
use drover_model::{NodeId, Span};
use drover_storage::Command;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub use self::deadlines::{BrakeState, Liveness};
use self::deadlines::{Deadlines, TICK};
pub(super) use self::policy::TtlPolicy;
use super::node::Nodes;
use super::term::Term;
use crate::mailbox::{Envelope, Mailbox, messages, metered};

pub(super) struct Heartbeats {
    term: Term,
    deadlines: Deadlines,
    renewals: Renewals,
    nodes: Weak<Nodes>,
}

/// When each node that has just spoken owes its next heartbeat. The actor collects these before it
/// does anything, so none has to wake it.
#[derive(Clone, Default)]
pub(super) struct Renewals(Arc<Mutex<HashMap<NodeId, Instant>>>);

impl Renewals {
    pub fn note(&self, node: NodeId, due: Instant) {
        self.0.lock().insert(node, due);
    }
}

pub(super) struct Forget(pub NodeId);
pub(super) struct Inspect;

messages! {
    Forget;
    Inspect => Liveness;
}

impl Heartbeats {
    pub fn start(
        thread: &ArbiterHandle,
        term: &Term,
        settings: &ServerConfig,
        renewals: Renewals,
        nodes: Weak<Nodes>,
    ) -> Mailbox<Self> {
        let (state, policy, now) = (term.store().state(), TtlPolicy::new(settings), Instant::now());
        let failover = policy.failover(state.longest_ttl().to_std(), state.node_count());
        let mut deadlines = Deadlines::new(settings.heartbeat_grace, settings.heartbeat_brake, now);
        for node in state.nodes(..).filter(|node| !node.status.is_silent()) {
            deadlines.inherit(node.id, now, failover);
        }
        term.spawn(thread, record_longest_ttl(term.clone(), policy));
        let meter = &term.metrics().mailboxes.heartbeats;
        Mailbox::start(thread, 16, meter, Self { term: term.clone(), deadlines, renewals, nodes })
    }

    fn collect_renewals(&mut self) {
        let renewals = std::mem::take(&mut *self.renewals.0.lock());
        renewals.into_iter().for_each(|(node, due)| self.deadlines.renew(node, due));
    }

    fn tick(&mut self) {
        self.collect_renewals();
        let before = self.deadlines.liveness().brake;
        let (now, consensus) = (Instant::now(), &self.term.consensus);
        if consensus.has_just_lost_a_server() {
            self.deadlines.server_lost(now);
        }
        let expired = self.deadlines.tick(now, consensus.has_quorum());
        let Liveness { tracked, silent, brake } = self.deadlines.liveness();
        match brake {
            _ if brake == before => {}
            BrakeState::Engaged => {
                tracing::warn!(
                    silent,
                    tracked,
                    "most nodes are silent: holding back from marking them down"
                );
            }
            BrakeState::Exhausted => {
                tracing::warn!(
                    silent,
                    tracked,
                    "the nodes stayed silent past max_hold: marking them down"
                );
            }
            BrakeState::Off => tracing::info!("the heartbeat brake is off again"),
        }
        let Some(nodes) = self.nodes.upgrade() else { return };
        for node in expired {
            let nodes = nodes.clone();
            actix::spawn(async move { nodes.expire(node).await });
        }
    }
}

/// Keeps the longest TTL in the state, for a next leader whose settings may differ.
async fn record_longest_ttl(term: Term, policy: TtlPolicy) {
    let mut last_granted = Instant::now();
    loop {
        let state = term.store().state();
        let recorded = state.longest_ttl().to_std();
        let longest =
            Duration::from_secs(policy.longest(state.node_count()).as_secs_f64().ceil() as u64);
        drop(state);
        if longest >= recorded {
            last_granted = Instant::now();
        }
        // A longer one stands until the last node that was given it is due.
        if longest > recorded || (longest < recorded && last_granted.elapsed() > recorded) {
            // It is tried again on the next round.
            let _ = term.commit(Command::SetLongestTtl(Span::from(longest))).await;
        }
        sleep(Duration::from_secs(1)).await;
    }
}

metered!(Heartbeats);

impl Actor for Heartbeats {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.term.bind(ctx);
        ctx.run_interval(TICK, |heartbeats, _| heartbeats.tick());
    }
}

impl Handler<Forget> for Heartbeats {
    type Result = ();

    fn handle(&mut self, Forget(node): Forget, _: &mut Context<Self>) {
        self.collect_renewals();
        // It may have registered again meanwhile.
        if self.term.store().state().node(node).is_none() {
            self.deadlines.forget(node);
        }
    }
}

impl Handler<Envelope<Inspect>> for Heartbeats {
    type Result = ();

    fn handle(&mut self, Envelope(Inspect, reply): Envelope<Inspect>, _: &mut Context<Self>) {
        self.collect_renewals();
        reply.send(self.deadlines.liveness());
    }
}
