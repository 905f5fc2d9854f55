//! How servers find each other and agree to found a cluster. No I/O, no clock, no Raft.
//!
//! This crate is internal to Drover and has no stable interface.
//!
//! # Driving it
//!
//! The owner of the gossip port makes one [`Gossip`], from the [`SavedState`] that it saved last, and
//! tells it what happens:
//!
//! | When | Call |
//! |---|---|
//! | A datagram of up to [`MAX_PACKET`] bytes arrives | [`Gossip::receive`] |
//! | A TCP request of up to [`MAX_MESSAGE`] bytes arrives | [`Gossip::answer`], and send its result back |
//! | An [`Output::Call`] is answered, fails or times out | [`Gossip::complete`], exactly once |
//! | [`Gossip::next_deadline`] passes | [`Gossip::tick`] |
//! | An address is to be joined | [`Gossip::join`], which ends in [`Output::Joined`] |
//! | Each configured address has been tried once, or there is none | [`Gossip::first_join_pass_ended`] |
//! | The cluster ID is on disk | [`Gossip::set_cluster`] |
//! | An operator asks | [`Gossip::force_leave`], [`Gossip::manage_keys`], [`Gossip::leave`] |
//!
//! After `new` and after each of these, it handles every [`Output`] of [`Gossip::drain`] in order,
//! and sets its timer anew. Three rules keep a region from founding two clusters:
//!
//! 1. A reply from `answer` is sent only once every [`Output::Save`] so far is on disk, counting
//!    the one that this very call put out, since it may hold a promise. Nothing else waits for it.
//! 2. The TCP port is served before the first `join`, so that of two servers that start together
//!    at least one reaches the other.
//! 3. A server whose log is not empty has its cluster ID in the [`Profile`] given to `new`.

mod bootstrap;
mod detector;
mod error;
mod gossip;
mod keyring;
mod member;
mod output;
mod record;
mod roster;
mod settings;
#[cfg(test)]
mod tests;
mod wire;

pub use bootstrap::{NewCluster, ProposalRefusal, WaitReason};
pub use error::Error;
pub use gossip::Gossip;
pub use keyring::{Key, KeyOperation, KeyReport, Keyring};
pub use member::{Change, Member, MemberEvent, Profile, Role, Status};
pub use output::{Output, RequestId, SavedState};
pub use settings::Settings;
pub use wire::{MAX_MESSAGE, MAX_PACKET};
