//! Where submitted jobs are checked: off the threads that answer heartbeats, and only so many at a
//! time, so that a flood of them takes neither all the cores nor all the memory.

use std::sync::Arc;

use drover_rpc::Error;
use tokio::sync::Semaphore;

use crate::blocking::in_turn;

pub struct Intake(Arc<Semaphore>);

impl Intake {
    pub fn new(cores: usize) -> Self {
        // With one turn, a large job would hold up every other.
        Self(Arc::new(Semaphore::new(cores.max(2))))
    }

    pub async fn in_turn<T: Send + 'static>(
        &self,
        check: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        in_turn(self.0.clone().acquire_owned().await, check).await
    }
}
