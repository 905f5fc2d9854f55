//! The actor that drives gossip: it feeds it packets and the time, and does what it asks.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, SpawnHandle, WrapFuture};
use drover_gossip::{
    Change, Error, Gossip, KeyOperation, KeyReport, Keyring, Member, MemberEvent, NewCluster,
    Output, Profile, RequestId, SavedState, Settings, WaitReason,
};
use drover_model::ServerId;
use drover_rpc::Dialer;
use drover_storage::{EventType, LocalKey, Peer};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::history::{HistoryRecorder, type_of};
use super::{Directory, SendPacket, exchange};
use crate::consensus::Founders;
use crate::mailbox::{Envelope, Reply, messages, metered};
use crate::{Consensus, Identity};

/// A misconfigured peer sends several bad packets a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// How long a server that has started gives the peers that it remembers to answer. It is about as
/// long as a running one takes to find that a peer has failed.
const STARTUP_GRACE: Duration = Duration::from_secs(5);

pub(super) struct Handles {
    pub identity: Arc<Identity>,
    pub consensus: Consensus,
    pub directory: Directory,
    pub recorder: HistoryRecorder,
    pub send: SendPacket,
    pub dialer: Arc<dyn Dialer>,
}

pub(super) struct MemberTracker {
    gossip: Gossip,
    handles: Handles,
    /// The leader that readers were last told of.
    announced: Option<Member>,
    /// The remembered peers that have not answered since the start. Gossip lists them as failed,
    /// but that is not yet known.
    unheard: HashSet<ServerId>,
    lacks_quorum: bool,
    timer: SpawnHandle,
    /// Resolves once every save so far is on disk.
    saved: Shared<BoxFuture<'static, ()>>,
    last_warning: Option<Instant>,
    joins: HashMap<RequestId, Reply<Result<Profile, Error>>>,
    key_changes: HashMap<RequestId, Reply<Result<KeyReport, Error>>>,
    leaving: Vec<Reply<()>>,
}

pub(super) struct Packet {
    pub from: SocketAddr,
    pub packet: Vec<u8>,
}
pub(super) struct Question {
    pub from: SocketAddr,
    pub request: Vec<u8>,
}
pub(super) struct Join(pub SocketAddr);
pub(super) struct FirstJoinPassEnded;
pub(super) struct Leave;
pub(super) struct ForceLeave {
    pub name: String,
    pub prune: bool,
}
pub(super) struct ManageKeys(pub KeyOperation);
pub(super) struct PrimaryKey;

