//! The server's actors, and consensus. Each is a thin shell around a plain struct or function, and
//! is reached through a typed handle.
//!
//! | Handle | Behind it | Takes | Gives |
//! |---|---|---|---|
//! | [`Consensus`] | openraft and the `Fsm` actor | Commands, peers' messages | The leader, new states |
//! | [`Store`] | Nothing: it is read directly | States from the `Fsm` | Reads and wake-ups |
//! | [`Members`] | The `MemberTracker` actor | Gossip | The [`Directory`], events, bootstrap |
//! | [`RootKeys`] | Nothing: it works on a state | Claims, tokens, variables | Signatures, ciphertext |
//! | [`Vault`] | A task that renews the server's token | Orders for tokens | Calls to Vault |
//! | [`Leader`] | The actors that run only on the leader | Clients' calls | Commands |
//!
//! This crate is internal to Drover and has no stable interface.

mod consensus;
mod fsm;
mod identity;
mod keyring;
mod lanes;
mod leader;
mod mailbox;
mod members;
mod metrics;
mod store;
mod vault;

pub use consensus::{Consensus, RaftStatus, ServerStatus};
pub use identity::Identity;
pub use keyring::{Algorithm, Cipher, RootKeys, Verified, json_web_key};
pub use lanes::Lanes;
pub use leader::{BrakeState, Leader, Leadership, Liveness, Restore, refused};
pub use members::{Directory, MemberHistory, Members, MembershipEvent, SendPacket};
pub use metrics::{Counter, Metrics, Summary, Timer};
pub use store::Store;
pub use vault::{TokenOrder, Vault};
