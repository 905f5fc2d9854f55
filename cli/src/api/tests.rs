use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::thread;

use drover_model::Evaluation;
use serde_json::json;

use super::endpoint::base_url;
use super::*;

/// A server that takes one request, and writes `answer`. It ends with the request's head.
fn serve(answer: String) -> (String, thread::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (address, thread::spawn(move || respond(listener.accept().unwrap().0, &answer)))
}

fn respond(mut socket: impl Read + Write, answer: &str) -> String {
    let lines = BufReader::new(&mut socket).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    socket.write_all(answer.as_bytes()).unwrap();
    head.join("\n")
}

fn answer(status: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status}\r\nX-Nomad-Index: 7\r\nContent-Length: {length}\r\n\r\n{body}")
}

fn client(address: String) -> Result<Api> {
    Target { address: Some(address), token: Some("secret".into()), ..Target::default() }.connect()
}

/// Runs `call` against a server that gives one answer. Also returns the request's head.
fn exchange<T>(status: &str, body: &str, call: impl FnOnce(Api) -> T) -> (T, String) {
    let (address, server) = serve(answer(status, body));
    (call(client(address).unwrap()), server.join().unwrap())
}

#[test]
fn a_write_goes_to_another_agent_only_if_the_first_did_nothing() {
    let unavailable = |why| Some(answer("503 Service Unavailable", why));
    let cut_off = answer("200 OK", "{}").replace("{}", "{");
    for (first, repeats_read, repeats_write) in [
        (None, true, true),
        (unavailable("No cluster leader"), true, true),
        (unavailable("leadership lost; a write may or may not stand"), true, false),
        (unavailable("No cluster leader: a write may or may not stand"), true, false),
        (Some(String::new()), true, false),
        (Some(cut_off), true, false),
        (Some(answer("403 Forbidden", "Permission denied")), false, false),
    ] {
        for (method, is_repeated) in [(Method::GET, repeats_read), (Method::PUT, repeats_write)] {
            let closed = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            let (second, _) = serve(answer("200 OK", "2"));
            let address = first.clone().map_or_else(|| closed().to_string(), |it| serve(it).0);
            let api = client(format!("{address}, {second}")).unwrap();
            let outcome = api.at(&["jobs"]).call(method.clone(), None).map(|reply| reply.json);
            assert_eq!(outcome.ok(), is_repeated.then_some(json!(2)), "{method} after {first:?}");
        }
    }
}

#[test]
fn an_address_may_be_a_unix_socket() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("api.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let server =
        thread::spawn(move || respond(listener.accept().unwrap().0, &answer("200 OK", "2")));
    let api = client(format!("unix://{0}.gone,unix://{0}", path.display())).unwrap();
    assert_eq!(api.at(&["jobs"]).put(None).unwrap().json, 2);
    assert!(server.join().unwrap().starts_with("PUT /v1/jobs "));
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
    for address in ["unix://", "ftp://a", "http://", "http://a b", "a?b", ":4646"] {
        assert!(base_url(address).is_err(), "{address}");
    }
    for addresses in ["a,", "https://a,b", &["a"; 17].join(",")] {
        assert!(client(addresses.to_owned()).is_err(), "{addresses}");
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