messages! {
    Packet => ();
    Question => Vec<u8>;
    Join => Result<Profile, Error>;
    FirstJoinPassEnded;
    Leave => ();
    ForceLeave => Result<(), Error>;
    ManageKeys => Result<KeyReport, Error>;
    PrimaryKey => Option<drover_gossip::Key>;
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl MemberTracker {
    pub fn new(profile: Profile, keyring: Keyring, handles: Handles) -> io::Result<Self> {
        let memory: SavedState = handles.identity.disk.local(LocalKey::Gossip)?.unwrap_or_default();
        let gossip =
            Gossip::new(profile, memory, keyring, Settings::default(), rand::random(), now());
        let gossip = gossip.map_err(io::Error::other)?;
        handles.directory.publish(gossip.members().cloned().collect());
        let peers = gossip.members().filter(|member| !member.status.is_up());
        let unheard = peers.map(|member| member.profile.id).collect();
        let quorum = [EventType::QuorumLost, EventType::QuorumRegained];
        let last = handles.recorder.latest(|event| quorum.contains(&event.event_type()));
        Ok(Self {
            gossip,
            handles,
            unheard,
            lacks_quorum: last.is_some_and(|event| event.event_type() == EventType::QuorumLost),
            announced: None,
            timer: SpawnHandle::default(),
            saved: async {}.boxed().shared(),
            last_warning: None,
            joins: HashMap::new(),
            key_changes: HashMap::new(),
            leaving: Vec::new(),
        })
    }

    /// Does all that gossip has asked for. It follows every call into gossip.
    fn act(&mut self, ctx: &mut Context<Self>) {
        let outputs = self.gossip.drain();
        // Before the events go out, so that whoever reacts to one finds the list up to date.
        if outputs.iter().any(|output| matches!(output, Output::Event(_))) {
            self.handles.directory.publish(self.gossip.members().cloned().collect());
        }
        outputs.into_iter().for_each(|output| self.handle_output(output, ctx));
        self.announce_leadership();

        ctx.cancel_future(self.timer);
        if let Some(deadline) = self.gossip.next_deadline() {
            self.timer =
                ctx.run_later(deadline.saturating_duration_since(now()), |tracker, ctx| {
                    tracker.gossip.tick(now());
                    tracker.act(ctx);
                });
        }
    }

    fn handle_output(&mut self, output: Output, ctx: &mut Context<Self>) {
        match output {
            Output::Send { to, packet } => (self.handles.send)(&packet, to),
            Output::Call { request_id, to, request } => {
                let dialer = self.handles.dialer.clone();
                let call = async move { exchange::call(&*dialer, to, &request).await };
                ctx.spawn(call.into_actor(self).map(move |reply, tracker, ctx| {
                    tracker.gossip.complete(
                        request_id,
                        reply.map_err(|error| error.to_string()),
                        now(),
                    );
                    tracker.act(ctx);
                }));
            }
            Output::Save(memory) => self.save(memory),
            Output::Event(event) => self.announce_member(event),
            Output::Joined { request_id, result } => {
                if let Some(caller) = self.joins.remove(&request_id) {
                    caller.send(result);
                }
            }
            Output::Keys { request_id, report } => {
                if let Some(caller) = self.key_changes.remove(&request_id) {
                    caller.send(Ok(report));
                }
            }
            // Every start passes through this one, and a join that fails warns by itself.
            Output::Waiting(WaitReason::FirstJoinPass) => {}
            Output::Waiting(reason) => tracing::warn!("no cluster yet: {reason}"),
            Output::Bootstrap(founding) => self.found(founding),
            Output::Left => self.leaving.drain(..).for_each(|caller| caller.send(())),
        }
    }

    fn save(&mut self, memory: SavedState) {
        let (earlier, identity) = (self.saved.clone(), self.handles.identity.clone());
        let save = async move {
            earlier.await;
            // A promise that might be forgotten could found a second cluster.
            identity.save(LocalKey::Gossip, memory).await.expect("gossip's memory is saved");
        };
        self.saved = save.boxed().shared();
        actix::spawn(self.saved.clone());
    }

    fn found(&self, NewCluster { cluster, founders }: NewCluster) {
        let voters = founders.iter().map(|profile| (profile.id, peer_of(profile))).collect();
        let consensus = self.handles.consensus.clone();
        actix::spawn(async move {
            if let Err(error) = consensus.found(Founders { cluster, voters }).await {
                tracing::error!(%error, "cannot found the cluster");
            }
        });
    }

    fn member(&self, id: Option<ServerId>) -> Option<Member> {
        self.gossip.members().find(|member| Some(member.profile.id) == id).cloned()
    }

    fn announce_member(&mut self, MemberEvent { change, member }: MemberEvent) {
        if self.unheard.contains(&member.profile.id) {
            if change != Change::Reap && !member.status.is_up() {
                return;
            }
            self.unheard.remove(&member.profile.id);
            // It was this server that went away.
            if change != Change::Reap && !self.handles.recorder.is_news(&member) {
                return;
            }
        }
        let (name, address) = (member.name(), member.profile.gossip_address);
        tracing::info!(name, %address, "member {change}");
        self.emit(type_of(change), member);
    }

    /// Those that have not answered by now are gone.
    fn end_startup_grace(&mut self) {
        let unheard = std::mem::take(&mut self.unheard);
        let gone = self.gossip.members().filter(|member| unheard.contains(&member.profile.id));
        let gone: Vec<_> = gone.filter(|it| self.handles.recorder.is_news(it)).cloned().collect();
        for member in gone {
            self.announce_member(MemberEvent {
                change: Change::between(None, member.status),
                member,
            });
        }
        self.announce_leadership();
    }

    /// The leader is lost before the quorum is, and the quorum returns before the leader does.
    fn announce_leadership(&mut self) {
        let lacks_quorum = self.handles.consensus.leader().is_none()
            && (self.lacks_quorum || self.sees_too_few_voters());
        if lacks_quorum {
            self.announce_leader();
        }
        let own = self.member(Some(self.handles.identity.id));
        if let Some(own) = own.filter(|_| lacks_quorum != self.lacks_quorum) {
            self.lacks_quorum = lacks_quorum;
            self.emit(
                if lacks_quorum { EventType::QuorumLost } else { EventType::QuorumRegained },
                own,
            );
        }
        self.announce_leader();
    }

    fn sees_too_few_voters(&self) -> bool {
        let mut voters = self.handles.consensus.status().servers;
        voters.retain(|_, server| server.voter);
        let reached = self.gossip.members().filter(|member| {
            let id = &member.profile.id;
            voters.contains_key(id) && (member.status.is_up() || self.unheard.contains(id))
        });
        let is_staying = self.gossip.next_deadline().is_some();
        is_staying && !voters.is_empty() && reached.count() <= voters.len() / 2
    }

    /// Whether the history already tells of this election, from before a restart.
    fn has_told_of(&self, leader: &Member) -> bool {
        let kinds = [EventType::LeaderElected, EventType::LeaderLost, EventType::QuorumLost];
        let last = self.handles.recorder.latest(|event| kinds.contains(&event.event_type()));
        last.is_some_and(|last| {
            last.event_type() == EventType::LeaderElected
                && last.member.profile.id == leader.profile.id
                && last.term == self.handles.consensus.status().term
        })
    }

    /// Raft can know a leader before gossip does; it is then announced with its arrival.
    fn announce_leader(&mut self) {
        let leader = self.member(self.handles.consensus.leader());
        let id = |member: &Option<Member>| member.as_ref().map(|member| member.profile.id);
        if id(&leader) == id(&self.announced) {
            return;
        }
        match (std::mem::replace(&mut self.announced, leader.clone()), leader) {
            (_, Some(leader)) => {
                tracing::info!(name = leader.name(), "the cluster has a leader");
                self.handles.consensus.metrics().leader_changes.add(1);
                if !self.has_told_of(&leader) {
                    self.emit(EventType::LeaderElected, leader);
                }
            }
            (Some(former), None) if !self.handles.consensus.has_stopped() => {
                tracing::warn!("the cluster has no leader");
                self.emit(
                    EventType::LeaderLost,
                    self.member(Some(former.profile.id)).unwrap_or(former),
                );
            }
            _ => {}
        }
    }

    fn emit(&self, kind: EventType, member: Member) {
        let Handles { consensus, recorder, .. } = &self.handles;
        recorder.record(consensus.store().state().index(), consensus.status().term, kind, member);
    }

    fn follow_leader(&mut self, ctx: &mut Context<Self>) {
        let consensus = self.handles.consensus.clone();
        let known = consensus.leader();
        self.announce_leadership();
        let changed = async move { consensus.leader_is(|leader| leader != known).await };
        ctx.spawn(changed.into_actor(self).map(|(), tracker, ctx| tracker.follow_leader(ctx)));
    }

    fn warn_of_refusal(&mut self, from: SocketAddr, error: &Error) {
        let recently = self.last_warning.is_some_and(|at| now() - at < WARNING_INTERVAL);
        if !recently && !matches!(error, Error::OwnAddress) {
            self.last_warning = Some(now());
            tracing::warn!(%from, %error, "refused gossip");
        }
    }
}

/// How Raft lists a server.
pub(crate) fn peer_of(profile: &Profile) -> Peer {
    Peer {
        name: format!("{}.{}", profile.name, profile.region),
        address: Some(profile.rpc_address),
    }
}

metered!(MemberTracker);

impl Actor for MemberTracker {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let mut cluster = self.handles.identity.cluster.subscribe();
        let adopted = async move { *cluster.wait_for(Option::is_some).await.ok()? };
        ctx.spawn(adopted.into_actor(self).map(|cluster, tracker, ctx| {
            if let Some(cluster) = cluster {
                tracker.gossip.set_cluster(cluster, now());
                tracker.act(ctx);
            }
        }));
        ctx.run_later(STARTUP_GRACE, |tracker, _| tracker.end_startup_grace());
        self.act(ctx);
        self.follow_leader(ctx);
    }
}

