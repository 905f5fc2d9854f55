//! What the agent tells systemd. Without `NOTIFY_SOCKET`, none of it does anything.

use std::convert::Infallible;
use std::future;
use std::time::Duration;

use sd_notify::NotifyState;

/// Several signs of life fit in one period, so that a single slow one is not fatal.
const FEEDS_PER_PERIOD: u32 = 3;

pub fn ready() {
    notify(&[NotifyState::Ready]);
}

pub fn reloading() {
    let mut states = vec![NotifyState::Reloading];
    states.extend(NotifyState::monotonic_usec_now());
    notify(&states);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog for as long as `alive` keeps returning.
pub async fn feed_watchdog(alive: impl AsyncFn()) -> Infallible {
    let Some(period) = sd_notify::watchdog_enabled() else { return future::pending().await };
    feed_while(alive, period, || notify(&[NotifyState::Watchdog])).await
}

async fn feed_while(alive: impl AsyncFn(), period: Duration, feed: impl Fn()) -> Infallible {
    loop {
        alive().await;
        feed();
        tokio::time::sleep(period / FEEDS_PER_PERIOD).await;
    }
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::sync::Notify;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test]
    async fn the_watchdog_goes_unfed_once_the_agent_hangs() {
        let (feeds, hung) = (Cell::new(0), Notify::new());
        let alive = async || {
            if feeds.get() == 2 {
                hung.notify_one();
                future::pending().await
            }
        };
        let period = Duration::from_millis(3);
        let many_periods_later = async {
            hung.notified().await;
            sleep(period * 20).await;
        };
        tokio::select! {
            never = feed_while(alive, period, || feeds.set(feeds.get() + 1)) => match never {},
            () = many_periods_later => assert_eq!(feeds.get(), 2),
        }
    }
}
