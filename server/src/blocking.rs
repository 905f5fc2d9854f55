//! Slow work, away from the threads that answer calls.

use drover_rpc::Error;

/// Holds `turn`, a semaphore's permit, until `work` ends, even if the caller has gone by then.
pub async fn in_turn<T: Send + 'static>(
    turn: impl Send + 'static,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(Error::failed)
}