impl Handler<Envelope<Packet>> for MemberTracker {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Packet { from, packet }, reply): Envelope<Packet>,
        ctx: &mut Context<Self>,
    ) {
        if let Err(error) = self.gossip.receive(&packet, now()) {
            self.warn_of_refusal(from, &error);
        }
        self.act(ctx);
        reply.send(());
    }
}

impl Handler<Envelope<Question>> for MemberTracker {
    type Result = ();

    fn handle(&mut self, Envelope(question, reply): Envelope<Question>, ctx: &mut Context<Self>) {
        let (answer, error) = self.gossip.answer(&question.request, now());
        if let Some(error) = error {
            self.warn_of_refusal(question.from, &error);
        }
        self.act(ctx);
        // The answer may be a promise, which has to outlive a crash.
        actix::spawn(self.saved.clone().map(|()| reply.send(answer)));
    }
}

impl Handler<Envelope<Join>> for MemberTracker {
    type Result = ();

    fn handle(&mut self, Envelope(Join(address), reply): Envelope<Join>, ctx: &mut Context<Self>) {
        self.joins.insert(self.gossip.join(address), reply);
        self.act(ctx);
    }
}

impl Handler<FirstJoinPassEnded> for MemberTracker {
    type Result = ();

    fn handle(&mut self, _: FirstJoinPassEnded, ctx: &mut Context<Self>) {
        self.gossip.first_join_pass_ended(now());
        self.act(ctx);
    }
}

