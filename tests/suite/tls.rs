//! Mutual TLS, and the roles that certificates grant.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{ServerId, TlsSettings};
use drover_rpc::methods::node::Register;
use drover_rpc::methods::status::{HasNodeConnection, Ping};
use drover_rpc::peer::{self, Hello, Purpose};
use drover_rpc::tls::{Role, Tls};
use drover_rpc::{Error, Method, NoService, Options, Session};
use drover_tests::{
    Agent, Config, Job, Output, Program, Running, assert_contains, eventually, text,
};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// A CA, and a certificate for each role in the region `global`.
pub struct Pki(TempDir);

impl Pki {
    pub fn new(maker: Program) -> Self {
        let pki = Self(TempDir::new().unwrap());
        pki.make(maker, &["ca", "create"]).ok();
        for role in ["-server", "-client", "-cli"] {
            pki.make(maker, &["cert", "create", role]).ok();
        }
        pki
    }

    fn make(&self, maker: Program, arguments: &[&str]) -> Output {
        let mut command = Command::new(maker.path());
        command.arg("tls").args(arguments).current_dir(self.0.path());
        Running::start(command).finish()
    }

    /// The CA, and the certificate and key of a holder such as `global-server`.
    pub fn files(&self, holder: &str) -> [PathBuf; 3] {
        [
            "nomad-agent-ca.pem".to_owned(),
            format!("{holder}-nomad.pem"),
            format!("{holder}-nomad-key.pem"),
        ]
        .map(|name| self.0.path().join(name))
    }

    pub fn hcl(&self, holder: &str) -> String {
        let [ca, cert, key] = self.files(holder);
        format!(
            "tls {{\n http = true\n rpc = true\n verify_server_hostname = true\n \
             verify_https_client = true\n ca_file = {ca:?}\n cert_file = {cert:?}\n key_file = {key:?}\n}}"
        )
    }

    pub fn cli(&self, program: Program, agent: &Agent, arguments: &[&str]) -> Output {
        Running::start(self.command(program, agent, arguments)).finish()
    }

    pub fn command(&self, program: Program, agent: &Agent, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.path());
        command.env_clear().args(arguments).current_dir(agent.dir());
        command.env("NOMAD_ADDR", format!("https://{}", agent.address().http));
        command.env("NOMAD_TLS_SERVER_NAME", "localhost");
        let names = ["NOMAD_CACERT", "NOMAD_CLIENT_CERT", "NOMAD_CLIENT_KEY"];
        command.envs(names.into_iter().zip(self.files("global-cli")));
        command
    }

    /// Dials with a holder's certificate, and trusts the CA of `trusted`.
    fn dialer(&self, holder: &str, trusted: &Self) -> Arc<dyn drover_rpc::Dialer> {
        let [_, cert_file, key_file] = self.files(holder).map(Some);
        let [ca_file, ..] = trusted.files(holder).map(Some);
        let settings =
            TlsSettings { rpc: true, ca_file, cert_file, key_file, ..Default::default() };
        let (region, _) = holder.split_once('-').unwrap();
        let any = [Role::Server, Role::Client, Role::Cli];
        Tls::load(&settings, &any, &region.into()).unwrap().dialer(None)
    }
}

pub fn output(output: Output) -> Option<String> {
    (output.code == Some(0)).then_some(output.stdout)
}

#[test]
fn a_handshake_that_stalls_is_cut_off_when_the_limits_block_says() {
    let pki = Pki::new(Program::Drover);
    let limits = "limits {\n https_handshake_timeout = \"1s\"\n rpc_handshake_timeout = \"1s\"\n}";
    let server = Config::server("s1").expect(1).hcl(pki.hcl("global-server")).hcl(limits).spawn();
    let (tls_follows, a_record_starts) = (0x04, 0x16);
    for (port, start) in
        [(server.address().http, a_record_starts), (server.address().rpc, tls_follows)]
    {
        eventually("the port to open", || std::net::TcpStream::connect(port).ok());
        let (mut stream, opened) = (crate::ports::connect(port), Instant::now());
        std::io::Write::write_all(&mut stream, &[start]).unwrap();
        crate::ports::read_until_closed(stream);
        assert!(opened.elapsed() < Duration::from_secs(15), "that is the default");
    }
}

