//! One actor for each live node, which takes that node's changes in order.
//!
//! A heartbeat that brings no news is answered in place while the actor is idle. Waking its thread
//! would cost more than all the rest of the call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use actix_rt::ArbiterHandle;
use drover_config::ServerConfig;
use drover_model::{NodeId, NodeStatus};
use drover_rpc::Error;
use drover_storage::{Applied, Command, Refusal};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::heartbeats::{Forget, Heartbeats, Inspect, Liveness, Renewals, TtlPolicy};
use super::term::{Term, refused};
use crate::mailbox::{Envelope, Mailbox, Request, messages, metered};

/// A node's own calls and an operator's; more than these wait their turn outside.
const MAILBOX: usize = 8;

struct Node {
    id: NodeId,
    shared: Arc<Shared>,
    lease: Arc<Lease>,
}

/// When the last TTL that the node was granted runs out.
type Lease = Mutex<Option<Instant>>;

struct Handle {
    mailbox: Mailbox<Node>,
    lease: Arc<Lease>,
}

/// What all the node actors use.
struct Shared {
    term: Term,
    heartbeats: Mailbox<Heartbeats>,
    renewals: Renewals,
    policy: TtlPolicy,
}

impl Shared {
    fn status(&self, node: NodeId) -> Option<NodeStatus> {
        self.term.store().state().node(node).map(|node| node.status)
    }

    fn grant_ttl(&self, node: NodeId, lease: &mut Option<Instant>) -> Duration {
        let ttl = self.policy.pick(self.term.store().state().node_count(), rand::random());
        self.renewals.note(node, *lease.insert(Instant::now() + ttl));
        ttl
    }
}

struct Heartbeat(Option<NodeStatus>);
struct Change(Command);
struct Expire;

messages! {
    Heartbeat => Result<(Duration, Option<Applied>), Error>;
    Change => Result<Applied, Error>;
    Expire => ();
}

metered!(Node);

impl Actor for Node {
    type Context = Context<Self>;
}

impl Node {
    /// Takes no other message until the command is applied.
    fn commit(
        &self,
        command: Command,
        ctx: &mut Context<Self>,
        then: impl FnOnce(Result<Applied, Error>, &mut Self) + 'static,
    ) {
        let shared = self.shared.clone();
        let commit = async move { shared.term.commit(command).await };
        ctx.wait(commit.into_actor(self).map(|result, node, _| then(result, node)));
    }

    fn grant_ttl(&self) -> Duration {
        self.shared.grant_ttl(self.id, &mut self.lease.lock())
    }
}

impl Handler<Envelope<Heartbeat>> for Node {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Heartbeat(reported), reply): Envelope<Heartbeat>,
        ctx: &mut Context<Self>,
    ) {
        let Some(stored) = self.shared.status(self.id) else {
            return reply.send(Err(refused(&Refusal::NodeNotFound)));
        };
        match reported.filter(|status| *status != stored) {
            None => reply.send(Ok((self.grant_ttl(), None))),
            Some(status) => {
                self.commit(
                    Command::SetNodeStatus { node: self.id, status },
                    ctx,
                    |result, node| {
                        reply.send(result.map(|applied| (node.grant_ttl(), Some(applied))));
                    },
                );
            }
        }
    }
}

impl Handler<Envelope<Change>> for Node {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Change(command), reply): Envelope<Change>,
        ctx: &mut Context<Self>,
    ) {
        // A node that registers is timed even if it hangs up before its first heartbeat.
        let registers = matches!(command, Command::RegisterNode(_));
        self.commit(command, ctx, move |result, node| {
            if registers && result.is_ok() {
                node.grant_ttl();
            }
            reply.send(result);
        });
    }
}

impl Handler<Envelope<Expire>> for Node {
    type Result = ();

