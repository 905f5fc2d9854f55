//! Measures sets of processes.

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

/// Keeps the latest readings of all processes.
#[derive(Default)]
pub struct Sampler(Mutex<Option<Sample>>);

struct Sample {
    taken: Instant,
    before: Vec<Reading>,
    after: Vec<Reading>,
    /// The clock ticks between the two.
    ticks: u64,
}

struct Reading {
    pid: i32,
    group: i32,
    user_ticks: u64,
    system_ticks: u64,
    resident_pages: u64,
}

impl Sampler {
    /// `is_member` is given the ID of each process, and of its group.
    pub fn measure(&self, is_member: impl Fn(i32, i32) -> bool) -> io::Result<TaskUsage> {
        let mut latest = self.0.lock();
        let recent = latest.take().filter(|sample| sample.taken.elapsed() < SAMPLE_TTL);
        let Sample { before, after, ticks, .. } = latest.insert(recent.map_or_else(sample, Ok)?);
        let sum = |all: &[Reading], of: fn(&Reading) -> u64| {
            all.iter().filter(|it| is_member(it.pid, it.group)).map(of).sum::<u64>()
        };
        let spent = |of| percent(sum(after, of).saturating_sub(sum(before, of)), *ticks);
        Ok(TaskUsage {
            user_percent: spent(|it| it.user_ticks),
            system_percent: spent(|it| it.system_ticks),
            resident_bytes: sum(after, |it| it.resident_pages) * procfs::page_size(),
        })
    }
}

fn sample() -> io::Result<Sample> {
    let (began, before) = (Instant::now(), read_all()?);
    std::thread::sleep(SAMPLE_INTERVAL);
    let ticks = (began.elapsed().as_secs_f64() * procfs::ticks_per_second() as f64) as u64;
    Ok(Sample { before, after: read_all()?, ticks, taken: Instant::now() })
}

/// The ticks include those of children that have ended.
fn read_all() -> io::Result<Vec<Reading>> {
    let readings = host::processes()?.map(|process| Reading {
        pid: process.pid,
        group: process.pgrp,
        user_ticks: process.utime.saturating_add_signed(process.cutime),
        system_ticks: process.stime.saturating_add_signed(process.cstime),
        resident_pages: process.rss,
    });
    Ok(readings.collect())
}
