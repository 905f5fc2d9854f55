//! Agreeing on who founds a region's cluster.
//!
//! The lowest ID proposes, and founds once every live server has promised itself to that proposal.
//! A server holds one promise at a time, so two proposals that share a server cannot both succeed.
//! The promiser keeps asking whether the proposal is still open. A proposer therefore saves nothing: each
//! proposal has a random cluster ID, and one that it does not know is abandoned for good.

mod reason;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use drover_model::{ClusterId, Id, ServerId};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

pub use self::reason::{ProposalRefusal, WaitReason};
use self::view::View;
use crate::{Member, Profile};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// The decision to start a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewCluster {
    pub cluster: ClusterId,
    /// The first voters, this server among them, by ID.
    pub founders: Vec<Profile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Promise {
    proposer: ServerId,
    cluster: ClusterId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub cluster: ClusterId,
    pub expect: NonZeroU32,
    /// Every live server that the proposer knows, itself included.
    pub servers: BTreeSet<ServerId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BootstrapRequest {
    Propose(Proposal),
    #[serde(rename = "DoesItStand")]
    IsOpen(ClusterId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BootstrapReply {
    Promised,
    Refused(ProposalRefusal),
    #[serde(rename = "Stands")]
    Open,
    Abandoned,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Ask {
        peer: ServerId,
        address: SocketAddr,
        question: BootstrapRequest,
    },
    /// The promise was released.
    Save,
    Wait(WaitReason),
    Bootstrap(NewCluster),
}

pub(crate) struct Bootstrap {
    state: State,
    joined: bool,
    reported: Option<WaitReason>,
    retry_after: Duration,
    rng: SmallRng,
    actions: Vec<Action>,
}

enum State {
    Free,
    /// `ask_at` is unset while the proposer is being asked.
    Promised {
        promise: Promise,
        ask_at: Option<Instant>,
    },
    Proposing {
        proposal: Proposal,
        round: Round,
    },
    InCluster(ClusterId),
}

enum Round {
    Due(Instant),
    /// The answers so far. `None` means that no answer came.
    Open(BTreeMap<ServerId, Option<BootstrapReply>>),
}

impl Bootstrap {
    pub fn new(promise: Option<Promise>, seed: u64, now: Instant) -> Self {
        let promised = |promise| State::Promised { promise, ask_at: Some(now) };
        Self {
            state: promise.map_or(State::Free, promised),
            joined: false,
            reported: None,
            retry_after: FIRST_RETRY,
            rng: SmallRng::seed_from_u64(seed),
            actions: Vec::new(),
        }
    }

    pub fn promise(&self) -> Option<&Promise> {
        match &self.state {
            State::Promised { promise, .. } => Some(promise),
            _ => None,
        }
    }

    pub fn first_join_pass_ended(&mut self) {
        self.joined = true;
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match self.state {
            State::Promised { ask_at, .. } => ask_at,
            State::Proposing { round: Round::Due(at), .. } => Some(at),
            _ => None,
        }
    }

    /// Acts on the other members, the answers heard and the time.
    pub fn advance<'a>(
        &mut self,
        local: &'a Profile,
        members: impl Iterator<Item = &'a Member>,
        now: Instant,
    ) -> Vec<Action> {
        if let Some(cluster) = local.cluster {
            self.state = State::InCluster(cluster);
        }
        if !matches!(self.state, State::InCluster(_))
            && let Err(reason) = self.step(&View::new(local, members), now)
            && self.reported.replace(reason.clone()).as_ref() != Some(&reason)
        {
            self.actions.push(Action::Wait(reason));
        }
        std::mem::take(&mut self.actions)
    }

    fn step(&mut self, view: &View, now: Instant) -> Result<(), WaitReason> {
        if let State::Promised { promise, ask_at } = &mut self.state {
            if let Some(proposer) = view.peer(promise.proposer) {
                if ask_at.take_if(|at| *at <= now).is_some() {
                    self.actions.push(ask(proposer, BootstrapRequest::IsOpen(promise.cluster)));
                }
                return Err(WaitReason::Promised(proposer.full_name()));
            }
            self.release();
        }
        if !self.joined {
            return Err(WaitReason::FirstJoinPass);
        }
        let expect = view.turn_to_propose().inspect_err(|_| self.state = State::Free)?;
        if expect == NonZeroU32::MIN {
            let cluster = self.random_cluster();
            self.create_cluster(cluster, vec![view.local.clone()]);
            return Ok(());
        }
        self.propose(view, expect, now)
    }

    fn propose(&mut self, view: &View, expect: NonZeroU32, now: Instant) -> Result<(), WaitReason> {
        let servers = view.alive().chain([view.local]).map(|server| server.id).collect();
        // With other servers it is still the same proposal, so the promises to it stay good.
        let (cluster, round) = match std::mem::replace(&mut self.state, State::Free) {
            State::Proposing { proposal, round } if proposal.servers == servers => {
                (proposal.cluster, round)
            }
            State::Proposing { proposal, .. } => (proposal.cluster, self.first_round(now)),
            _ => (self.random_cluster(), self.first_round(now)),
        };
        let proposal = Proposal { cluster, expect, servers };
        let (round, outcome) = match round {
            Round::Due(at) if at <= now => {
                let question = || BootstrapRequest::Propose(proposal.clone());
                self.actions.extend(view.alive().map(|peer| ask(peer, question())));
                (Round::Open(BTreeMap::new()), Ok(()))
            }
            Round::Open(answers) if view.alive().all(|peer| answers.contains_key(&peer.id)) => {
                match view.founders(expect, &answers) {
                    Ok(founders) => {
                        self.create_cluster(cluster, founders);
                        return Ok(());
                    }
                    Err(reason) => (Round::Due(now + back_off(&mut self.retry_after)), Err(reason)),
                }
            }
            round => (round, Ok(())),
        };
        self.state = State::Proposing { proposal, round };
        outcome
    }

    /// Takes the answer to an [`Action::Ask`]. `None` means that no answer came.
    pub fn on_reply(
        &mut self,
        peer: ServerId,
        asked: &BootstrapRequest,
        answer: Option<BootstrapReply>,
        now: Instant,
    ) {
        match (&mut self.state, asked) {
            (
                State::Proposing { proposal, round: Round::Open(answers) },
                BootstrapRequest::Propose(sent),
            ) if sent == proposal => {
                answers.insert(peer, answer);
            }
            (State::Promised { promise, ask_at }, BootstrapRequest::IsOpen(cluster))
                if *cluster == promise.cluster =>
            {
                match answer {
                    Some(BootstrapReply::Abandoned) => self.release(),
                    _ => *ask_at = Some(now + back_off(&mut self.retry_after)),
                }
            }
            _ => {}
        }
    }

    /// Answers a peer. If [`Self::promise`] changes, it must be saved before the answer is sent.
    pub fn answer<'a>(
        &mut self,
        asker: &Profile,
        question: &BootstrapRequest,
        local: &'a Profile,
        members: impl Iterator<Item = &'a Member>,
        now: Instant,
    ) -> BootstrapReply {
        match question {
            BootstrapRequest::Propose(proposal) => {
                let promise = Promise { proposer: asker.id, cluster: proposal.cluster };
                if let Err(refusal) =
                    self.check_proposal(&promise, proposal, &View::new(local, members))
                {
                    return BootstrapReply::Refused(refusal);
                }
                if self.promise().is_none() {
                    self.retry_after = FIRST_RETRY;
                    self.state = State::Promised { promise, ask_at: Some(now + FIRST_RETRY) };
                }
                BootstrapReply::Promised
            }
            BootstrapRequest::IsOpen(asked) => match &self.state {
                State::InCluster(cluster) if cluster == asked => BootstrapReply::Open,
                State::Proposing { proposal, .. } if proposal.cluster == *asked => {
                    BootstrapReply::Open
                }
                _ => BootstrapReply::Abandoned,
            },
        }
    }

    fn check_proposal(
        &self,
        wanted: &Promise,
        proposal: &Proposal,
        view: &View,
    ) -> Result<(), ProposalRefusal> {
        if let State::InCluster(cluster) = self.state {
            return Err(ProposalRefusal::InCluster(cluster));
        }
        if let Some(theirs) = view.local.bootstrap_expect.filter(|&n| n != proposal.expect) {
            return Err(ProposalRefusal::Expects { theirs, ours: proposal.expect });
        }
        if !self.joined {
            return Err(ProposalRefusal::FirstJoinPass);
        }
        let holder = match &self.state {
            State::Promised { promise, .. } if promise != wanted => view.peer(promise.proposer),
            State::Proposing { .. } => Some(view.local),
            _ => None,
        };
        if let Some(holder) = holder {
            return Err(ProposalRefusal::PromisedTo(holder.full_name()));
        }
        if self.promise().is_some_and(|promise| promise != wanted)
            || view.alive().all(|peer| peer.id != wanted.proposer)
        {
            return Err(ProposalRefusal::ProposerNotAlive);
        }
        match view.alive().find(|peer| !proposal.servers.contains(&peer.id)) {
            Some(peer) => Err(ProposalRefusal::LeftOut(peer.full_name())),
            None => Ok(()),
        }
    }

    fn release(&mut self) {
        self.state = State::Free;
        self.actions.push(Action::Save);
    }

    fn create_cluster(&mut self, cluster: ClusterId, founders: Vec<Profile>) {
        self.state = State::InCluster(cluster);
        self.actions.push(Action::Bootstrap(NewCluster { cluster, founders }));
    }

    fn first_round(&mut self, now: Instant) -> Round {
        self.retry_after = FIRST_RETRY;
        Round::Due(now)
    }

    fn random_cluster(&mut self) -> ClusterId {
        ClusterId::from_bits(self.rng.random_range(1..=u128::MAX))
    }
}

fn ask(peer: &Profile, question: BootstrapRequest) -> Action {
    Action::Ask { peer: peer.id, address: peer.gossip_address, question }
}

fn back_off(delay: &mut Duration) -> Duration {
    std::mem::replace(delay, LONGEST_RETRY.min(*delay * 2))
}
