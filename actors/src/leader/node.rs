//! One actor for each live node, which takes that node's changes in order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use actix_rt::ArbiterHandle;
use drover_jobspec::config::ServerConfig;
use drover_model::{NodeId, NodeStatus};
use drover_rpc::Error;
use drover_storage::{Applied, Command, Refusal};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::heartbeats::{Forget, Heartbeats, Inspect, Liveness, Renew, TtlPolicy};
use super::term::{Term, refused};
use crate::mailbox::{Letter, Mailbox, Request, messages, metered};

/// A node's own calls and an operator's; more than these wait their turn outside.
const MAILBOX: usize = 8;

struct Node {
    id: NodeId,
    shared: Arc<Shared>,
    /// When the last TTL that this actor granted runs out.
    promised_until: Option<Instant>,
}

/// What all the node actors use.
struct Shared {
    term: Term,
    heartbeats: Mailbox<Heartbeats>,
    policy: TtlPolicy,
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
    fn status(&self) -> Option<NodeStatus> {
        self.shared.term.store().state().node(self.id).map(|node| node.status)
    }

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

    fn grant_ttl(&mut self) -> Duration {
        let nodes = self.shared.term.store().state().node_count();
        let ttl = self.shared.policy.pick(nodes, rand::random());
        let due = Instant::now() + ttl;
        self.promised_until = Some(due);
        self.shared.heartbeats.tell(Renew { node: self.id, due });
        ttl
    }
}

impl Handler<Letter<Heartbeat>> for Node {
    type Result = ();

    fn handle(
        &mut self,
        Letter(Heartbeat(reported), reply): Letter<Heartbeat>,
        ctx: &mut Context<Self>,
    ) {
        let Some(stored) = self.status() else {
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

impl Handler<Letter<Change>> for Node {
    type Result = ();

    fn handle(&mut self, Letter(Change(command), reply): Letter<Change>, ctx: &mut Context<Self>) {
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

impl Handler<Letter<Expire>> for Node {
    type Result = ();

    fn handle(&mut self, Letter(Expire, reply): Letter<Expire>, ctx: &mut Context<Self>) {
        let spoke_since = self.promised_until.is_some_and(|due| due > Instant::now());
        if spoke_since || self.status().is_none_or(NodeStatus::is_silent) {
            return reply.send(());
        }
        tracing::warn!(node = %self.id, "the node missed its heartbeat and is down");
        self.shared.term.metrics().expired_nodes.add(1);
        self.commit(Command::ExpireNode(self.id), ctx, |result, node| {
            if result.is_err() {
                node.shared.heartbeats.tell(Renew { node: node.id, due: Instant::now() });
            }
            reply.send(());
        });
    }
}

/// Finds a node's actor, starting it on the first call and letting it go once the node is down.
pub(super) struct Nodes {
    lane: ArbiterHandle,
    shared: Arc<Shared>,
    actors: Mutex<HashMap<NodeId, Arc<Mailbox<Node>>>>,
}

impl Nodes {
    pub fn start(lane: &ArbiterHandle, term: &Term, settings: &ServerConfig) -> Arc<Self> {
        Arc::new_cyclic(|nodes| {
            let heartbeats = Heartbeats::start(lane, term, settings, nodes.clone());
            let shared =
                Shared { term: term.clone(), heartbeats, policy: TtlPolicy::new(settings) };
            Self { lane: lane.clone(), shared: Arc::new(shared), actors: Mutex::default() }
        })
    }

    pub async fn heartbeat(
        &self,
        id: NodeId,
        status: Option<NodeStatus>,
    ) -> Result<(Duration, Option<Applied>), Error> {
        self.ask(id, Heartbeat(status)).await?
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
        Node: Handler<Letter<R>>,
    {
        let start = || {
            let node = Node { id, shared: self.shared.clone(), promised_until: None };
            let meter = &self.shared.term.metrics().mailboxes.node;
            Arc::new(Mailbox::start(&self.lane, MAILBOX, meter, node))
        };
        let mailbox = self.actors.lock().entry(id).or_insert_with(start).clone();
        let answer = mailbox.ask(request).await;
        drop(mailbox);
        self.retire(id);
        answer
    }

    /// An actor that is in use stays, or a second one could start beside it.
    fn retire(&self, id: NodeId) {
        let state = self.shared.term.store().state();
        if state.node(id).is_none_or(|node| node.status.is_silent()) {
            let mut actors = self.actors.lock();
            if actors.get(&id).is_some_and(|actor| Arc::strong_count(actor) == 1 && actor.is_idle())
            {
                actors.remove(&id);
            }
        }
    }
}
