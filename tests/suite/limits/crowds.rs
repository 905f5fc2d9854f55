//! Many connections and requests at once, none of them wrong by itself.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use drover_tests::{
    Address, Agent, Cluster, Job, SHORT_TTL, SimNode, assert_contains, connect_from, throughout,
    until,
};
use serde_json::json;

use super::{assert_unharmed, capped};
use crate::ports::{CALLS, call, connect, encode, read_until_closed};

const STREAMING: u8 = 0x05;
const MIB: usize = 1 << 20;
const UNREAD: &str = "too many large replies are waiting to be read";

/// An address of its own, so that its limits are not those of the test's other calls.
fn stranger() -> IpAddr {
    Address::fresh().http.ip()
}

/// Connections that each send `start`, and no more.
fn stalled(from: IpAddr, to: SocketAddr, count: usize, start: &[u8]) -> Vec<TcpStream> {
    let open = |_| {
        let mut stream = connect_from(from, to);
        // The server may have hung up already.
        let _ = stream.write_all(start);
        stream
    };
    (0..count).map(open).collect()
}

/// What has come so far, without taking it. `None` if the server is still waiting.
fn heard(stream: &TcpStream) -> Option<String> {
    let mut start = [0; 400];
    stream.set_nonblocking(true).unwrap();
    let peeked = stream.peek(&mut start);
    stream.set_nonblocking(false).unwrap();
    match peeked {
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        peeked => Some(String::from_utf8_lossy(&start[..peeked.unwrap_or(0)]).into_owned()),
    }
}

fn waiting(streams: &[TcpStream]) -> usize {
    streams.iter().filter(|stream| heard(stream).is_none()).count()
}

fn told(streams: &[TcpStream], text: &str) -> usize {
    streams.iter().filter_map(heard).filter(|heard| heard.contains(text)).count()
}

#[test]
fn hundreds_of_stalled_connections_cost_only_their_own_address() {
    let server = capped(Cluster::start(1));
    let (address, from, node) = (server.address(), stranger(), SimNode::ready("n1", &server));
    let half_a_request = b"PUT /v1/jobs HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{";

    let http = stalled(from, address.http, 200, half_a_request);
    until("all but 100 to be turned away", || waiting(&http) == 100);
    assert!(told(&http, "429 Too Many Requests") >= 32);
    let rpc = stalled(from, address.rpc, 200, &[CALLS]);
    until("all but 100 to be closed", || waiting(&rpc) == 100);
    server.await_log("its address has 100 connections");
    let gossip = stalled(from, address.gossip, 100, b"");
    node.heartbeat().unwrap();
    assert_unharmed(&server);
    until("the gossip port to hang up", || waiting(&gossip) == 0);

    drop((http, rpc, gossip));
    until("the address to be let in again", || {
        let (mut stream, mut answer) = (connect_from(from, address.http), String::new());
        let asked = stream.write_all(b"GET /v1/jobs HTTP/1.0\r\n\r\n");
        asked.and(stream.read_to_string(&mut answer)).is_ok() && answer.contains("200 OK")
    });
}

#[test]
fn the_limits_block_is_honoured() {
    let limits = r#"limits {
      http_max_conns_per_client = 0
      rpc_max_conns_per_client  = 30
      rpc_handshake_timeout     = "2s"
    }"#;
    let server = capped(Cluster::with(1, limits));
    let address = server.address();

    let http = stalled(stranger(), address.http, 150, b"GET /v1/jobs HTTP/1.1\r\nHost: a\r\n\r\n");
    until("all to be served", || told(&http, "200 OK") == 150);
    let calls = stalled(stranger(), address.rpc, 40, &[CALLS]);
    until("all but 30 to be closed", || waiting(&calls) == 30);

    // Streams leave 20 connections for calls, such as a node's heartbeats.
    let from = stranger();
    let streams = stalled(from, address.rpc, 20, &[STREAMING]);
    until("all but 10 to be closed", || waiting(&streams) == 10);
    let mut late = stalled(from, address.rpc, 1, &[CALLS]).remove(0);
    call(&mut late, "Status.Ping", &encode(&json!({}))).unwrap();

    let (silent, start) = (connect(address.rpc), Instant::now());
    read_until_closed(silent);
    assert!(start.elapsed() < Duration::from_secs(15), "that is the default");
    assert_eq!(waiting(&calls), 30, "these have said what they are for");
}

#[test]
fn requests_that_stop_just_short_of_their_end_share_a_bound() {
    let server = capped(Cluster::start(1));
    let (address, node) = (server.address(), SimNode::ready("n1", &server));
    // The node's own, whose heartbeats have to pass even so.
    let from = connect(address.rpc).local_addr().unwrap().ip();
    let filler = vec![b' '; 15 * MIB];

    let head = format!("PUT /v1/jobs HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", 16 * MIB);
    let http = stalled(from, address.http, 60, &[head.as_bytes(), &filler].concat());
    until("most to be refused", || waiting(&http) <= 256 / 15);
    assert!(told(&http, "503") > 0 && told(&http, "too many large requests") > 0);
    server.api().run(&Job::idle("small"));
    drop(http);

    let header = encode(&json!({"ServiceMethod": "Job.Register"}));
    let start = [&[CALLS], &header[..], &[0xdb, 1, 0, 0, 0], &filler].concat();
    let rpc = stalled(from, address.rpc, 60, &start);
    until("most to be refused", || waiting(&rpc) <= 256 / 15);
    assert!(told(&rpc, "too many large requests") > 0);
    node.heartbeat().unwrap();
    assert_unharmed(&server);
}

