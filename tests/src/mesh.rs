//! Two services in Consul's mesh, on bridge networks within a test's own namespaces.
//!
//! Their sidecars are Consul's own proxy under `raw_exec`, which needs neither Envoy nor Docker.

use std::{env, fs};

use serde_json::json;

use crate::{Agent, Config, Consul, Host, Isolation, Job, Network, Program};

/// Where Debian and Ubuntu install them.
const CNI_PLUGINS: &str = "/usr/lib/cni";
const GREETING: &str = "hello through the mesh";
/// Each service listens here, on the loopback of its own network.
const SERVICE_PORT: u16 = 9000;
const UPSTREAM_PORT: u16 = 7000;

pub struct Mesh {
    pub consul: Consul,
}

impl Mesh {
    #[track_caller]
    pub fn start(isolation: &Isolation) -> Self {
        Network::new(isolation);
        // A client keeps its networks' names in the first, and the plugins their records in the other.
        isolation.run("mount --make-shared /run");
        isolation.run("mount -t tmpfs tmpfs /var/lib");
        Self { consul: Consul::start_at(Host::OF_TEST.ip().into()) }
    }

    /// A stock client that can run the jobs below.
    pub fn client(&self, name: &str, servers: &[&Agent]) -> Config {
        // It runs `consul` to prepare each sidecar, and `iptables` for each network.
        let tools = Program::Consul.path().with_file_name("");
        let path = format!("{}:{}:/usr/sbin", tools.display(), env::var("PATH").expect("a PATH"));
        Config::stock_client(name, servers).env("PATH", path).hcl(self.consul.block()).hcl(format!(
            r#"client {{
                 network_interface = "hub"
                 cni_path          = "{CNI_PLUGINS}"
                 options = {{
                   "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,vault"
                 }}
               }}"#
        ))
    }

    /// The job `greeter`, which greets whoever connects.
    pub fn greeter(&self) -> Job {
        let script = format!(
            "import socket\n\
             server = socket.create_server(('127.0.0.1', {SERVICE_PORT}))\n\
             while True:\n \
               with server.accept()[0] as caller: caller.sendall(b'{GREETING}')"
        );
        self.job("greeter", &script, "")
    }

    /// The job `caller`, which keeps calling `greeter` through its own sidecar.
    pub fn caller(&self) -> Job {
        let script = format!(
            "import contextlib, pathlib, socket, time\n\
             while not time.sleep(0.2):\n \
               with contextlib.suppress(OSError), \
                    socket.create_connection(('127.0.0.1', {UPSTREAM_PORT}), 5) as upstream:\n  \
                 pathlib.Path('local/heard').write_bytes(upstream.recv(99))"
        );
        self.job("caller", &script, &format!("-upstream greeter:{UPSTREAM_PORT}"))
    }

    fn job(&self, name: &str, script: &str, flags: &str) -> Job {
        let arguments = format!(
            "connect proxy -http-addr {} -service {name} -service-addr 127.0.0.1:{SERVICE_PORT} \
             -listen :${{NOMAD_PORT_connect_proxy_{name}}} {flags}",
            self.consul.address()
        );
        let arguments = Vec::from_iter(arguments.split_whitespace());
        let proxy = json!({"command": Program::Consul.path(), "args": arguments});
        let connect =
            json!({"SidecarService": {}, "SidecarTask": {"Driver": "raw_exec", "Config": proxy}});
        let port = SERVICE_PORT.to_string();
        Job::service(name)
            .task("Config", json!({"command": Program::Python.path(), "args": ["-c", script]}))
            .group("Networks", json!([{"Mode": "bridge"}]))
            .group("Services", json!([{"Name": name, "PortLabel": port, "Connect": connect}]))
    }

    /// Waits until this allocation of `caller` is greeted once more.
    #[track_caller]
    pub fn await_greeting(client: &Agent, alloc_id: &str) {
        // It may not have been greeted yet.
        let _ =
            fs::remove_file(client.data_dir().join(format!("alloc/{alloc_id}/main/local/heard")));
        client.await_task_file(alloc_id, "local/heard", GREETING);
    }
}
