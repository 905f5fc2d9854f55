//! The built-in worker: a node that runs `raw_exec` tasks, and speaks RPC like any other client.
//!
//! | Module | Job |
//! |---|---|
//! | `link` | Calls the servers: heartbeats, the list of allocations, and reports on them |
//! | `alloc` | Decides what each allocation's tasks do next, and carries it out |
//! | `process` | Runs a task under a supervisor process, which outlives the agent |
//! | `answer` | Answers the servers' calls: files, logs, signals and statistics |
//!
//! This crate is internal to Drover and has no stable interface.

mod alloc;
mod answer;
mod assignment;
mod fingerprint;
mod host;
mod link;
mod process;
mod store;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod worker;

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
