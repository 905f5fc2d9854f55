//! Measures process groups.

use std::collections::BTreeMap;
use std::io;

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::interface::TaskUsage;
use crate::host;
use crate::host::percent;

/// CPU use is the difference between two readings this far apart.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
/// `node status` asks about each allocation in turn, and should not wait for each.
const SAMPLE_TTL: Duration = Duration::from_secs(1);

/// Keeps the latest readings of all process groups.
#[derive(Default)]
pub struct Sampler(Mutex<Option<Sample>>);

struct Sample {
    taken: Instant,
    before: BTreeMap<i32, Totals>,
    after: BTreeMap<i32, Totals>,
    /// The clock ticks between the two.
    ticks: u64,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    user_ticks: u64,
    system_ticks: u64,
    resident_pages: u64,
}

impl Sampler {
    pub fn measure(&self, group: i32) -> io::Result<TaskUsage> {
        let mut latest = self.0.lock();
        let recent = latest.take().filter(|sample| sample.taken.elapsed() < SAMPLE_TTL);
        let Sample { before, after, ticks, .. } = latest.insert(recent.map_or_else(sample, Ok)?);
        let [old, new] = [before, after].map(|all| all.get(&group).copied().unwrap_or_default());
        Ok(TaskUsage {
            user_percent: percent(new.user_ticks.saturating_sub(old.user_ticks), *ticks),
            system_percent: percent(new.system_ticks.saturating_sub(old.system_ticks), *ticks),
            resident_bytes: new.resident_pages * procfs::page_size(),
        })
    }
}

fn sample() -> io::Result<Sample> {
    let (began, before) = (Instant::now(), by_group()?);
    std::thread::sleep(SAMPLE_INTERVAL);
    let ticks = (began.elapsed().as_secs_f64() * procfs::ticks_per_second() as f64) as u64;
    Ok(Sample { before, after: by_group()?, ticks, taken: Instant::now() })
}

/// The ticks include those of children that have ended.
fn by_group() -> io::Result<BTreeMap<i32, Totals>> {
    let mut groups = BTreeMap::<i32, Totals>::new();
    for process in host::processes()? {
        let totals = groups.entry(process.pgrp).or_default();
        totals.user_ticks += process.utime.saturating_add_signed(process.cutime);
        totals.system_ticks += process.stime.saturating_add_signed(process.cstime);
        totals.resident_pages += process.rss;
    }
    Ok(groups)
}
