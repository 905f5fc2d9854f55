//! Tests that need a network and mounts of their own.

use std::io::{self, BufRead, BufReader};
use std::process::Command;
use std::{env, thread};

use nix::unistd::geteuid;

const INSIDE: &str = "DROVER_TEST_IS_ISOLATED";

/// Runs the calling test again, in new namespaces for the network, mounts and processes. All that it
/// starts or mounts ends with it. It needs root, or user namespaces.
#[track_caller]
pub fn isolated(test: impl FnOnce(&Isolation)) {
    isolate(Command::new("setpriv"), test);
}

/// The same, with cgroups of its own too, which stock clients need for `exec` tasks. It needs root.
#[track_caller]
pub fn isolated_with_cgroups(test: impl FnOnce(&Isolation)) {
    let mut wrapped = Command::new(crate::repository("tests/tools/own-cgroups"));
    wrapped.arg("setpriv");
    isolate(wrapped, test);
}

#[track_caller]
fn isolate(mut setpriv: Command, test: impl FnOnce(&Isolation)) {
    if env::var_os(INSIDE).is_some() {
        let isolation = Isolation(());
        isolation.run("ip link set lo up");
        return test(&isolation);
    }
    let (output, input) = io::pipe().expect("a pipe");
    let mut process = setpriv
        // The first process of a namespace is deaf to Ctrl-C.
        .args(["--pdeathsig", "KILL", "unshare"])
        .args((!geteuid().is_root()).then_some("--map-root-user"))
        .args(["--net", "--pid", "--mount-proc", "--kill-child"])
        .arg(env::current_exe().expect("the program's own path"))
        .args(["--include-ignored", "--nocapture", "--exact"])
        .arg(thread::current().name().expect("a test's thread"))
        .env(INSIDE, "1")
        .stdout(input.try_clone().expect("a spare descriptor"))
        .stderr(input)
        .spawn()
        .expect("setpriv and unshare, from util-linux");
    // It holds the pipe open.
    drop(setpriv);
    let mut has_passed = false;
    for line in BufReader::new(output).lines().map_while(Result::ok) {
        has_passed |= line.contains("ok. 1 passed");
        println!("{line}");
    }
    let status = process.wait().expect("our own child");
    assert!(status.success() && has_passed, "it failed in its namespaces, or could not make them");
}

/// Proof that changes to the network and to mounts touch nothing outside the test.
pub struct Isolation(());

impl Isolation {
    /// Runs a command whose words hold no spaces.
    #[track_caller]
    pub fn run(&self, line: &str) {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().expect("a program"));
        command.args(words);
        let output = command.output().unwrap_or_else(|error| panic!("`{line}`: {error}"));
        assert!(output.status.success(), "`{line}`: {}", String::from_utf8_lossy(&output.stderr));
    }
}
