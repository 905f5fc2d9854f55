//! A real Vault in development mode, which keeps everything in memory.

use std::fs;
use std::net::SocketAddr;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Address, Api, Program, Running, text, until};

/// It has a key-value store at `secret/`. Dropping it ends it.
pub struct Vault {
    address: SocketAddr,
    process: Running,
    /// Where it demands mutual TLS.
    secure: SocketAddr,
    open_tls: SocketAddr,
    home: TempDir,
}

impl Vault {
    pub const ROOT_TOKEN: &str = "test-root";

    #[track_caller]
    pub fn start() -> Self {
        let (address, home) = (Address::fresh().http, TempDir::new().expect("a directory"));
        let (secure, open_tls) = (Address::fresh().http, Address::fresh().http);
        let ip = format!("-additional-ipaddress={}", secure.ip());
        let certificates: [&[&str]; 3] =
            [&["ca", "create"], &["cert", "create", "-server", &ip], &["cert", "create", "-cli"]];
        for arguments in certificates {
            let mut command = Program::Nomad.command();
            command.arg("tls").args(arguments).current_dir(home.path());
            Running::start(command).finish().ok();
        }
        let listener = format!(
            r#"listener "tcp" {{
                 address            = "{secure}"
                 tls_cert_file      = "global-server-nomad.pem"
                 tls_key_file       = "global-server-nomad-key.pem"
                 tls_client_ca_file = "nomad-agent-ca.pem"
                 tls_require_and_verify_client_cert = true
               }}
               listener "tcp" {{
                 address       = "{open_tls}"
                 tls_cert_file = "global-server-nomad.pem"
                 tls_key_file  = "global-server-nomad-key.pem"
               }}"#
        );
        fs::write(home.path().join("tls.hcl"), listener).expect("a writable directory");

        let mut command = Program::Vault.command();
        command.env("HOME", home.path()).args(["server", "-dev", "-dev-no-store-token"]);
        command.current_dir(home.path()).arg("-config=tls.hcl");
        command.arg(format!("-dev-listen-address={address}"));
        command.arg(format!("-dev-root-token-id={}", Self::ROOT_TOKEN));
        let vault = Self { address, process: Running::start(command), secure, open_tls, home };
        until("Vault to start", || vault.api().read("/v1/secret/config").is_some());
        vault
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Where it speaks HTTPS to any caller, with a certificate that no system trusts.
    pub fn open_tls_address(&self) -> SocketAddr {
        self.open_tls
    }

    /// What a server's `vault` block needs in order to reach it over mutual TLS.
    pub fn secure_settings(&self) -> String {
        let [ca, certificate, key] = ["nomad-agent-ca", "global-cli-nomad", "global-cli-nomad-key"]
            .map(|name| self.home.path().join(format!("{name}.pem")));
        let address = format!("https://{}", self.secure);
        format!(
            "address = {address:?} ca_file = {ca:?} cert_file = {certificate:?} key_file = {key:?}"
        )
    }

    /// With the root token.
    pub fn api(&self) -> Api {
        Api::of_vault(self.address, Self::ROOT_TOKEN)
    }

    pub fn api_as(&self, token: &str) -> Api {
        Api::of_vault(self.address, token.to_owned().leak())
    }

    /// Makes a request that must succeed, and gives any reply.
    #[track_caller]
    pub fn write(&self, path: &str, body: Value) -> Value {
        let response = self.api().put(&format!("/v1/{path}"), &body);
        if response.status == 204 { Value::Null } else { response.json() }
    }

    /// Stores a secret with the field `password`, and a policy of the same name that reads it.
    #[track_caller]
    pub fn add_secret(&self, name: &str, password: &str) {
        self.write(&format!("secret/data/{name}"), json!({"data": {"password": password}}));
        let policy = format!(r#"path "secret/data/{name}" {{ capabilities = ["read"] }}"#);
        self.write(&format!("sys/policies/acl/{name}"), json!({"policy": policy}));
    }

    /// What Vault knows of a token, unless it is revoked.
    #[track_caller]
    pub fn look_up(&self, token: &str) -> Option<Value> {
        let response = self.api().put("/v1/auth/token/lookup", &json!({"token": token}));
        (response.status != 403).then(|| response.json()["data"].take())
    }

    #[track_caller]
    pub fn unwrap(&self, wrapping: &str) -> String {
        text(&self.write("sys/wrapping/unwrap", json!({"token": wrapping}))["auth"]["client_token"])
    }

    /// How many of its tokens were made for tasks.
    #[track_caller]
    pub fn task_tokens(&self) -> usize {
        let accessors = self.api().get("/v1/auth/token/accessors?list=true").json();
        let is_a_tasks = |accessor: &&Value| {
            let found =
                self.api().put("/v1/auth/token/lookup-accessor", &json!({"accessor": accessor}));
            found.status == 200 && found.json()["data"]["meta"]["Task"].is_string()
        };
        accessors["data"]["keys"].as_array().expect("a list").iter().filter(is_a_tasks).count()
    }

    /// SIGSTOP: it takes connections, and answers none.
    pub fn freeze(&self) {
        self.process.signal(Signal::SIGSTOP);
    }

    /// SIGCONT.
    pub fn thaw(&self) {
        self.process.signal(Signal::SIGCONT);
    }
}
