//! Agreeing on who founds a region's cluster.
//!
//! The lowest ID proposes, and founds once every live server has promised itself to that proposal.
//! A server holds one promise at a time, so two proposals that share a server cannot both succeed.
//! The promiser keeps asking whether the proposal stands. A proposer therefore saves nothing: each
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

pub use self::reason::{Refusal, Waiting};
use self::view::View;
use crate::{Member, Profile};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// The decision to start a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Founding {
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
pub(crate) enum Question {
    Propose(Proposal),
    DoesItStand(ClusterId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Answer {
    Promised,
    Refused(Refusal),
    Stands,
    Abandoned,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Ask {
        peer: ServerId,
        address: SocketAddr,
        question: Question,
    },
    /// The promise was released.
    Save,
    Wait(Waiting),
    Found(Founding),
}

pub(crate) struct Bootstrap {
    state: State,
    joined: bool,
    reported: Option<Waiting>,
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
    /// The answers so far. None is silence.
    Open(BTreeMap<ServerId, Option<Answer>>),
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
            && let Err(reason) = self.pursue(&View::new(local, members), now)
            && self.reported.replace(reason.clone()).as_ref() != Some(&reason)
        {
            self.actions.push(Action::Wait(reason));
        }
        std::mem::take(&mut self.actions)
    }

    fn pursue(&mut self, view: &View, now: Instant) -> Result<(), Waiting> {
        if let State::Promised { promise, ask_at } = &mut self.state {
            if let Some(proposer) = view.peer(promise.proposer) {
                if ask_at.take_if(|at| *at <= now).is_some() {
                    self.actions.push(ask(proposer, Question::DoesItStand(promise.cluster)));
                }
                return Err(Waiting::Promised(proposer.full_name()));
            }
            self.release();
        }
        if !self.joined {
            return Err(Waiting::FirstJoinPass);
        }
        let expect = view.turn_to_propose().inspect_err(|_| self.state = State::Free)?;
        if expect == NonZeroU32::MIN {
            let cluster = self.random_cluster();
            self.found(cluster, vec![view.local.clone()]);
            return Ok(());
        }
        self.propose(view, expect, now)
    }

    fn propose(&mut self, view: &View, expect: NonZeroU32, now: Instant) -> Result<(), Waiting> {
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
                let question = || Question::Propose(proposal.clone());
                self.actions.extend(view.alive().map(|peer| ask(peer, question())));
                (Round::Open(BTreeMap::new()), Ok(()))
            }
            Round::Open(answers) if view.alive().all(|peer| answers.contains_key(&peer.id)) => {
                match view.founders(expect, &answers) {
                    Ok(founders) => {
                        self.found(cluster, founders);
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

    /// Takes the answer to an [`Action::Ask`]. None is silence.
    pub fn hear(&mut self, peer: ServerId, asked: &Question, answer: Option<Answer>, now: Instant) {
        match (&mut self.state, asked) {
            (
                State::Proposing { proposal, round: Round::Open(answers) },
                Question::Propose(sent),
            ) if sent == proposal => {
                answers.insert(peer, answer);
            }
            (State::Promised { promise, ask_at }, Question::DoesItStand(cluster))
                if *cluster == promise.cluster =>
            {
                match answer {
                    Some(Answer::Abandoned) => self.release(),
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
        question: &Question,
        local: &'a Profile,
        members: impl Iterator<Item = &'a Member>,
        now: Instant,
    ) -> Answer {
        match question {
            Question::Propose(proposal) => {
                let promise = Promise { proposer: asker.id, cluster: proposal.cluster };
                if let Err(refusal) = self.weigh(&promise, proposal, &View::new(local, members)) {
                    return Answer::Refused(refusal);
                }
                if self.promise().is_none() {
                    self.retry_after = FIRST_RETRY;
                    self.state = State::Promised { promise, ask_at: Some(now + FIRST_RETRY) };
                }
                Answer::Promised
            }
            Question::DoesItStand(asked) => match &self.state {
                State::InCluster(cluster) if cluster == asked => Answer::Stands,
                State::Proposing { proposal, .. } if proposal.cluster == *asked => Answer::Stands,
                _ => Answer::Abandoned,
            },
        }
    }

    fn weigh(&self, wanted: &Promise, proposal: &Proposal, view: &View) -> Result<(), Refusal> {
        if let State::InCluster(cluster) = self.state {
            return Err(Refusal::InCluster(cluster));
        }
        if let Some(theirs) = view.local.bootstrap_expect.filter(|&n| n != proposal.expect) {
            return Err(Refusal::Expects { theirs, ours: proposal.expect });
        }
        if !self.joined {
            return Err(Refusal::FirstJoinPass);
        }
        let holder = match &self.state {
            State::Promised { promise, .. } if promise != wanted => view.peer(promise.proposer),
            State::Proposing { .. } => Some(view.local),
            _ => None,
        };
        if let Some(holder) = holder {
            return Err(Refusal::PromisedTo(holder.full_name()));
        }
        if self.promise().is_some_and(|promise| promise != wanted)
            || view.alive().all(|peer| peer.id != wanted.proposer)
        {
            return Err(Refusal::ProposerNotAlive);
        }
        match view.alive().find(|peer| !proposal.servers.contains(&peer.id)) {
            Some(peer) => Err(Refusal::LeftOut(peer.full_name())),
            None => Ok(()),
        }
    }

    fn release(&mut self) {
        self.state = State::Free;
        self.actions.push(Action::Save);
    }

    fn found(&mut self, cluster: ClusterId, founders: Vec<Profile>) {
        self.state = State::InCluster(cluster);
        self.actions.push(Action::Found(Founding { cluster, founders }));
    }

    fn first_round(&mut self, now: Instant) -> Round {
        self.retry_after = FIRST_RETRY;
        Round::Due(now)
    }

    fn random_cluster(&mut self) -> ClusterId {
        ClusterId::from_bits(self.rng.random_range(1..=u128::MAX))
    }
}

fn ask(peer: &Profile, question: Question) -> Action {
    Action::Ask { peer: peer.id, address: peer.gossip_address, question }
}

fn back_off(delay: &mut Duration) -> Duration {
    std::mem::replace(delay, LONGEST_RETRY.min(*delay * 2))
}
