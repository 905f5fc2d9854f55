//! Why a server has no cluster yet.

use std::fmt;
use std::num::NonZeroU32;

use drover_model::ClusterId;
use serde::{Deserialize, Serialize};

/// Servers are given by their full names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitReason {
    FirstJoinPass,
    /// This server has no `bootstrap_expect`.
    ToBeAdded,
    TooFew {
        known: usize,
        expect: NonZeroU32,
    },
    /// That server has a lower ID.
    ForProposer(String),
    /// This server gave its promise to that one.
    Promised(String),
    Silence(String),
    Blocked {
        peer: String,
        refusal: ProposalRefusal,
    },
}

/// Why a server does not promise itself to a proposer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProposalRefusal {
    InCluster(ClusterId),
    Expects {
        theirs: NonZeroU32,
        ours: NonZeroU32,
    },
    FirstJoinPass,
    PromisedTo(String),
    /// It knows this live server, and the proposal does not.
    LeftOut(String),
    ProposerNotAlive,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FirstJoinPass => f.write_str("waiting until each join address has been tried"),
            Self::ToBeAdded => {
                f.write_str("bootstrap_expect is not set: waiting to be added to a cluster")
            }
            Self::TooFew { known, expect } => {
                write!(f, "waiting for more servers: {known} of {expect} are alive")
            }
            Self::ForProposer(peer) => write!(f, "waiting for {peer} to propose a cluster"),
            Self::Promised(peer) => write!(
                f,
                "waiting for {peer} to found the cluster it proposed; \
                 force it to leave if it is gone for good"
            ),
            Self::Silence(peer) => write!(f, "waiting for an answer from {peer}"),
            Self::Blocked { peer, refusal } => {
                write!(f, "not founding a cluster: {peer} {refusal}")
            }
        }
    }
}

impl fmt::Display for ProposalRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InCluster(cluster) => write!(f, "already belongs to cluster {cluster}"),
            Self::Expects { theirs: NonZeroU32::MIN, .. } => {
                f.write_str("is set to bootstrap alone")
            }
            Self::Expects { theirs, ours } => {
                write!(f, "has bootstrap_expect = {theirs}, and this server has {ours}")
            }
            Self::FirstJoinPass => f.write_str("has not tried each of its join addresses yet"),
            Self::PromisedTo(proposer) => write!(f, "is promised to {proposer}"),
            Self::LeftOut(server) => write!(f, "knows {server}, which this server does not see"),
            Self::ProposerNotAlive => f.write_str("does not see this server as alive"),
        }
    }
}
