//! The Task API socket of the built-in worker.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use drover_tests::{Agent, Cluster, Config, Job, ROOT_TOKEN, assert_contains, eventually};
use serde_json::json;

use crate::worker::await_file;

/// Gives the whole answer.
fn get(worker: &Agent, alloc: &str, path: &str, token: &str) -> String {
    // The whole path is too long for a socket.
    let secrets =
        File::open(worker.data_dir().join(format!("alloc/{alloc}/main/secrets"))).unwrap();
    let socket = format!("/proc/self/fd/{}/api.sock", secrets.as_raw_fd());
    let mut stream = eventually("the socket", || UnixStream::connect(&socket).ok());
    let head = format!("Host: task\r\nAuthorization: Bearer {token}\r\nConnection: close");
    write!(stream, "GET {path} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

/// Gives the allocation and its task's identity.
fn run_task(server: &Agent, worker: &Agent) -> (String, String) {
    let job = Job::service("web")
        .script("echo $NOMAD_UNIX_ADDR; exec sleep 300")
        .task("Identity", json!({"File": true, "Env": true}));
    server.root().run(&job);
    let alloc = server.root().await_alloc("web", "running");
    await_file(worker, &alloc, "alloc/logs/main.stdout.0", "/main/secrets/api.sock");
    let token = await_file(worker, &alloc, "main/secrets/nomad_token", "eyJ");
    (alloc, token)
}

#[test]
fn a_task_has_the_rights_of_its_token_also_under_the_next_agent() {
    let cluster = Cluster::secured(1, "");
    let (api, mut worker) = (cluster[0].root(), Config::worker("w1", &[&cluster[0]]).spawn());
    for path in ["nomad/jobs/web", "other"] {
        api.put(&format!("/v1/var/{path}"), &json!({"Items": {"a": "sesame"}})).json();
    }
    let (alloc, token) = run_task(&cluster[0], &worker);
    assert_contains!(get(&worker, &alloc, "/v1/var/nomad/jobs/web", &token), "200 OK", "sesame");
    assert_contains!(get(&worker, &alloc, "/v1/var/other", &token), "403 Forbidden");

    worker.kill();
    worker.spawn();
    assert_contains!(get(&worker, &alloc, "/v1/var/other", ROOT_TOKEN), "sesame");
    eventually("the task's own node to answer", || {
        get(&worker, &alloc, "/v1/client/metadata", ROOT_TOKEN).contains("Dynamic").then_some(())
    });
}

#[test]
fn without_acls_a_task_still_needs_an_identity() {
    let cluster = Cluster::start(1);
    let worker = Config::worker("w1", &[&cluster[0]]).spawn();
    let (alloc, token) = run_task(&cluster[0], &worker);
    assert_contains!(get(&worker, &alloc, "/v1/jobs", &token), "200 OK", r#""ID":"web""#);
    assert_contains!(get(&worker, &alloc, "/v1/jobs", ""), "401 Unauthorized");
    for wrong in [ROOT_TOKEN, "a.b.c", &token[..token.len() - 4]] {
        assert_contains!(get(&worker, &alloc, "/v1/jobs", wrong), "403 Forbidden");
    }
}
