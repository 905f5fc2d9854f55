//! What the actors count and time. Recording is a few atomic operations on a field: no look-up,
//! lock or allocation. The server names these, and reads them when it is asked.
//!
//! This crate is internal to Drover and has no stable interface.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use drover_model::JobType;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Metrics {
    pub commit: Timer,
    pub proposals: Counter,
    pub apply_batch: Timer,
    pub leader_changes: Counter,
    pub servers_healthy: Gauge,
    pub failure_tolerance: Gauge,
    pub expired_nodes: Counter,

    pub evals_ready: Gauge,
    pub evals_running: Gauge,
    pub evals_delayed: Gauge,
    pub evals_blocked: Gauge,
    pub eval_wait: Timer,
    schedulers: [Timer; 4],
    pub plan_submit: Timer,
    pub plan_check: Timer,
    pub plan_commit: Timer,
    pub rejected_placements: Counter,

    pub mailboxes: Mailboxes,
}

impl Metrics {
    pub fn scheduler(&self, kind: JobType) -> &Timer {
        &self.schedulers[kind as usize]
    }
}

/// One for each kind of actor, however many of that kind there are.
#[derive(Default)]
pub struct Mailboxes {
    pub fsm: Arc<MailboxMeter>,
    pub member_tracker: Arc<MailboxMeter>,
    pub node: Arc<MailboxMeter>,
    pub heartbeats: Arc<MailboxMeter>,
    pub batch_updater: Arc<MailboxMeter>,
    pub scheduler_worker: Arc<MailboxMeter>,
    pub plan_applier: Arc<MailboxMeter>,
}

#[derive(Default)]
pub struct MailboxMeter {
    /// Messages that no actor has taken up yet, those that wait for room included.
    pub depth: Gauge,
    pub wait: Timer,
}

#[derive(Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: usize) {
        self.0.store(value as u64, Relaxed);
    }

    pub fn raise(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn lower(&self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
pub struct Counter {
    total: AtomicU64,
    /// The total when the last interval ended, and that interval's share of it.
    interval: Mutex<(u64, u64)>,
}

impl Counter {
    pub fn add(&self, count: usize) {
        self.total.fetch_add(count as u64, Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub fn last_interval(&self) -> u64 {
        self.interval.lock().1
    }

    pub fn end_interval(&self) {
        let (mut interval, total) = (self.interval.lock(), self.total());
        *interval = (total, total - interval.0);
    }
}

/// The upper ends of a timer's buckets, in milliseconds.
const BOUNDS: [f64; 16] = [
    0.025,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    25.0,
    50.0,
    100.0,
    250.0,
    1000.0,
    2500.0,
    10_000.0,
    f64::INFINITY,
];

/// A histogram of times in milliseconds, as Nomad's are. That of `prometheus-client` takes a lock.
#[derive(Default)]
pub struct Timer {
    buckets: [AtomicU64; BOUNDS.len()],
    sum: Float,
    /// These three start afresh with each interval. The least is kept as the greatest inverse.
    squares: Float,
    longest: Float,
    inverse_shortest: Float,
    /// The count and the sum when the last interval ended, and what that interval held.
    interval: Mutex<(u64, f64, Summary)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub count: u64,
    pub sum: f64,
    pub squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Timer {
    pub fn since(&self, start: Instant) {
        self.record(start.elapsed());
    }

    pub fn record(&self, time: Duration) {
        let millis = time.as_secs_f64() * 1000.0;
        self.buckets[BOUNDS.partition_point(|bound| *bound < millis)].fetch_add(1, Relaxed);
        self.sum.add(millis);
        self.squares.add(millis * millis);
        self.longest.raise_to(millis);
        self.inverse_shortest.raise_to(millis.recip());
    }

    /// Each bucket's upper end, and how many times fell in it alone.
    pub fn buckets(&self) -> [(f64, u64); BOUNDS.len()] {
        std::array::from_fn(|bucket| (BOUNDS[bucket], self.buckets[bucket].load(Relaxed)))
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.load(Relaxed)).sum()
    }

    pub fn sum(&self) -> f64 {
        f64::from_bits(self.sum.0.load(Relaxed))
    }

    pub fn last_interval(&self) -> Summary {
        self.interval.lock().2
    }

    /// A time that is recorded meanwhile may be split between the two intervals.
    pub fn end_interval(&self) {
        let (mut interval, count, sum) = (self.interval.lock(), self.count(), self.sum());
        let (squares, max) = (self.squares.take(), self.longest.take());
        let min = self.inverse_shortest.take().recip().min(max);
        let summary =
            Summary { count: count - interval.0, sum: sum - interval.1, squares, min, max };
        *interval = (count, sum, summary);
    }
}

/// A number that is not negative, so that its bits are in the same order as its values.
#[derive(Default)]
struct Float(AtomicU64);

impl Float {
    fn add(&self, amount: f64) {
        let add = |bits| Some((f64::from_bits(bits) + amount).to_bits());
        // It fails only if `add` declines.
        let _ = self.0.fetch_update(Relaxed, Relaxed, add);
    }

    fn raise_to(&self, value: f64) {
        if value.to_bits() > self.0.load(Relaxed) {
            self.0.fetch_max(value.to_bits(), Relaxed);
        }
    }

    fn take(&self) -> f64 {
        f64::from_bits(self.0.swap(0, Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_holds_only_its_own_times_and_the_buckets_hold_all() {
        let timer = Timer::default();
        let interval = |millis: &[u64]| {
            millis.iter().for_each(|millis| timer.record(Duration::from_millis(*millis)));
            timer.end_interval();
            timer.last_interval()
        };
        assert_eq!(interval(&[0, 64_000]).min, 0.0);
        let second = Summary { count: 2, sum: 1125.0, squares: 1_015_625.0, min: 125.0, max: 1e3 };
        assert_eq!(interval(&[1000, 125]), second);
        assert_eq!(interval(&[]), Summary::default());

        let filled = Vec::from_iter(timer.buckets().into_iter().filter(|(_, count)| *count > 0));
        assert_eq!(filled, [(0.025, 1), (250.0, 1), (1000.0, 1), (f64::INFINITY, 1)]);
        assert_eq!((timer.count(), timer.sum()), (4, 65_125.0));
    }
}
