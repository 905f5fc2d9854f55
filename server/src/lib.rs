//! A server: its start-up, the pipeline that every request takes, its endpoints, and HTTP.
//!
//! ```text
//! rpc, http -> pipeline (forward, authorize, read gate) -> endpoints -> actors
//!           -> relay -> the node's own connection
//! ```
//!
//! This crate is internal to Drover and has no stable interface.

mod acl_upkeep;
mod audit;
mod blocking;
mod connection_limiter;
mod data_dir;
mod engine;
mod events;
mod founding;
mod http;
mod intake;
mod listeners;
mod membership;
mod metrics;
mod pipeline;
mod recovery;
mod relay;
mod repair;
mod resources;
mod rpc;
mod server;
mod snapshot;
#[cfg(test)]
mod tests;
mod unsupported;

pub use engine::{Departure, Engine, Host};
pub use founding::EmptyDataDir;
pub use recovery::Recovery;
pub use repair::{MustRestart, trust_copy};
pub use server::{Server, WorkerStats};
pub use snapshot::SnapshotSummary;
