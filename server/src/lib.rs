//! A server: its start-up, the pipeline that every request takes, and its resources.
//!
//! ```text
//! rpc, http -> pipeline (forward, authorize, read gate) -> resources -> actors
//!           -> relay -> the node's own connection
//! ```
//!
//! This crate is internal to Drover and has no stable interface.

mod acl_upkeep;
mod blocking;
mod connection_limiter;
mod csi;
mod data_dir;
mod dns;
mod engine;
mod enrolment;
mod events;
mod exposure;
mod founding;
mod http;
mod import;
mod listeners;
mod membership;
mod metrics;
mod network;
mod pipeline;
mod recovery;
mod relay;
mod reload;
mod repair;
mod resources;
mod rpc;
mod server;
mod service_health;
mod shared;
mod snapshot;
mod stderr;
#[cfg(test)]
mod tests;
mod throttle;
mod unsupported;

pub use engine::{Departure, Engine, Host};
pub use exposure::{OpenPorts, check_ports};
pub use founding::Founding;
pub use import::EmptyDataDir;
pub use listeners::own_address;
pub use recovery::Recovery;
pub use reload::ReloadRequest;
pub use repair::{MustRestart, trust_copy};
pub use server::{OwnAuthority, Server, WorkerStats};
use shared::Core;
pub use snapshot::SnapshotSummary;
