//! Drives Nomad's servers and Drover's with the same simulated nodes, and compares what they cost.
//!
//! It knows a server only by its ports and its process. A scenario whose outcome is wrong panics.
//! This crate is internal to Drover and has no stable interface.

mod caller;
mod fleet;
mod jobs;
mod meter;
mod report;
mod scenarios;
mod servers;

use std::path::PathBuf;

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::report::Report;
use self::scenarios::{Scenario, Trial};
use self::servers::Contender;

#[derive(Parser)]
struct Arguments {
    /// With none, all that compare the two.
    scenarios: Vec<Scenario>,
    /// How often each comparison is made.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Runs one of the two alone, as for a profile.
    #[arg(long)]
    only: Option<Contender>,
    /// Divides the numbers of nodes and jobs, and the durations, for a quick trial.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    shrink: u16,
    /// Where to draw the ratios, as SVG.
    #[arg(long)]
    chart: Option<PathBuf>,
}

fn main() -> std::io::Result<()> {
    let Arguments { mut scenarios, rounds, only, shrink, chart } = Arguments::parse();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    if scenarios.is_empty() {
        scenarios.extend(Scenario::COMPARISONS);
    }

    let mut report = Report::default();
    for scenario in scenarios {
        let compares = Scenario::COMPARISONS.contains(&scenario);
        for round in 0..if compares { rounds } else { 1 } {
            let mut contenders = [Contender::Nomad, Contender::Drover];
            // Neither always has the machine first.
            contenders.rotate_left(round % 2);
            let only = if compares { only } else { Some(Contender::Drover) };
            for contender in contenders.into_iter().filter(|it| only.is_none_or(|o| o == *it)) {
                scenario.run(&mut Trial { contender, shrink: shrink.into(), report: &mut report });
            }
        }
    }
    print!("{}", report.tables());
    chart.map_or(Ok(()), |path| std::fs::write(path, report.chart()))
}
