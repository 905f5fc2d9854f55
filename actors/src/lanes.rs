//! The threads that actors run on.

use std::cell::Cell;
use std::sync::Once;

use actix_rt::{Arbiter, ArbiterHandle};

/// Work is kept apart so that nothing slow can make a healthy peer look dead.
#[derive(Clone)]
pub struct Lanes {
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

impl Lanes {
    /// Starts a thread for each lane in the current actix system. A panic in any but a scheduler
    /// ends the process: actix would let the actor die, and the server limp on without it.
    pub fn on_threads(schedulers: usize) -> Self {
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
            let lane = Arbiter::new().handle();
            lane.spawn_fn(|| IS_CORE.set(true));
            lane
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

    /// Returns once each core lane but the log's has had a turn.
    pub async fn alive(&self) {
        for lane in [&self.liveness, &self.consensus, &self.fsm, &self.leader] {
            run_on(lane, async {}).await;
        }
    }
}

/// Runs `work` on a lane. If that has stopped, the system is ending, and this never returns.
pub(crate) async fn run_on<T: Send + 'static>(
    lane: &ArbiterHandle,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let (done, result) = tokio::sync::oneshot::channel();
    lane.spawn(async move { drop(done.send(work.await)) });
    match result.await {
        Ok(value) => value,
        Err(_) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[test]
    fn a_server_with_one_stuck_lane_is_not_alive() {
        actix_rt::System::new().block_on(async {
            let lanes = Lanes::on_threads(1);
            for lane in [&lanes.liveness, &lanes.consensus, &lanes.fsm, &lanes.leader] {
                let (release, stuck) = std::sync::mpsc::channel::<()>();
                lane.spawn_fn(move || _ = stuck.recv());
                let mut alive = pin!(lanes.alive());
                assert!(timeout(Duration::from_millis(100), &mut alive).await.is_err());
                drop(release);
                alive.await;
            }
        });
    }
}