#[test]
fn stock_clients_workers_and_both_clis_work_over_mutual_tls_with_acls_on() {
    let pki = Pki::new(Program::Nomad);
    let configs = ["s1", "s2"].map(Config::server);
    let gossip = configs.each_ref().map(|config| config.address().gossip);
    let acl = "acl { enabled = true }";
    let servers =
        configs.map(|c| c.expect(2).join(gossip).hcl(pki.hcl("global-server")).hcl(acl).spawn());
    let bootstrap = || output(pki.cli(Program::Nomad, &servers[0], &["acl", "bootstrap", "-json"]));
    let token: serde_json::Value = serde_json::from_str(&eventually("a token", bootstrap)).unwrap();
    let secured = |config: Config| config.hcl(pki.hcl("global-client")).hcl(acl).spawn();
    let _stock = secured(Config::stock_client("c1", &[&servers[0]]).unreachable_http());
    let _worker = secured(Config::worker("w1", &[&servers[1]]));

    let run = |program, server: &Agent, arguments: &[&str]| {
        let mut command = pki.command(program, server, arguments);
        command.env("NOMAD_TOKEN", text(&token["SecretID"]));
        Running::start(command).finish()
    };
    assert_contains!(pki.cli(Program::Nomad, &servers[1], &["node", "status"]).failed(), "403");
    eventually("both nodes to be ready", || {
        output(run(Program::Drover, &servers[1], &["node", "status"]))
            .filter(|nodes| nodes.matches("ready").count() == 2)
    });

    let job = Job::system("all").script("echo secured; exec sleep 300").file(&servers[0]);
    run(Program::Nomad, &servers[0], &["job", "run", "-detach", "-json", &job]).ok();
    let running = r#"{{range .}}{{if eq .ClientStatus "running"}}{{.ID}} {{end}}{{end}}"#;
    let allocs = eventually("a task on each node", || {
        output(run(Program::Nomad, &servers[1], &["job", "allocs", "-t", running, "all"]))
            .filter(|ids| ids.split_whitespace().count() == 2)
    });
    for (alloc, server) in allocs.split_whitespace().zip(&servers) {
        eventually("the task's log", || {
            output(run(Program::Nomad, server, &["alloc", "logs", alloc]))
                .filter(|log| log == "secured\n")
        });
        let exec = ["alloc", "exec", alloc, "/bin/echo", "inside"];
        assert_eq!(run(Program::Drover, server, &exec).ok(), "inside\n");
    }
}

#[tokio::test]
async fn each_wrong_certificate_is_refused() {
    let (pki, other) = (Pki::new(Program::Drover), Pki::new(Program::Drover));
    pki.make(Program::Drover, &["cert", "create", "-client", "-region", "eu"]).ok();
    pki.make(Program::Drover, &["cert", "create", "-server", "-region", "eu"]).ok();
    assert_contains!(pki.make(Program::Drover, &["ca", "create"]).failed(), "exists");
    let server = Config::server("s1").expect(1).hcl(pki.hcl("global-server")).spawn();
    let peers = ["operator", "raft", "list-peers", "-json"];
    let peers = eventually("a leader", || output(pki.cli(Program::Drover, &server, &peers)));
    let peers: serde_json::Value = serde_json::from_str(&peers).unwrap();
    let id: ServerId = text(&peers[0]["ID"]).parse().unwrap();
    let address = server.address();
    let holder = |name| pki.dialer(name, &pki);

    async fn call(
        dialer: &dyn drover_rpc::Dialer,
        server: &Agent,
        args: impl Method,
    ) -> Result<(), Error> {
        let session = Session::connect(dialer, server.address().rpc, Arc::new(NoService)).await?;
        session.call(&Options::default(), &args).await.map(drop)
    }
    call(&*holder("global-client"), &server, Ping {}).await.unwrap();
    let refusal = |result: Result<(), Error>| result.unwrap_err().message;
    let servers_own = call(&*holder("global-client"), &server, HasNodeConnection::default()).await;
    assert_contains!(refusal(servers_own), "Permission denied");
    for name in ["global-cli", "eu-client"] {
        let registered = call(&*holder(name), &server, Register::default()).await;
        assert_contains!(refusal(registered), "Permission denied", "not for client.global.nomad");
    }
    call(&*other.dialer("global-client", &pki), &server, Ping {}).await.unwrap_err();
    call(&drover_rpc::Tcp, &server, Ping {}).await.unwrap_err();

    // Only a server's certificate opens a connection between servers, and only for its own region.
    let hello = |purpose| Hello {
        version: 1,
        purpose,
        region: "global".into(),
        cluster: None,
        from: ServerId::random(),
        to: id,
    };
    peer::dial(&*holder("global-server"), address.rpc, &hello(Purpose::Calls)).await.unwrap();
    for name in ["global-client", "global-cli", "eu-server"] {
        for purpose in [Purpose::Raft, Purpose::Calls] {
            let opened = peer::dial(&*holder(name), address.rpc, &hello(purpose)).await;
            assert_contains!(refusal(opened.map(drop)), "not for server.global.nomad");
        }
    }

    // The gossip port answers a server, if only to say that this is no gossip, and nobody else.
    for (name, is_answered) in [("global-server", true), ("global-client", false)] {
        let mut connection = holder(name).dial(address.gossip).await.unwrap();
        let asked = connection.write_all(b"\0\0\0\x01?").await;
        assert_eq!(asked.is_ok() && connection.read_u32().await.is_ok(), is_answered, "{name}");
    }
    let mut impostor = Config::server("s2").hcl(pki.hcl("global-client")).spawn();
    assert!(!impostor.await_exit().success());
    assert_contains!(impostor.log(), "is for client.global.nomad, not for server.global.nomad");

    assert_contains!(server.log(), &format!("https://{}", address.http));
    let plain = server.api().get("/v1/jobs");
    assert_eq!((plain.status, plain.text.contains("HTTPS")), (400, true));
    pki.cli(Program::Nomad, &server, &["job", "status"]).ok();
    let [_, foreign_cert, foreign_key] = other.files("global-cli");
    for (cert, key) in [(foreign_cert, foreign_key), Default::default()] {
        let mut command = pki.command(Program::Nomad, &server, &["job", "status"]);
        command.env("NOMAD_CLIENT_CERT", cert).env("NOMAD_CLIENT_KEY", key);
        Running::start(command).finish().failed();
    }
}

