//! A few quick runs. `make sim` makes many.

use std::process::Command;

/// Gives the run's summary.
#[track_caller]
fn passes(seed: u32, storm: u32) -> String {
    let arguments = [seed.to_string(), format!("--storm={storm}")];
    let run = Command::new(env!("CARGO_BIN_EXE_drover-sim")).args(arguments).output();
    let run = run.expect("the simulation starts");
    let summary = String::from_utf8_lossy(&run.stdout).into_owned();
    assert!(run.status.success(), "{summary}{}", String::from_utf8_lossy(&run.stderr));
    summary
}

fn all_pass(seeds: &[u32]) {
    std::thread::scope(|scope| {
        for seed in seeds {
            scope.spawn(|| passes(*seed, 30));
        }
    });
}

#[test]
fn a_seed_repeats_its_run() {
    assert_eq!(passes(2, 10), passes(2, 10));
}

#[test]
fn a_cluster_keeps_its_promises_through_a_storm() {
    all_pass(&[0, 1, 4, 5]);
}
