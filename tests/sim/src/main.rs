//! Runs whole clusters on simulated time, network and disks, from a seed.
//!
//! | Module | Job |
//! |---|---|
//! | `world` | Stands in for the machines: clocks, chance, threads, TCP, UDP and power cuts |
//! | `server` | Runs the real engine there |
//! | `node`, `operators` | Call it over RPC, and say what they were told |
//! | `storage` | Stands in for a storage system and its CSI plugin |
//! | `workload` | Makes up the jobs |
//! | `mix` | Weighs operators' actions against faults |
//! | `faults` | Breaks things |
//! | `checks` | Says what must hold |
//!
//! This crate is internal to Drover and has no stable interface.

mod caller;
mod checks;
mod cluster;
mod faults;
mod mix;
mod node;
mod operators;
mod run;
mod server;
mod storage;
mod sweep;
mod workload;
mod world;

use std::num::{NonZeroUsize, ParseIntError};
use std::ops::Range;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::checks::Check;

/// A file system in memory.
const DISKS: &str = "/dev/shm";
/// One thread runs every server, and an unoptimised future is large.
const STACK_BYTES: usize = 64 << 20;

/// Runs whole clusters under faults, on simulated time and network.
#[derive(Parser)]
struct Arguments {
    /// A seed, or a range such as 0..1000
    #[arg(value_parser = seeds)]
    seeds: Range<u32>,
    /// For how many simulated seconds faults strike
    #[arg(long, default_value_t = 30)]
    storm: u64,
    /// How many seeds run at once [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// What to print of a single seed, such as info,openraft=warn
    #[arg(long)]
    log: Option<Targets>,
}

fn seeds(text: &str) -> Result<Range<u32>, ParseIntError> {
    match text.split_once("..") {
        Some((first, end)) => Ok(first.parse()?..end.parse()?),
        None => text.parse().map(|seed: u32| seed..seed.saturating_add(1)),
    }
}

fn main() -> ExitCode {
    let Arguments { seeds, storm, jobs, log } = Arguments::parse();
    let passed =
        if seeds.len() == 1 { one(seeds.start, storm, log) } else { many(seeds, storm, jobs) };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn one(seed: u32, storm: u64, log: Option<Targets>) -> bool {
    if let Some(targets) = log {
        let time: fn(&mut Writer<'_>) -> _ =
            |out| write!(out, "{:7.2}", world::now().as_secs_f64());
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_timer(time))
            .with(targets)
            .init();
    }
    // A runtime would swallow the panic of a task.
    std::panic::set_hook(Box::new(|panic| checks::fail(Check::ServersGoOn, panic)));
    let home = tempfile::Builder::new().prefix("drover-sim-").tempdir_in(DISKS);
    let home = home.expect("a directory in memory");
    let path = home.path().to_owned();
    let running = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || run::run(seed, Duration::from_secs(storm), &path));
    match (running.expect("a thread").join(), checks::so_far()) {
        (Ok(Ok(summary)), Ok(())) => {
            println!("seed {seed}: {summary}");
            return true;
        }
        (_, Err(breach)) | (Ok(Err(breach)), _) => println!("seed {seed} FAILED: {breach}"),
        (Err(_), Ok(())) => unreachable!("the hook notes every panic"),
    }
    false
}

fn many(seeds: Range<u32>, storm: u64, jobs: Option<NonZeroUsize>) -> bool {
    let jobs = jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let failed = sweep::sweep(seeds.clone(), storm, jobs);
    println!("{} of {} seeds failed: {failed:?}", failed.len(), seeds.len());
    failed.is_empty()
}
