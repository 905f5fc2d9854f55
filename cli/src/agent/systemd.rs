//! What the agent tells systemd. Without `NOTIFY_SOCKET`, none of it does anything.

use std::convert::Infallible;
use std::future;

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
    loop {
        alive().await;
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(period / FEEDS_PER_PERIOD).await;
    }
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
