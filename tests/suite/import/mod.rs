//! Moving from Nomad: real servers are snapshotted, and Drover takes over from them.

mod connect;
mod csi;
mod host_volumes;
mod login;
mod refusals;
mod switch;

use std::path::{Path, PathBuf};

use drover_tests::{ACLS, Agent, Config, Output, Program, ROOT_TOKEN, until};
use serde_json::json;

/// A stock server with ACLs on, and a root key.
fn nomad_server(program: Program, hcl: &str) -> Agent {
    let server = Config::stock_server("nomad").run_by(program).expect(1).hcl(ACLS).hcl(hcl).start();
    let bootstrap = json!({"BootstrapSecret": ROOT_TOKEN});
    until("ACLs", || server.api().put("/v1/acl/bootstrap", &bootstrap).status == 200);
    let variable = json!({"Items": {"word": "before"}});
    until("a root key", || server.root().put("/v1/var/nomad/jobs/web", &variable).status == 200);
    server
}

fn save(server: &Agent, name: &str) -> PathBuf {
    server.nomad_as(ROOT_TOKEN, &format!("operator snapshot save {name}")).ok();
    server.dir().join(name)
}

fn import(into: &Agent, flags: &[&str], snapshot: &Path) -> Output {
    let snapshot = snapshot.to_str().unwrap();
    into.drover(&[&["operator", "import", "-config", "config"], flags, &[snapshot]].concat())
}
