//! Measures process groups.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::interface::TaskUsage;
use crate::host;
use crate::host::{ProcessStat, percent};

/// CPU use is the difference between two readings this far apart.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
/// `node status` asks about each allocation in turn, and should not wait for each.
const SAMPLE_TTL: Duration = Duration::from_secs(1);

/// Keeps the latest readings of all processes.
#[derive(Default)]
pub struct Sampler(Mutex<Option<Arc<Sample>>>);

struct Sample {
    taken: Instant,
    before: Vec<ProcessStat>,
    after: Vec<ProcessStat>,
    /// The clock ticks between the two.
    ticks: u64,
}

impl Sampler {
    pub fn measure(&self, group: i32) -> io::Result<TaskUsage> {
        let Sample { before, after, ticks, .. } = &*self.recent()?;
        let sum = |processes: &[ProcessStat], of: fn(&ProcessStat) -> u64| {
            processes.iter().filter(|process| process.group == group).map(of).sum::<u64>()
        };
        let used = |of| percent(sum(after, of).saturating_sub(sum(before, of)), *ticks);
        Ok(TaskUsage {
            user_percent: used(|process| process.user_ticks),
            system_percent: used(|process| process.system_ticks),
            resident_bytes: sum(after, |process| process.resident_bytes),
        })
    }

    fn recent(&self) -> io::Result<Arc<Sample>> {
        let mut latest = self.0.lock();
        if let Some(sample) = latest.clone().filter(|it| it.taken.elapsed() < SAMPLE_TTL) {
            return Ok(sample);
        }
        let (began, before) = (Instant::now(), host::processes()?);
        std::thread::sleep(SAMPLE_INTERVAL);
        let ticks = (began.elapsed().as_secs_f64() * host::ticks_per_second() as f64) as u64;
        let sample = Sample { before, after: host::processes()?, ticks, taken: Instant::now() };
        Ok(latest.insert(Arc::new(sample)).clone())
    }
}
