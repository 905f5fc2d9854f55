//! The threads that actors run on.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Once;

use actix_rt::{Arbiter, ArbiterHandle};
use futures::FutureExt;

/// Work is kept apart so that nothing slow can make a healthy peer look dead.
#[derive(Clone)]
pub struct Threads {
    /// Gossip, heartbeats and the node actors. Never disk or scheduling.
    pub liveness: ArbiterHandle,
    pub consensus: ArbiterHandle,
    /// Waits for the disk, on the log's behalf.
    pub log: ArbiterHandle,
    pub fsm: ArbiterHandle,
    /// The leader's other actors.
    pub leader: ArbiterHandle,
    /// Work that may keep a core busy for long. There is at least one.
    pub schedulers: Vec<ArbiterHandle>,
}

thread_local! {
    static IS_CORE: Cell<bool> = const { Cell::new(false) };
}

impl Threads {
    /// Starts them in the current actix system. A panic in any but a scheduler
    /// ends the process: actix would let the actor die, and the server limp on without it.
    pub fn start(schedulers: usize) -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                report(panic);
                if IS_CORE.get() {
                    std::process::abort();
                }
            }));
        });
        let core = || {
            let thread = Arbiter::new().handle();
            thread.spawn_fn(|| IS_CORE.set(true));
            thread
        };
        Self {
            liveness: core(),
            consensus: core(),
            log: core(),
            fsm: core(),
            leader: core(),
            schedulers: (0..schedulers.max(1)).map(|_| Arbiter::new().handle()).collect(),
        }
    }

    /// Returns once each core thread but the log's has had a turn.
    pub async fn alive(&self) {
        for thread in [&self.liveness, &self.consensus, &self.fsm, &self.leader] {
            run_on(thread, async {}).await;
        }
    }
}

/// `None` if `work` panics. That does not end the process, even on a core thread.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(AssertUnwindSafe(work).catch_unwind());
    poll_fn(|context| {
        let is_core = IS_CORE.replace(false);
        let poll = work.as_mut().poll(context);
        IS_CORE.set(is_core);
        poll.map(Result::ok)
    })
    .await
}

/// Runs `work` on a thread. If that has stopped, the system is ending, and this never returns.
pub(crate) async fn run_on<T: Send + 'static>(
    thread: &ArbiterHandle,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let (done, result) = tokio::sync::oneshot::channel();
    thread.spawn(async move { drop(done.send(work.await)) });
    match result.await {
        Ok(value) => value,
        Err(_) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[test]
    fn a_server_with_one_stuck_thread_is_not_alive() {
        actix_rt::System::new().block_on(async {
            let threads = Threads::start(1);
            for thread in [&threads.liveness, &threads.consensus, &threads.fsm, &threads.leader] {
                let (release, stuck) = std::sync::mpsc::channel::<()>();
                thread.spawn_fn(move || _ = stuck.recv());
                let mut alive = pin!(threads.alive());
                assert!(timeout(Duration::from_millis(100), &mut alive).await.is_err());
                drop(release);
                alive.await;
            }
        });
    }
}
