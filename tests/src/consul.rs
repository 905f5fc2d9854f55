//! A real Consul in development mode, which keeps everything in memory.

use std::net::{IpAddr, SocketAddr};

use tempfile::TempDir;

use crate::{Address, Api, Program, Running, items, text, until};

const HTTP_PORT: u16 = 8500;
const GRPC_PORT: u16 = 8502;

/// Dropping it ends it.
pub struct Consul {
    ip: IpAddr,
    _process: Running,
    home: TempDir,
}

impl Consul {
    /// On a loopback address of its own.
    #[track_caller]
    pub fn start() -> Self {
        Self::start_at(Address::fresh().http.ip())
    }

    #[track_caller]
    pub(crate) fn start_at(ip: IpAddr) -> Self {
        let home = TempDir::new().expect("a directory");
        let listeners = format!("{ip} unix://{}/http.sock", home.path().display());
        let mut command = Program::Consul.command();
        command.args(["agent", "-dev", "-log-level=warn", "-node=consul", "-dns-port=-1"]);
        command.args([format!("-bind={ip}"), format!("-client={ip}")]);
        command.args(["-hcl", "disable_update_check = true"]);
        command.args(["-hcl", &format!("addresses {{ http = {listeners:?} }}")]);
        let consul = Self { ip, _process: Running::start(command), home };
        until("Consul to start", || {
            let roots = consul.api().read("/v1/connect/ca/roots");
            roots.is_some_and(|roots| roots["Roots"][0].is_object())
        });
        consul
    }

    /// Kills it and starts another in its place, which knows nothing.
    #[track_caller]
    pub fn restart(self) -> Self {
        let ip = self.ip;
        drop(self);
        Self::start_at(ip)
    }

    pub fn address(&self) -> SocketAddr {
        (self.ip, HTTP_PORT).into()
    }

    pub fn api(&self) -> Api {
        Api::new(self.address())
    }

    /// A `consul` block for any agent. It turns on what a stock agent's offline settings turn off.
    pub fn block(&self) -> String {
        format!(
            r#"consul {{
                 address          = "{}"
                 grpc_address     = "{}:{GRPC_PORT}"
                 auto_advertise   = true
                 server_auto_join = true
                 client_auto_join = true
               }}"#,
            self.address(),
            self.ip
        )
    }

    /// The same by way of its Unix socket, and with Drover's defaults.
    pub fn socket_block(&self) -> String {
        format!(r#"consul {{ address = "unix://{}/http.sock" }}"#, self.home.path().display())
    }

    /// The addresses of a service's instances whose checks pass, in order.
    #[track_caller]
    pub fn healthy(&self, service: &str, tag: &str) -> Vec<String> {
        let path = format!("/v1/health/service/{service}?passing&tag={tag}");
        let entries = items(self.api().get(&path).json());
        let services = entries.iter().map(|entry| &entry["Service"]);
        let mut addresses: Vec<_> =
            services.map(|it| format!("{}:{}", text(&it["Address"]), it["Port"])).collect();
        addresses.sort();
        addresses
    }
}
