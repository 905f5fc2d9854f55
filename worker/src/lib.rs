//! The built-in worker: a node that runs `raw_exec` tasks, and speaks RPC like any other client.
//!
//! | Module | Job |
//! |---|---|
//! | `sync` | Calls the servers: heartbeats, the list of allocations, and reports on them |
//! | `alloc` | Decides what each allocation's tasks do next, and carries it out |
//! | `process` | Runs a task under a supervisor process, which outlives the agent |
//! | `hooks` | Gives a task its payload, identities and templates |
//! | `service` | Registers services, and runs their checks |
//! | `disk` | Hands a sticky disk to a replacement, here or on another node |
//! | `endpoints` | Answers the servers' calls: files, logs, commands, signals and statistics |
//!
//! This crate is internal to Drover and has no stable interface.

mod alloc;
mod alloc_dir;
mod assignment;
mod blocks;
mod connection;
mod context;
mod disk;
mod driver;
mod endpoints;
mod env;
mod event;
mod files;
mod fingerprint;
mod hooks;
mod host;
mod http;
mod mailbox;
mod process;
mod service;
mod state;
mod store;
mod sync;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tree;
mod worker;

use drover_model::Timestamp;

pub use process::{SUPERVISOR_COMMAND, supervise};
pub use worker::{Status, Tasks, Worker};

/// Runs file work off the runtime's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}

/// Without a time, it sleeps for ever.
async fn sleep_until(at: Option<Timestamp>) {
    match at {
        Some(at) => tokio::time::sleep((at - Timestamp::now()).to_std()).await,
        None => std::future::pending().await,
    }
}
