//! Slow work, away from the threads that answer calls and heartbeats.

use drover_rpc::Error;

/// Holds a semaphore's `permit` until `work` ends, even if the caller has gone by then.
pub async fn run_blocking<T: Send + 'static>(
    permit: impl Send + 'static,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(move || (work(), permit).0).await.map_err(Error::failed)
}
