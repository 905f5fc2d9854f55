//! A simulated thread: a runtime of its own, whose clock moves only in its turn.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use actix_rt::{ArbiterHandle, System, SystemRunner};
use tokio::task::JoinHandle;
use tokio::time::{Instant, advance, sleep_until};

use super::{TICK, now, system};

/// Dropping it ends its tasks wherever they are.
pub struct Thread {
    /// It misses its turns until then.
    pub stalled_until: Duration,
    pub lane: ArbiterHandle,
    runner: SystemRunner,
    blocking: Arc<BlockingWork>,
}

impl Thread {
    pub fn new() -> Self {
        let blocking = Arc::new(BlockingWork { waits: false.into(), baton: Barrier::new(2) });
        let runner = System::with_tokio_rt(|| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            blocking.govern(&mut runtime);
            runtime.enable_time().start_paused(true).build().expect("a runtime")
        });
        let lane = System::current().arbiter().clone();
        Self { stalled_until: Duration::ZERO, lane, runner, blocking }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        self.runner.runtime().spawn(task)
    }

    pub fn take_turn(&self) {
        if now() < self.stalled_until {
            return;
        }
        let start = Instant::from_std(std::time::Instant::now());
        self.runner.block_on(async {
            let missed = start - Instant::now();
            if !missed.is_zero() {
                advance(missed).await;
            }
            sleep_until(start + TICK).await;
        });
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.blocking.finish();
    }
}

/// Holds the real thread behind `spawn_blocking` until the runtime is idle, and the runtime until
/// that thread is done. Side by side, their order would differ from run to run.
struct BlockingWork {
    waits: AtomicBool,
    baton: Barrier,
}

impl BlockingWork {
    fn govern(self: &Arc<Self>, runtime: &mut tokio::runtime::Builder) {
        let [named, started, stopped, parked] = std::array::from_fn(|_| self.clone());
        runtime
            .max_blocking_threads(1)
            .thread_keep_alive(Duration::ZERO)
            // The only hook that runs on the spawning side.
            .thread_name_fn(move || {
                named.waits.store(true, SeqCst);
                "blocking".to_owned()
            })
            .on_thread_start(move || {
                started.baton.wait();
                system::seed_this_thread();
            })
            .on_thread_stop(move || _ = stopped.baton.wait())
            .on_thread_park(move || parked.finish());
    }

    fn finish(&self) {
        if self.waits.swap(false, SeqCst) {
            self.baton.wait();
            self.baton.wait();
        }
    }
}