#[tokio::test]
async fn sighup_takes_new_certificates_and_keeps_the_old_over_bad_ones() {
    let (old, new, in_use) =
        (Pki::new(Program::Drover), Pki::new(Program::Nomad), Pki(TempDir::new().unwrap()));
    let install = |pki: &Pki| {
        for (from, to) in pki.files("global-server").iter().zip(in_use.files("global-server")) {
            fs::copy(from, to).unwrap();
        }
    };
    install(&old);
    let server = Config::server("s1").expect(1).hcl(in_use.hcl("global-server")).spawn();
    let members = |pki: &Pki| pki.cli(Program::Drover, &server, &["server", "members"]);
    eventually("the server to answer", || output(members(&old)));

    let [_, _, key] = in_use.files("global-server");
    fs::write(key, "not a key").unwrap();
    server.signal(Signal::SIGHUP);
    server.await_log("cannot use tls.key_file");
    members(&old).ok();

    install(&new);
    server.signal(Signal::SIGHUP);
    eventually("the new certificate", || output(members(&new)));
    assert_contains!(members(&old).failed(), "certificate");
    new.dialer("global-client", &new).dial(server.address().rpc).await.unwrap();
    assert!(old.dialer("global-client", &old).dial(server.address().rpc).await.is_err());
}

#[test]
fn a_sticky_disk_migrates_over_tls_between_a_worker_and_a_stock_client() {
    let pki = Pki::new(Program::Drover);
    let server = Config::server("s1").expect(1).hcl(pki.hcl("global-server")).spawn();
    let nomad = |arguments: &[&str]| output(pki.cli(Program::Nomad, &server, arguments));
    eventually("a leader", || nomad(&["node", "status"]));
    let worker = Config::worker("w1", &[&server]).hcl(pki.hcl("global-client")).spawn();
    let stock = Config::stock_client("c1", &[&server]).hcl(pki.hcl("global-client")).spawn();

    let job = Job::service("db")
        .script("printf ${node.unique.name} >>local/trail; exec sleep 300")
        .group("EphemeralDisk", json!({"Migrate": true}))
        .group("Update", json!({"MaxParallel": 0}));
    for (node, trail) in [(&worker, "w1"), (&stock, "w1c1"), (&worker, "w1c1w1")] {
        let on =
            json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node.name()}]);
        let ready = r#"{{range .}}{{if eq .Status "ready"}}{{.Name}}{{end}}{{end}}"#;
        eventually("the node", || {
            nomad(&["node", "status", "-t", ready]).filter(|it| it.contains(node.name()))
        });
        let job = job
            .clone()
            .set("Constraints", on)
            .task("Env", json!({"ON": node.name()}))
            .file(&server);
        nomad(&["job", "run", "-detach", "-json", &job]).expect("an accepted job");
        eventually(trail, || {
            let mut allocs = fs::read_dir(node.data_dir().join("alloc")).ok()?.flatten();
            allocs.find(|dir| {
                fs::read_to_string(dir.path().join("main/local/trail")).is_ok_and(|it| it == trail)
            })
        });
    }
}
