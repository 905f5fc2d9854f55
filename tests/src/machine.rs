//! A machine that `drover cluster init` or `join` sets up, and the agents that then run on it.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::config::OFFLINE;
use crate::sandbox::Sandbox;
use crate::{Address, Host, Output, Program, QUICK_AUTOPILOT, Running, repository};

/// Its agents are called `server`, `worker` and `client`, as their directories are.
pub struct Machine {
    name: String,
    pub ip: IpAddr,
    host: Option<Host>,
    agents: BTreeMap<&'static str, Running>,
    sandbox: Sandbox,
}

impl Machine {
    /// At a loopback address of its own.
    pub fn new(name: &str) -> Self {
        Self::at(name, Address::fresh().http.ip())
    }

    pub fn at(name: &str, ip: IpAddr) -> Self {
        Self {
            name: name.to_owned(),
            ip,
            host: None,
            agents: BTreeMap::new(),
            sandbox: Sandbox::new(),
        }
    }

    pub fn on(name: &str, host: Host) -> Self {
        Self { host: Some(host), ..Self::at(name, host.ip().into()) }
    }

    /// Its home directory, which holds all of its files.
    pub fn dir(&self) -> &Path {
        self.sandbox.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir().join(file)
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().expect("a directory")).expect("a writable directory");
        fs::write(path, text).expect("a writable directory");
    }

    pub fn command(&self, program: Program) -> Command {
        let mut command = program.command_on(self.host);
        self.sandbox.adopt(&mut command);
        command.env("HOME", self.dir());
        command
    }

    /// Runs `drover` with no variables, and with words that hold no spaces.
    #[track_caller]
    pub fn drover(&self, line: &str) -> Output {
        let mut command = self.command(Program::Drover);
        command.args(line.split_whitespace());
        Running::start(command).finish()
    }

    /// Runs a `cluster init` or `cluster join`, which may start with `drover`.
    #[track_caller]
    pub fn set_up(&self, line: &str) -> Output {
        let (line, name) = (line.trim_start_matches("drover "), &self.name);
        let bind = if self.host.is_some() { String::new() } else { format!("-bind {}", self.ip) };
        self.drover(&format!("{line} -dir {} -name {name} {bind}", self.dir().display()))
    }

    pub fn start(&mut self, agent: &'static str) {
        let is_stock = agent == "client";
        let mut command = self.command(if is_stock { Program::Nomad } else { Program::Drover });
        command.arg("agent");
        if is_stock {
            command.arg("-config").arg(repository(OFFLINE));
        } else {
            let own = format!("{QUICK_AUTOPILOT}\nclient {{ network_interface = \"lo\" }}");
            self.write(&format!("{agent}/config/test.hcl"), &own);
        }
        command.arg("-config").arg(self.path(agent).join("config"));
        assert!(self.agents.insert(agent, Running::start(command)).is_none(), "{agent} is running");
    }

    /// SIGKILL. Its tasks go on.
    pub fn kill(&mut self, agent: &str) {
        self.agents.remove(agent).expect("a running agent");
    }

    pub fn agent(&self, agent: &str) -> &Running {
        &self.agents[agent]
    }

    /// The processes of the job's tasks on this machine.
    pub fn task_pids(&self, job: &str) -> Vec<u32> {
        self.sandbox.processes_with(&format!("NOMAD_JOB_ID={job}"))
    }
}
