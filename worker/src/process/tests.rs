//! Runs real processes under real supervisors.

use std::fs;
use std::path::PathBuf;

use drover_model::{LogConfig, Task};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::handle::RUN_DIR_VARIABLE;
use super::logs::LogWriter;
use super::run_dir::{PROCESS, ProcessIdentity};
use super::*;
use crate::alloc_dir::AllocDir;
use crate::files;
use crate::testing::{is_running, until};

/// Is the supervisor when the test binary is started as one. Otherwise it has nothing to supervise.
#[test]
fn supervisor_main() {
    let dir = std::env::var_os(RUN_DIR_VARIABLE);
    let succeeded = supervise(dir.iter().cloned().collect()) == std::process::ExitCode::SUCCESS;
    assert_eq!(succeeded, dir.is_some());
}

struct Bench {
    root: TempDir,
    dir: AllocDir,
}

impl Bench {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let dir = AllocDir::at(root.path().canonicalize().unwrap().join("a"));
        dir.build(&Task { name: "t".into(), ..Task::default() }).unwrap();
        Self { root, dir }
    }

    fn run_dir(&self) -> PathBuf {
        self.root.path().join("run")
    }

    fn script(&self, script: &str) -> LaunchSpec {
        LaunchSpec {
            program: "/bin/sh".into(),
            args: vec!["-c".into(), script.into()],
            work_dir: self.dir.task("t"),
            task: "t".into(),
            alloc_dir: self.dir.path().to_owned(),
            ..LaunchSpec::default()
        }
    }

    async fn run(&self, script: &str) -> Process {
        Process::launch(self.run_dir(), self.script(script)).await.unwrap()
    }

    fn log_path(&self, name: &str) -> PathBuf {
        self.dir.path().join(AllocDir::LOGS).join(name)
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.log_path(name)).unwrap()
    }

    /// The process ID that the script prints.
    async fn printed_pid(&self) -> i32 {
        until("a process ID", || self.log("t.stdout.0").strip_suffix('\n')?.parse().ok()).await
    }
}

fn exited(code: i32, signal: i32) -> Outcome {
    Outcome::Exited(Exit { code, signal, ..Exit::default() })
}

#[tokio::test]
async fn output_and_exit_code_outlive_the_agents_hold() {
    let bench = Bench::new();
    drop(bench.run("echo out; until [ -e go ]; do sleep 0.01; done; echo err >&2; exit 3").await);
    let process = Process::attach(bench.run_dir()).unwrap();
    assert!(process.is_supervised());
    fs::write(bench.dir.task("t").join("go"), "").unwrap();
    assert_eq!(process.ended().await, exited(3, 0));
    assert_eq!([bench.log("t.stdout.0"), bench.log("t.stderr.0")], ["out\n", "err\n"]);

    let late = Process::attach(bench.run_dir()).unwrap();
    assert!(!late.is_supervised());
    assert_eq!(late.ended().await, exited(3, 0));
}

#[tokio::test]
async fn a_signal_ends_the_task_and_its_children_go_with_it() {
    let bench = Bench::new();
    let process = bench.run("setsid sleep 100 & echo $!; wait").await;
    let child = bench.printed_pid().await;
    process.signal(Signal::SIGTERM);
    assert_eq!(process.ended().await, exited(143, 15));
    assert!(!is_running(child), "a session of its own is no way out");
}

#[tokio::test]
async fn a_task_that_loses_its_supervisor_is_ended() {
    let bench = Bench::new();
    let process = bench.run("echo $PPID; exec sleep 100").await;
    let (supervisor, task) = (bench.printed_pid().await, process_group(&bench.run_dir()).unwrap());
    kill(Pid::from_raw(supervisor), Signal::SIGKILL).unwrap();
    assert_eq!(process.ended().await, Outcome::Lost);
    until("the task's end", || (!is_running(task)).then_some(())).await;
}