    fn handle(&mut self, Envelope(Expire, reply): Envelope<Expire>, ctx: &mut Context<Self>) {
        let spoke_since = self.lease.lock().is_some_and(|due| due > Instant::now());
        if spoke_since || self.shared.status(self.id).is_none_or(NodeStatus::is_silent) {
            return reply.send(());
        }
        tracing::warn!(node = %self.id, "the node missed its heartbeat and is down");
        self.shared.term.metrics().expired_nodes.add(1);
        self.commit(Command::ExpireNode(self.id), ctx, |result, node| {
            if result.is_err() {
                node.shared.renewals.note(node.id, Instant::now());
            }
            reply.send(());
        });
    }
}

/// Finds a node's actor, starting it on the first call and letting it go once the node is down.
pub(super) struct Nodes {
    thread: ArbiterHandle,
    shared: Arc<Shared>,
    actors: Mutex<HashMap<NodeId, Arc<Handle>>>,
}

impl Nodes {
    pub fn start(thread: &ArbiterHandle, term: &Term, settings: &ServerConfig) -> Arc<Self> {
        Arc::new_cyclic(|nodes| {
            let (renewals, policy) = (Renewals::default(), TtlPolicy::new(settings));
            let heartbeats =
                Heartbeats::start(thread, term, settings, renewals.clone(), nodes.clone());
            let shared = Shared { term: term.clone(), heartbeats, renewals, policy };
            Self { thread: thread.clone(), shared: Arc::new(shared), actors: Mutex::default() }
        })
    }

    pub async fn heartbeat(
        &self,
        id: NodeId,
        status: Option<NodeStatus>,
    ) -> Result<(Duration, Option<Applied>), Error> {
        match self.renew_in_place(id, status) {
            Some(ttl) => Ok((ttl, None)),
            None => self.ask(id, Heartbeat(status)).await?,
        }
    }

    /// An expiry makes the actor busy first, and reads the lease after. So either it sees this
    /// renewal, or this heartbeat waits behind it.
    fn renew_in_place(&self, id: NodeId, reported: Option<NodeStatus>) -> Option<Duration> {
        let handle = self.actors.lock().get(&id)?.clone();
        let mut lease = handle.lease.lock();
        let is_no_news =
            |stored: NodeStatus| !stored.is_silent() && reported.unwrap_or(stored) == stored;
        (handle.mailbox.is_idle() && self.shared.status(id).is_some_and(is_no_news))
            .then(|| self.shared.grant_ttl(id, &mut lease))
    }

    pub async fn change(&self, id: NodeId, command: Command) -> Result<Applied, Error> {
        self.ask(id, Change(command)).await?
    }

    pub async fn expire(&self, id: NodeId) {
        // It fails only when the term has ended, and the next leader times the node afresh.
        let _ = self.ask(id, Expire).await;
    }

    /// Clears the timer and the actor of a node that was removed.
    pub fn forget(&self, id: NodeId) {
        self.shared.heartbeats.tell(Forget(id));
        self.retire(id);
    }

    pub async fn liveness(&self) -> Result<Liveness, Error> {
        self.shared.heartbeats.ask(Inspect).await
    }

    async fn ask<R: Request>(&self, id: NodeId, request: R) -> Result<R::Answer, Error>
    where
        Node: Handler<Envelope<R>>,
    {
        let start = || {
            let lease = Arc::<Lease>::default();
            let node = Node { id, shared: self.shared.clone(), lease: lease.clone() };
            let meter = &self.shared.term.metrics().mailboxes.node;
            Arc::new(Handle { mailbox: Mailbox::start(&self.thread, MAILBOX, meter, node), lease })
        };
        let handle = self.actors.lock().entry(id).or_insert_with(start).clone();
        let answer = handle.mailbox.ask(request).await;
        drop(handle);
        self.retire(id);
        answer
    }

    /// An actor that is in use stays, or a second one could start beside it.
    fn retire(&self, id: NodeId) {
        if self.shared.status(id).is_none_or(NodeStatus::is_silent) {
            let mut actors = self.actors.lock();
            if actors
                .get(&id)
                .is_some_and(|actor| Arc::strong_count(actor) == 1 && actor.mailbox.is_idle())
            {
                actors.remove(&id);
            }
        }
    }
}
