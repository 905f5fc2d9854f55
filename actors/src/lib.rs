//! The server's actors, and consensus. Each is a thin shell around a plain struct or function, and
//! is reached through a typed handle.
//!
//! | Handle | Behind it | Takes | Gives |
//! |---|---|---|---|
//! | [`Consensus`] | openraft and the `Fsm` actor | Commands, peers' messages | The leader, new states |
//! | [`Store`] | Nothing: it is read directly | States from the `Fsm` | Reads and wake-ups |
//! | [`Members`] | The `MemberTracker` actor | Gossip | The [`Directory`], events, bootstrap |
//! | [`Leader`] | The actors that run only on the leader | Clients' calls | Commands |
//!
//! This crate is internal to Drover and has no stable interface.

mod consensus;
mod fsm;
mod identity;
mod leader;
mod mailbox;
mod members;
mod store;
mod threads;

pub use consensus::{Consensus, RaftStatus, ServerStatus};
pub use identity::Identity;
pub use leader::{
    BrakeState, Leader, LeaderTask, Leadership, Liveness, Restore, TaskStatus, Term, Wake, refused,
};
pub use members::{Directory, MemberHistory, Members, MembershipEvent, SendPacket};
pub use store::Store;
pub use threads::Threads;