#[tokio::test]
async fn a_reused_process_id_is_not_signalled() {
    let bench = Bench::new();
    let stranger = bench.run("exec sleep 100").await;
    let id = || ProcessIdentity::of(process_group(&bench.run_dir()).unwrap()).unwrap();
    let earlier = ProcessIdentity { started: id().started - 1, ..id() };
    for record in [earlier, ProcessIdentity { boot_id: "an earlier boot".into(), ..id() }] {
        let old_run = tempfile::tempdir().unwrap();
        files::save(&old_run.path().join(PROCESS), &record).unwrap();
        let process = Process::attach(old_run.path().to_owned()).unwrap();
        process.signal(Signal::SIGKILL);
        assert_eq!(process.ended().await, Outcome::Lost);
    }
    stranger.signal(Signal::SIGTERM);
    assert_eq!(stranger.ended().await, exited(143, 15));
}

#[tokio::test]
async fn a_launch_that_fails_says_why() {
    let bench = Bench::new();
    for (launch, expected) in [
        (
            LaunchSpec { program: "/absent".into(), ..bench.script("") },
            "failed to launch command \"/absent\"",
        ),
        (
            LaunchSpec { user: Some("no one".into()), ..bench.script("") },
            "there is no user \"no one\"",
        ),
        (bench.script("\0"), "failed to launch command"),
    ] {
        let error = Process::launch(bench.run_dir(), launch).await.err().unwrap().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[tokio::test]
async fn only_root_runs_a_task_as_another_user() {
    let bench = Bench::new();
    let launch = LaunchSpec { user: Some("nobody".into()), ..bench.script("id -un >/dev/stdout") };
    let launched = Process::launch(bench.run_dir(), launch).await;
    if nix::unistd::geteuid().is_root() {
        assert_eq!(launched.unwrap().ended().await, exited(0, 0));
        assert_eq!(bench.log("t.stdout.0"), "nobody\n");
    } else {
        assert!(launched.err().unwrap().to_string().starts_with("only root"));
    }
}

#[tokio::test]
async fn an_exec_process_can_have_a_terminal_and_ends_when_it_is_dropped() {
    let bench = Bench::new();
    let launch = bench.script("read line; echo $$ $line $(stty size </dev/tty); exec sleep 100");
    let (process, mut pipes) = ExecProcess::on_terminal(&launch).unwrap();
    pipes.terminal.as_ref().unwrap().resize(30, 90);
    pipes.stdin.write_all(b"typed\n").await.unwrap();
    let mut lines = BufReader::new(pipes.stdout).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "typed", "the terminal's echo");
    let line = lines.next_line().await.unwrap().unwrap();
    let (pid, rest) = line.split_once(' ').unwrap();
    assert_eq!(rest, "typed 30 90");
    drop(process);
    until("the command's end", || (!is_running(pid.parse().unwrap())).then_some(())).await;
}

#[test]
fn logs_rotate_at_line_ends_and_the_oldest_go() {
    let bench = Bench::new();
    let config = LogConfig { max_files: 2, max_file_size_mb: 1, disabled: false };
    let open = || LogWriter::open(bench.dir.path(), "t", Stream::Stdout, config);
    let line = format!("{}\n", "x".repeat(399_999));
    open().unwrap().write(line.repeat(5).as_bytes()).unwrap();
    open().unwrap().write(b"after a restart").unwrap();
    assert!(!bench.log_path("t.stdout.0").exists());
    assert!(bench.log("t.stdout.1") == line.repeat(2));
    assert!(bench.log("t.stdout.2") == line + "after a restart");

    std::os::unix::fs::symlink(bench.root.path().join("outside"), bench.log_path("t.stdout.3"))
        .unwrap();
    assert!(open().is_err());
    assert!(!bench.root.path().join("outside").exists());
}

#[test]
fn a_rotation_that_fails_costs_no_older_log() {
    let bench = Bench::new();
    let config = LogConfig { max_files: 2, max_file_size_mb: 1, disabled: false };
    let mut log = LogWriter::open(bench.dir.path(), "t", Stream::Stdout, config).unwrap();
    log.write(&[b'x'; 1 << 20]).unwrap();
    fs::create_dir(bench.log_path("t.stdout.1")).unwrap();
    assert!(log.write(b"lost").is_err());
    fs::remove_dir(bench.log_path("t.stdout.1")).unwrap();
    log.write(b"next").unwrap();
    assert!(bench.log_path("t.stdout.0").exists());
    assert_eq!(bench.log("t.stdout.1"), "next");
}
