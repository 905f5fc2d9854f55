//! What a server makes of plain and senseless bytes on its ports.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, UdpSocket};

use drover_tests::{Address, Cluster, Job, PATIENCE, SimNode, assert_contains, text};
use serde_json::{Value, json};

/// The first byte of a connection that carries calls without yamux.
pub const CALLS: u8 = 0x01;

#[test]
fn rpc_is_served_over_bare_tcp() {
    let cluster = Cluster::start(1);
    let address = cluster[0].address().rpc;
    cluster[0].api().run(&Job::idle("web"));
    let open = || {
        let mut stream = connect(address);
        stream.write_all(&[CALLS]).unwrap();
        stream
    };

    // One connection serves call after call, refused ones included.
    let mut stream = open();
    let global = encode(&json!({"Region": "global"}));
    assert_eq!(call(&mut stream, "Status.Leader", &global), Ok(address.to_string().into()));
    assert_contains!(call(&mut stream, "Node.Nope", &global).unwrap_err(), "can't find method");
    let mistyped = encode(&json!({"JobID": 7}));
    assert_contains!(call(&mut stream, "Job.GetJob", &mistyped).unwrap_err(), "JobID");
    assert_eq!(call(&mut stream, "Job.List", &global).unwrap()["Jobs"][0]["ID"], "web");

    let mut broken = open();
    assert_contains!(call(&mut broken, "Job.Register", &[0xc1]).unwrap_err(), "not MessagePack");
    read_until_closed(broken);
    assert!(call(&mut stream, "Status.Ping", &global).is_ok());
}

#[test]
fn garbage_on_any_port_harms_nothing() {
    let cluster = Cluster::start(2);
    let (address, api) = (cluster[0].address(), cluster[0].api());
    let node = SimNode::ready("n1", &cluster[0]);

    // Each start gets past a port's first check: the RPC protocols, then a gossip message's length
    // and header, the gossip datagram's header, and the head of a request.
    let starts: [&[u8]; 10] = [
        b"",
        b"\x01",
        b"\x04",
        b"\x05",
        b"\x06",
        b"D",
        b"\x00\x00\x00\x20\xd1\x01\x00",
        b"\xff\xff\xff\xff",
        b"\xd0\x01\x00",
        b"PUT /v1/jobs HTTP/1.1\r\nHost: drover\r\nContent-Length: 16\r\n\r\n",
    ];
    let datagrams = UdpSocket::bind(Address::fresh().gossip).unwrap();
    for (start, seed) in starts.iter().flat_map(|start| (0..8).map(move |seed| (start, seed))) {
        let garbage = [start, &noise(seed)[..]].concat();
        datagrams.send_to(&garbage, address.gossip).unwrap();
        for port in [address.http, address.rpc, address.gossip] {
            let mut stream = connect(port);
            // The server may hang up before it has read everything.
            let _ = stream.write_all(&garbage).and_then(|()| stream.shutdown(Shutdown::Write));
            read_until_closed(stream);
        }
    }

    for body in ["{", "[]", r#"{"Job": 7}"#] {
        let response = api.request("PUT", "/v1/jobs", body).unwrap();
        assert_eq!(response.status, 400, "{response:?}");
    }

    api.run(&Job::service("web"));
    node.await_allocs(1);
    assert_eq!(cluster[1].api().members(), ["s1.global alive", "s2.global alive"]);
}

#[test]
fn a_page_from_another_site_changes_nothing() {
    let cluster = Cluster::start(1);
    let address = cluster[0].address().http;
    for (origin, status) in
        [("http://site.test".to_owned(), "403"), (format!("http://{address}"), "200")]
    {
        let (mut stream, mut answer) = (connect(address), String::new());
        let headers = format!(
            "Host: {address}\r\nOrigin: {origin}\r\nContent-Length: 0\r\nConnection: close"
        );
        write!(stream, "POST /v1/system/gc HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

pub fn encode(value: &Value) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap()
}

/// Written without Drover's RPC crate, so that it checks the framing too.
pub fn call(stream: &mut TcpStream, method: &str, body: &[u8]) -> Result<Value, String> {
    let header = encode(&json!({"Seq": 42, "ServiceMethod": method}));
    stream.write_all(&[&header, body].concat()).unwrap();
    let [header, reply] = [(); 2].map(|()| rmp_serde::from_read::<_, Value>(&*stream).unwrap());
    assert_eq!((&header["Seq"], &header["ServiceMethod"]), (&json!(42), &json!(method)));
    Some(text(&header["Error"])).filter(|error| !error.is_empty()).map_or(Ok(reply), Err)
}

#[track_caller]
pub fn read_until_closed(mut stream: TcpStream) {
    if let Err(error) = stream.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "{stream:?} stays open");
    }
}

/// The same bytes for the same seed, from none up to more than a datagram may hold.
fn noise(seed: u32) -> Vec<u8> {
    let mut state = seed;
    let byte = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state.to_be_bytes()[0]
    };
    (0..seed.pow(4)).map(byte).collect()
}
