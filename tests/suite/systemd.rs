//! The agent as a system service.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use drover_tests::{Config, Job, PATIENCE, Program, Running, assert_contains, repository};
use serde_json::Value;

const UNITS: [&str; 4] =
    ["drover.service", "drover-worker.service", "drover-renew.service", "drover-renew.timer"];

#[test]
fn the_notify_socket_hears_ready_watchdog_reloading_and_stopping() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut message = [0; 256];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let next_state = || std::iter::repeat_with(next).find(|state| state != "WATCHDOG=1").unwrap();

    // It never gets its quorum.
    let config = Config::server("s1").expect(3).hcl("log_json = true");
    let mut server = config.env("NOTIFY_SOCKET", &path).env("WATCHDOG_USEC", "900000").spawn();
    assert_eq!(next(), "READY=1");
    assert_eq!(server.api().members(), ["s1.global alive"]);
    assert_eq!([next(), next()], ["WATCHDOG=1"; 2]);

    for (change, logged) in [
        (r#"datacenter = "dc2""#, "restart the agent to apply: datacenter"),
        ("log_levle = 1", "the configuration is not reloaded"),
    ] {
        server.reload(change);
        assert_contains!(next_state(), "RELOADING=1", "MONOTONIC_USEC=");
        assert_eq!(next_state(), "READY=1");
        server.await_log(logged);
    }

    server.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(next_state(), "STOPPING=1");
    assert!(server.await_exit().success());
    for line in server.log().lines() {
        let event: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        assert!(event["level"].is_string() && event["message"].is_string(), "{line}");
    }
}

#[test]
fn systemd_accepts_the_units_and_finds_the_server_well_confined() {
    // systemd checks that the program exists, and this one is not installed.
    let dir = tempfile::tempdir().unwrap();
    let binary = Program::Drover.path().display().to_string();
    for unit in UNITS {
        let text = fs::read_to_string(repository("deploy/systemd").join(unit)).unwrap();
        fs::write(dir.path().join(unit), text.replace("/usr/local/bin/drover", &binary)).unwrap();
    }
    let analyze = |arguments: &[&str], unit: &str| {
        let mut command = Command::new("systemd-analyze");
        command.args(arguments).arg(dir.path().join(unit));
        Running::start(command).finish()
    };

    for unit in UNITS {
        // A misspelt setting is only a warning.
        let verdict = analyze(&["verify"], unit);
        assert!(!verdict.stderr.contains(unit), "{}", verdict.stderr);
        verdict.ok();
    }
    // The threshold is in tenths.
    analyze(&["security", "--offline=true", "--threshold=20"], UNITS[0]).ok();
}

#[test]
fn a_second_process_on_one_data_directory_is_refused() {
    let first = Config::server("s1").expect(1).start();
    first.api().run(&Job::idle("before"));
    let data_dir = first.data_dir().display().to_string();
    let mut second = Config::server("s2").expect(1).hcl(format!("data_dir = {data_dir:?}")).spawn();
    assert_eq!(second.await_exit().code(), Some(1));
    assert_contains!(second.log(), &data_dir, "another");

    first.api().run(&Job::idle("after"));
    first.api().await_jobs(&["before", "after"]);
}