/// 60 callers at one address, who ask for the large job and never read.
fn never_read_over_rpc(server: &Agent, from: IpAddr) -> Vec<TcpStream> {
    let header = encode(&json!({"ServiceMethod": "Job.GetJob"}));
    let request = [&[CALLS], &header[..], &encode(&json!({"JobID": "large"}))].concat();
    // In turn, so that the memory for encoding does not depend on the number of cores.
    let ask = |_| {
        let reader = stalled(from, server.address().rpc, 1, &request).remove(0);
        reader.peek(&mut [0]).unwrap();
        reader
    };
    (0..60).map(ask).collect()
}

fn never_read_over_http(server: &Agent, from: IpAddr, count: usize) -> Vec<TcpStream> {
    let request = b"GET /v1/job/large HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    let readers = stalled(from, server.address().http, count, request);
    until("each to have a reply", || waiting(&readers) == 0);
    readers
}

fn with_large_job() -> Agent {
    let server = capped(Cluster::start(1));
    server.api().run(&Job::idle("large").set("Meta", json!({"a": "x".repeat(15 * MIB)})));
    server
}

#[test]
fn readers_that_never_read_hold_a_bounded_share() {
    let (server, from) = (with_large_job(), stranger());

    let readers = (never_read_over_rpc(&server, from), never_read_over_http(&server, from, 2));
    assert!(told(&readers.0, UNREAD) > 0);
    assert_eq!(told(&readers.1, "200 OK"), 2);

    let mut other = Vec::new();
    never_read_over_http(&server, stranger(), 1).remove(0).read_to_end(&mut other).unwrap();
    assert!(other.len() > 15 * MIB && other.ends_with(b"}"));
    assert_unharmed(&server);
}

#[test]
#[ignore = "waits a minute for the server to give up"]
fn readers_that_never_read_are_dropped() {
    let (server, from) = (with_large_job(), stranger());
    let events = b"GET /v1/event/stream?index=1 HTTP/1.1\r\nHost: a\r\n\r\n";
    let _stuck =
        (stalled(from, server.address().http, 1, events), never_read_over_rpc(&server, from));
    let streams = || server.api().metrics().get("drover_events_streams");
    until("the stream to open", || streams() == 1.0);
    until("the stream to be ended", || streams() == 0.0);
    until("the share to be free", || told(&never_read_over_rpc(&server, from), UNREAD) < 60);
}

#[test]
fn heartbeats_get_through_a_flood_of_job_submissions() {
    const SUBMITTERS: usize = 64;
    let server = capped(Cluster::with(1, SHORT_TTL));
    let (api, node) = (server.api(), SimNode::ready("n1", &server));
    let status = || api.get(&format!("/v1/node/{}", node.id())).json()["ModifyIndex"].clone();
    let before = status();
    api.run(&Job::service("first").count(3));
    let stored = api.get("/v1/job/first").json();

    let (is_over, submitted) = (AtomicBool::new(false), AtomicUsize::new(0));
    // Half of them share the node's own connection, as jobs sent through a stock client do.
    let submit = |submitter: usize| {
        for number in (0..10_000).take_while(|_| !is_over.load(Relaxed)) {
            let mut request = json!({"Job": stored});
            request["Job"]["ID"] = format!("job-{submitter}-{number}").into();
            if submitter.is_multiple_of(2) {
                api.put("/v1/jobs", &request).json();
            } else {
                node.rpc.call_raw("Job.Register", &request).unwrap();
            }
            submitted.fetch_add(1, Relaxed);
        }
    };
    let (mut slowest, mut beats) = (Duration::ZERO, Vec::new());
    thread::scope(|scope| {
        for submitter in 0..SUBMITTERS {
            scope.spawn(move || submit(submitter));
        }
        // Longer than a silent node lasts.
        throughout(Duration::from_secs(10), || {
            let start = Instant::now();
            beats.push(node.heartbeat().map(drop));
            slowest = slowest.max(start.elapsed());
        });
        is_over.store(true, Relaxed);
    });

    println!("{submitted:?} jobs, {} heartbeats, the slowest in {slowest:?}", beats.len());
    assert!(beats.iter().all(Result::is_ok), "{beats:?}");
    assert_eq!(status(), before, "the node was marked down");
    assert!(submitted.into_inner() >= SUBMITTERS);
    assert_contains!(api.get("/v1/nodes").text, r#""Status":"ready""#);
}
