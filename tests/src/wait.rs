//! Waiting for conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long, so it suits a slow machine.
pub const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Polls until `probe` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        sleep(POLL_INTERVAL);
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Repeats `check` for a while, to show that something does not happen.
pub fn throughout(span: Duration, mut check: impl FnMut()) {
    let end = Instant::now() + span;
    while Instant::now() < end {
        check();
        sleep(POLL_INTERVAL);
    }
    check();
}
