use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use drover_model::Evaluation;
use serde_json::json;

use super::*;

/// Runs `call` against a server that gives one answer. Also returns the request's head.
fn exchange<T>(status: &str, body: &str, call: impl FnOnce(Api) -> T) -> (T, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = Some(listener.local_addr().unwrap().to_string());
    let answer = format!(
        "HTTP/1.1 {status}\r\nX-Nomad-Index: 7\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let server = thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let lines = BufReader::new(&socket).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        socket.write_all(answer.as_bytes()).unwrap();
        head.join("\n")
    });
    let target = Target { address, token: Some("secret".into()), ..Target::default() };
    (call(target.connect().unwrap()), server.join().unwrap())
}

#[test]
fn names_stay_text_in_paths_and_queries() {
    let (reply, head) = exchange("200 OK", "{}", |api| {
        api.in_namespace("a&b").at(&["job", "../x y?#é"]).switch("purge", false).after(3).read()
    });
    let path = "/v1/job/%2E%2E%2Fx%20y%3F%23%C3%A9?namespace=a%26b&index=3&wait=30s";
    assert_eq!(head.lines().next(), Some(&*format!("GET {path} HTTP/1.1")));
    assert!(head.contains("x-nomad-token: secret"), "{head}");
    assert_eq!(reply.unwrap().index, 7);
}

#[test]
fn failures_say_what_to_do() {
    for (status, body, expected) in [
        ("403 Forbidden", "Permission denied", "NOMAD_TOKEN"),
        ("500 Internal Server Error", "No cluster leader", "drover server members"),
        ("502 Bad Gateway", "", "answered 502 Bad Gateway to /v1/jobs"),
        ("200 OK", "<html>", "is that an agent?"),
        ("200 OK", r#"{"Priority": "high"}"#, "Priority: invalid type"),
    ] {
        let (outcome, _) = exchange(status, body, |api| api.at(&["jobs"]).get::<Evaluation>());
        let error = format!("{:#}", outcome.unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn null_stands_for_empty() {
    let reply = Reply::from(json!({ "FailedTGAllocs": { "web": { "ClassFiltered": null } } }));
    assert!(reply.decode::<Evaluation>().unwrap().failed_groups["web"].class_filtered.is_empty());
}

#[test]
fn addresses_are_checked() {
    assert_eq!(base_url("[::1]:4646").unwrap(), "http://[::1]:4646");
    assert_eq!(base_url("http://proxy/drover/").unwrap(), "http://proxy/drover");
    for address in ["unix:///run/a", "http://", "http://a b", "a?b", ":4646"] {
        assert!(base_url(address).is_err(), "{address}");
    }
}

#[test]
fn a_stream_skips_keep_alives_and_bounds_its_items() {
    let start = &b"\n\n{\"a\":1}{\"a\":2}\n\n{\"a\":\""[..];
    let mut stream = Stream::new(start.chain(io::repeat(b'x')));
    assert_eq!(stream.next().unwrap().unwrap().json, json!({ "a": 1 }));
    assert_eq!(stream.next().unwrap().unwrap().json, json!({ "a": 2 }));
    assert!(stream.next().unwrap().is_err());
    assert!(Stream::new(&b"\n"[..]).next().is_none());
}