impl Handler<Envelope<Leave>> for MemberTracker {
    type Result = ();

    fn handle(&mut self, Envelope(Leave, reply): Envelope<Leave>, ctx: &mut Context<Self>) {
        self.leaving.push(reply);
        self.gossip.leave(now());
        self.act(ctx);
    }
}

impl Handler<Envelope<ForceLeave>> for MemberTracker {
    type Result = ();

    fn handle(&mut self, Envelope(order, reply): Envelope<ForceLeave>, ctx: &mut Context<Self>) {
        let result = self.gossip.force_leave(&order.name, order.prune, now());
        self.act(ctx);
        reply.send(result);
    }
}

impl Handler<Envelope<ManageKeys>> for MemberTracker {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(ManageKeys(operation), reply): Envelope<ManageKeys>,
        ctx: &mut Context<Self>,
    ) {
        match self.gossip.manage_keys(operation, now()) {
            Ok(request_id) => drop(self.key_changes.insert(request_id, reply)),
            Err(error) => reply.send(Err(error)),
        }
        self.act(ctx);
    }
}

impl Handler<Envelope<PrimaryKey>> for MemberTracker {
    type Result = ();

    fn handle(&mut self, Envelope(PrimaryKey, reply): Envelope<PrimaryKey>, _: &mut Context<Self>) {
        reply.send(self.gossip.primary_key().cloned());
    }
}
