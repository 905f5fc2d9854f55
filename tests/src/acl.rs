//! Clusters with ACLs on.

use serde_json::json;

use crate::{Agent, Api, Cluster, Config, Output, Program, Running, text, until};

/// For servers and for stock clients.
pub const ACLS: &str = "acl { enabled = true }";
/// The secret of the management token of a [`Cluster::secured`].
pub const ROOT_TOKEN: &str = "0badc0de-0000-4000-8000-000000000001";

impl Cluster {
    /// Starts servers with ACLs on and any more configuration, and bootstraps them.
    #[track_caller]
    pub fn secured(size: usize, hcl: &str) -> Self {
        Self::secured_as(size, |config| config.hcl(hcl))
    }

    /// The same, with any change to each server's configuration.
    #[track_caller]
    pub fn secured_as(size: usize, configure: impl Fn(Config) -> Config) -> Self {
        let cluster = Self::launch(size, |config| configure(config.expect(size).hcl(ACLS)));
        let api = cluster[0].api();
        api.await_status("/v1/acl/policies", 200);
        api.put("/v1/acl/bootstrap", &json!({"BootstrapSecret": ROOT_TOKEN})).json();
        cluster[0].root().await_voters(size);
        cluster
    }
}

impl Agent {
    /// The API, with [`ROOT_TOKEN`].
    pub fn root(&self) -> Api {
        self.api().with_token(ROOT_TOKEN)
    }

    /// Runs the stock CLI with a token. `command` is split at its spaces.
    #[track_caller]
    pub fn nomad_as(&self, token: &str, command: &str) -> Output {
        self.start_nomad_as(token, command).finish()
    }

    pub fn start_nomad_as(&self, token: &str, command: &str) -> Running {
        self.start_as(Program::Nomad, token, command)
    }

    pub fn start_drover_as(&self, token: &str, command: &str) -> Running {
        self.start_as(Program::Drover, token, command)
    }

    fn start_as(&self, program: Program, token: &str, command: &str) -> Running {
        let mut cli = self.cli_command(program);
        cli.args(command.split(' ')).env("NOMAD_TOKEN", token);
        Running::start(cli)
    }
}

impl Api {
    #[track_caller]
    pub fn put_policy(&self, name: &str, rules: &str) {
        self.put(&format!("/v1/acl/policy/{name}"), &json!({"Name": name, "Rules": rules})).json();
    }

    /// Makes a policy and a token, both of this name, and gives the token's secret.
    #[track_caller]
    pub fn grant(&self, name: &str, rules: &str) -> String {
        self.put_policy(name, rules);
        let token = json!({"Name": name, "Type": "client", "Policies": [name]});
        text(&self.put("/v1/acl/token", &token).json()["SecretID"])
    }

    #[track_caller]
    pub fn await_status(&self, path: &str, status: u16) {
        until(&format!("{status} from {path}"), || self.get(path).status == status);
    }
}
