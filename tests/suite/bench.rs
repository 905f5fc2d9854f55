//! The load generator, at a size that shows only that its scenarios still come out right.

use std::process::Command;

use drover_tests::{Program, Running, assert_contains};

#[test]
fn the_benchmarks_run_and_check_their_outcomes() {
    let mut command = Command::new(Program::Drover.path().with_file_name("drover-bench"));
    command.args(
        "--shrink 100 --rounds 1 --only drover nodes place calls blocked groups history".split(' '),
    );
    let output = Running::start(command).finish();
    assert_contains!(
        output.ok(),
        "| CPU per heartbeat |",
        "| Restart with",
        "| Five jobs",
        "| A job's last"
    );
}
