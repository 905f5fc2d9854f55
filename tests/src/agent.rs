//! One agent's process, through its starts and stops.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sandbox::Sandbox;
use crate::{Address, Api, Config, Output, Program, Running, eventually, until};

/// How much of each log a failing test prints.
const TAIL_LINES: usize = 40;

/// A Drover agent or a stock client, made by [`Config::start`].
pub struct Agent {
    config: Config,
    process: Option<Child>,
    sandbox: Sandbox,
}

impl Agent {
    pub(crate) fn new(config: Config) -> Self {
        Self { config, process: None, sandbox: Sandbox::new() }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn address(&self) -> Address {
        self.config.address
    }

    pub fn api(&self) -> Api {
        Api::new(self.address().http).with_https(self.config.is_https)
    }

    /// Holds all of the agent's files, and is where the CLIs run.
    pub fn dir(&self) -> &Path {
        self.sandbox.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    /// A server's database.
    pub fn database(&self) -> PathBuf {
        self.data_dir().join("drover-server")
    }

    /// Runs the stock CLI against this agent.
    #[track_caller]
    pub fn nomad(&self, arguments: &[&str]) -> Output {
        self.cli(Program::Nomad, arguments).finish()
    }

    /// Runs Drover's CLI against this agent.
    #[track_caller]
    pub fn drover(&self, arguments: &[&str]) -> Output {
        self.cli(Program::Drover, arguments).finish()
    }

    /// Starts a CLI against this agent, and does not wait for it.
    pub fn cli(&self, program: Program, arguments: &[&str]) -> Running {
        let mut command = self.cli_command(program);
        command.args(arguments);
        Running::start(command)
    }

    pub(crate) fn cli_command(&self, program: Program) -> Command {
        let mut command = program.command();
        command.current_dir(self.dir()).env("NOMAD_ADDR", self.api().url());
        command.envs(self.config.is_https.then_some(("NOMAD_SKIP_VERIFY", "true")));
        command
    }

    /// Starts a stopped agent again, on the same data, and waits until it answers HTTP.
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        self.await_listening();
    }

    /// The same, without waiting.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "{} is already running", self.name());
        let log = File::options().create(true).append(true).open(self.log_file());
        let log = log.expect("a writable directory");
        let mut command = self.config.program.command_on(self.config.host);
        command.args(self.config.write(self.dir(), &self.data_dir()));
        command.envs(self.config.environment.iter().cloned());
        command.stdout(log.try_clone().expect("a spare descriptor")).stderr(log);
        self.sandbox.adopt(&mut command);
        self.process = Some(command.spawn().expect("a program that runs"));
    }

    #[track_caller]
    pub fn await_listening(&mut self) {
        let (api, name) = (self.api(), self.name().to_owned());
        until(&format!("{name} to listen"), || {
            assert_eq!(self.exit_status(), None, "{name} ended as it started");
            api.request("GET", "/v1/agent/health", "").is_ok()
        });
    }

    /// Changes what the next start uses: `agent.reconfigure(|c| c.at(Address::fresh()))`.
    pub fn reconfigure(&mut self, change: impl FnOnce(Config) -> Config) {
        self.config = change(self.config.clone());
    }

    /// Adds to the running agent's files, and sends SIGHUP.
    pub fn reload(&mut self, hcl: &str) {
        self.reconfigure(|config| config.hcl(hcl));
        self.config.write(self.dir(), &self.data_dir());
        self.signal(Signal::SIGHUP);
    }

    /// SIGKILL. Its tasks go on.
    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.await_exit();
    }

    /// SIGKILL for the agent and its tasks, as when the machine loses power.
    pub fn power_off(&mut self) {
        self.kill();
        self.sandbox.clear();
    }

    /// SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.await_exit()
    }

    /// SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("our own child");
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a running agent").id()
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        let status = eventually(&format!("{} to end", self.name()), || self.exit_status());
        self.process = None;
        status
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().expect("a running agent").try_wait().expect("our own child")
    }

    /// Whether it was started and has not been stopped.
    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    /// Deletes a stopped agent's data.
    pub fn wipe(&self) {
        assert!(!self.is_started(), "{} is running", self.name());
        self.sandbox.clear();
        fs::remove_dir_all(self.data_dir()).expect("a data directory");
    }

    /// The process IDs of an allocation's tasks on this agent.
    pub fn task_pids(&self, alloc_id: &str) -> Vec<u32> {
        self.sandbox.processes_with(&format!("NOMAD_ALLOC_ID={alloc_id}"))
    }

    /// Waits until the allocation has exactly one process on this agent.
    #[track_caller]
    pub fn task_pid(&self, alloc_id: &str) -> u32 {
        eventually(&format!("the task of {alloc_id} on {}", self.name()), || {
            <[u32; 1]>::try_from(self.task_pids(alloc_id)).ok().map(|[pid]| pid)
        })
    }

    /// Waits until a file in the directory of the task `main` holds `part`, and gives all of it.
    #[track_caller]
    pub fn await_task_file(&self, alloc_id: &str, path: &str, part: &str) -> String {
        let file = self.data_dir().join(format!("alloc/{alloc_id}/main/{path}"));
        eventually(&format!("{part:?} in {}", file.display()), || {
            fs::read_to_string(&file).ok().filter(|text| text.contains(part))
        })
    }

    /// Everything that it has printed, over all of its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        until(&format!("{} to log {text:?}", self.name()), || self.log().contains(text));
    }

    /// Whether its process has a socket to the server's RPC port, as the kernel lists them.
    pub fn is_connected_to(&self, server: &Self) -> bool {
        let SocketAddr::V4(rpc) = server.address().rpc else { panic!("not IPv4") };
        let far_end = format!("{:08X}:{:04X}", u32::from_ne_bytes(rpc.ip().octets()), rpc.port());
        let pid = self.pid();
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).expect("our own child");
        let open: Vec<_> = descriptors.flatten().flat_map(|fd| fs::read_link(fd.path())).collect();
        let table = fs::read_to_string("/proc/net/tcp").expect("the kernel's table");
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.any(|row| row[2] == far_end && open.contains(&format!("socket:[{}]", row[9]).into()))
    }

    /// The most memory that its process has held, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// From now on its process ends if it asks for so many bytes more than it has.
    pub fn cap_memory(&self, more: u64) {
        let limit = format!("--data={}", self.memory("VmData:") + more);
        let mut command = Command::new("prlimit");
        command.args(["--pid", &self.pid().to_string(), &limit]);
        Running::start(command).finish().ok();
    }

    fn memory(&self, field: &str) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("our own child");
        let size = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        size.and_then(|kib| kib.trim().parse::<u64>().ok()).expect("a number") << 10
    }

    fn log_file(&self) -> PathBuf {
        self.dir().join("agent.log")
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // It may have ended by itself.
            let _ = process.kill();
            let _ = process.wait();
        }
        let log = self.log();
        let panicked = self.config.program.is_drover() && log.contains("panicked at");
        if thread::panicking() || panicked {
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            eprintln!("---- {} at {} ----\n{tail}", self.name(), self.address().http);
        }
        assert!(thread::panicking() || !panicked, "{} panicked", self.name());
    }
}
