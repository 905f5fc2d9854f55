//! What an agent is started with.

use std::ffi::OsString;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::{Address, Agent, Host, Program, repository};

/// Keeps a stock agent from calling anything beyond loopback.
pub(crate) const OFFLINE: &str = "model/config/testdata/offline.hcl";

const ALL_PORTS_OPEN: &str = r#"server { allow_open_ports = ["http", "rpc", "serf"] }"#;

/// A silent node is down within ten seconds.
pub const SHORT_TTL: &str = r#"server {
  min_heartbeat_ttl = "2s"
  heartbeat_grace   = "6s"
}"#;

/// A new server votes after one second, and a dead one is removed after three.
pub const QUICK_AUTOPILOT: &str = r#"autopilot { server_stabilization_time = "1s" }"#;

#[derive(Clone)]
pub struct Config {
    pub(crate) program: Program,
    pub(crate) name: String,
    pub(crate) address: Address,
    pub(crate) host: Option<Host>,
    pub(crate) environment: Vec<(String, OsString)>,
    pub(crate) is_https: bool,
    dev: bool,
    advertised_http: Option<SocketAddr>,
    /// Each is a file, so a later one overrides an earlier one.
    layers: Vec<String>,
}

impl Config {
    /// A Drover server that only joins, until it is told what to [`expect`](Self::expect).
    pub fn server(name: &str) -> Self {
        Self::new(Program::Drover, name).hcl("server { enabled = true }")
    }

    /// A stock Nomad server, to compare Drover with.
    pub fn stock_server(name: &str) -> Self {
        Self::server(name).stock()
    }

    /// Runs stock Nomad in Drover's place.
    pub fn stock(self) -> Self {
        Self { program: Program::Nomad, ..self }
    }

    /// Drover's built-in worker, with `raw_exec`.
    pub fn worker(name: &str, servers: &[&Agent]) -> Self {
        Self::new(Program::Drover, name).client_of(servers).hcl(
            r#"client { network_interface = "lo" }
               plugin "raw_exec" { config { enabled = true } }"#,
        )
    }

    /// A stock Nomad client, with `raw_exec`.
    pub fn stock_client(name: &str, servers: &[&Agent]) -> Self {
        Self::new(Program::Nomad, name).client_of(servers)
    }

    /// Runs a stock client as [`Program::OlderNomad`].
    pub fn older(self) -> Self {
        self.run_by(Program::OlderNomad)
    }

    pub fn run_by(self, program: Program) -> Self {
        Self { program, ..self }
    }

    /// `drover agent -dev`.
    pub fn dev(name: &str) -> Self {
        Self { dev: true, ..Self::new(Program::Drover, name) }
    }

    fn new(program: Program, name: &str) -> Self {
        Self {
            program,
            name: name.to_owned(),
            address: Address::fresh(),
            host: None,
            environment: Vec::new(),
            is_https: false,
            dev: false,
            advertised_http: None,
            layers: Vec::new(),
        }
    }

    fn client_of(self, servers: &[&Agent]) -> Self {
        let servers: Vec<_> =
            servers.iter().map(|server| server.address().rpc.to_string()).collect();
        // On a nearly full disk it would delete finished allocations before a test has read them.
        let keep = "gc_disk_usage_threshold = 100\n gc_inode_usage_threshold = 100";
        self.hcl(format!("client {{\n enabled = true\n servers = {servers:?}\n {keep}\n}}"))
    }

    /// Adds any configuration.
    pub fn hcl(mut self, hcl: impl Into<String>) -> Self {
        self.layers.push(hcl.into());
        self
    }

    /// Adds a `tls` block that turns HTTPS on. The harness then speaks it, with no certificate.
    pub fn https(self, tls: &str) -> Self {
        Self { is_https: true, ..self.hcl(tls).hcl("tls { verify_https_client = false }") }
    }

    /// Sets `bootstrap_expect`.
    pub fn expect(self, servers: usize) -> Self {
        self.hcl(format!("server {{ bootstrap_expect = {servers} }}"))
    }

    pub fn region(self, region: &str) -> Self {
        self.hcl(format!("region = {region:?}"))
    }

    /// Sets the gossip addresses to join, in place of any earlier ones.
    pub fn join(self, addresses: impl IntoIterator<Item = impl ToString>) -> Self {
        let addresses: Vec<_> = addresses.into_iter().map(|address| address.to_string()).collect();
        self.hcl(format!(
            "server {{ server_join {{\n retry_join = {addresses:?}\n retry_interval = \"1s\"\n}} }}"
        ))
    }

    pub fn at(self, address: Address) -> Self {
        Self { address, ..self }
    }

    /// Runs it in that host's network namespace, at that host's address. A server there may
    /// have open ports, unless a later layer says otherwise.
    pub fn on(self, host: Host) -> Self {
        Self { host: Some(host), ..self.at(Address::on(host.ip())) }
    }

    /// Advertises an HTTP address where nothing listens, so that the CLI has to go through a server.
    pub fn unreachable_http(self) -> Self {
        Self { advertised_http: Some(Address::fresh().http), ..self }
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// Starts the agent, and waits until it answers HTTP.
    #[track_caller]
    pub fn start(self) -> Agent {
        let mut agent = self.spawn();
        agent.await_listening();
        agent
    }

    /// Starts the agent, and does not wait.
    pub fn spawn(self) -> Agent {
        let mut agent = self.prepare();
        agent.spawn();
        agent
    }

    /// Writes the agent's configuration into `config`, in its directory, and does not start it.
    pub fn prepare(self) -> Agent {
        let agent = Agent::new(self.clone());
        self.write(agent.dir(), &agent.data_dir());
        agent
    }

    /// Writes the files into `dir`, and gives the arguments that start the agent with them.
    pub(crate) fn write(&self, dir: &Path, data_dir: &Path) -> Vec<OsString> {
        let written = dir.join("config");
        fs::create_dir_all(&written).expect("a writable directory");
        for (number, hcl) in [self.identity(data_dir)].iter().chain(&self.layers).enumerate() {
            fs::write(written.join(format!("{number:03}.hcl")), hcl).expect("a writable directory");
        }
        let offline = (!self.program.is_drover()).then(|| repository(OFFLINE));
        let files = offline.into_iter().chain([written]).map(PathBuf::into_os_string);

        let mut arguments = vec!["agent".into()];
        arguments.extend(self.dev.then(|| "-dev".into()));
        arguments.extend(files.flat_map(|file| ["-config".into(), file]));
        arguments
    }

    fn identity(&self, data_dir: &Path) -> String {
        let Address { http, rpc, gossip } = self.address;
        let data_dir = if self.dev { String::new() } else { format!("data_dir = {data_dir:?}") };
        // Neither Nomad nor the last release knows this key.
        let is_beyond_loopback = self.program == Program::Drover && !http.ip().is_loopback();
        let open = if is_beyond_loopback { ALL_PORTS_OPEN } else { "" };
        format!(
            r#"name      = {name:?}
               bind_addr = "{ip}"
               {data_dir}
               {open}
               ports {{
                 http = {}
                 rpc  = {}
                 serf = {}
               }}
               advertise {{
                 http = "{advertised_http}"
                 rpc  = "{rpc}"
                 serf = "{gossip}"
               }}"#,
            http.port(),
            rpc.port(),
            gossip.port(),
            name = self.name,
            ip = http.ip(),
            advertised_http = self.advertised_http.unwrap_or(http),
        )
    }
}
