//! Jobs in Consul's mesh, with all that the servers add to them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use drover_tests::{Address, Config, Program, assert_contains, repository};

use super::job_files::difference;
use super::side::Side;

/// It has sidecars, a native service, each gateway, exposed checks and a transparent proxy.
const JOB_FILE: &str = "model/testdata/connect.nomad.hcl";

/// Takes every request. The Consul of the other tests is too old for Nomad's ingress entries.
fn agreeable_consul() -> SocketAddr {
    let listener = TcpListener::bind(Address::fresh().http).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head =
                reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
            let length = |line: String| {
                line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok()
            };
            let mut body = vec![0; head.filter_map(length).sum()];
            let reply = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\ntrue";
            // A caller may have given up.
            let _ = reader.read_exact(&mut body).and_then(|()| stream.write_all(reply));
        }
    });
    address
}

#[test]
#[ignore = "run by `make compare`"]
fn connect_jobs_are_stored_alike() {
    let consul = format!(
        r#"consul {{
             address        = "{}"
             auto_advertise = false
             service_identity {{ aud = ["consul.io"] }}
           }}"#,
        agreeable_consul()
    );
    let file = repository(JOB_FILE);
    let sides = [
        (Config::stock_server("nomad"), Program::Nomad),
        (Config::server("drover"), Program::Drover),
    ];
    let [nomad, drover] = sides.map(|(config, cli)| {
        let side = Side::new(Side::spawn(config, &consul));
        side.server.cli(cli, &["job", "run", "-detach", file.to_str().unwrap()]).finish().ok();
        side.api.get("/v1/job/connect").json()
    });
    assert_contains!(drover.to_string(), "connect-ingress:ingress", "svc_raw_ck_", "consul-cni");
    assert_eq!(difference(&nomad, &drover), [""; 0]);
}
