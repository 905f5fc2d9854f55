//! Queries against a registry in memory. Real clients ask real agents in the suite's `dns`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drover_rpc::Error;
use futures::future::{BoxFuture, join_all};
use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RecordType};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{Instant, sleep};

use crate::cache::{FRESH, MAX_SERVICES, MAX_STALE};
use crate::transport::MAX_QUERY;
use crate::{Instance, Listener, Lookup, Registry, Resolver, Transport};

const LOCAL: Transport = Transport::Udp(IpAddr::V4(Ipv4Addr::LOCALHOST));
const WEB: &str = "NoError 10.0.0.1 10.0.0.2";

#[derive(Clone, Copy, Default)]
enum Mode {
    #[default]
    Up,
    Emptied,
    Failing,
    Silent,
}

#[derive(Clone, Default)]
struct Services {
    mode: Arc<Mutex<Mode>>,
    lookups: Arc<Mutex<usize>>,
}

impl Registry for Services {
    fn find<'a>(&'a self, lookup: &'a Lookup) -> BoxFuture<'a, Result<Vec<Instance>, Error>> {
        *self.lookups.lock() += 1;
        let at = |address: &str, port| Instance { address: address.to_owned(), port };
        let many = |count| (0..count).map(|n| at(&format!("10.1.0.{n}"), 80)).collect();
        let instances = match (lookup.namespace.as_deref(), &*lookup.service) {
            (None, "web") => vec![at("10.0.0.1", 80), at("10.0.0.1", 81), at("10.0.0.2", 80)],
            (Some("team" | "service" | "*"), "web") => vec![at("10.0.0.3", 80), at("fd00::1", 80)],
            (None, "my_app.v2" | "service") => vec![at("10.0.0.4", 80)],
            (None, "outside") => vec![at("c0000207.addr.example", 5432)],
            (None, "odd") => vec![at("", 1), at("no host!", 1)],
            (None, "ten") => many(10),
            (None, "large") => many(200),
            _ => Vec::new(),
        };
        let mode = *self.mode.lock();
        Box::pin(async move {
            match mode {
                Mode::Up => Ok(instances),
                Mode::Emptied => Ok(Vec::new()),
                Mode::Failing => Err(Error::no_leader()),
                Mode::Silent => std::future::pending().await,
            }
        })
    }
}

fn resolver() -> Resolver {
    Resolver::new("drover", Services::default()).unwrap()
}

/// `line` is a type and a name.
fn query(line: &str) -> Message {
    let (kind, name) = line.split_once(' ').unwrap();
    let name = Name::from_labels(name.split('.').map(str::as_bytes)).unwrap();
    let mut query = Message::query();
    query.queries.push(Query::query(name, kind.parse().unwrap()));
    query
}

fn with_edns(mut query: Message, size: u16, version: u8) -> Message {
    query.edns.insert(Edns::new()).set_max_payload(size).set_version(version);
    query
}

/// Gives the reply, and its length.
async fn send(resolver: &Resolver, query: &Message, transport: Transport) -> (Message, usize) {
    let bytes = resolver.answer(&query.to_vec().unwrap(), transport).await.unwrap();
    let reply = Message::from_vec(&bytes).unwrap();
    assert_eq!((reply.id, &reply.queries), (query.id, &query.queries));
    assert_eq!(reply.edns.is_some(), query.edns.is_some());
    (reply, bytes.len())
}

fn summary(reply: &Message) -> String {
    let records = reply.answers.iter().chain(&reply.additionals);
    let mut records = Vec::from_iter(records.map(|record| format!(" {}", record.data)));
    records.sort();
    format!("{:?}{}", reply.response_code, records.concat())
}

async fn ask(resolver: &Resolver, line: &str) -> String {
    summary(&send(resolver, &query(line), LOCAL).await.0)
}

/// Another DNS server, on loopback.
fn serve(domain: &str) -> SocketAddr {
    let listener = (0..100).find_map(|_| Listener::bind("127.0.0.1", 0).ok()).unwrap();
    let address = listener.address;
    tokio::spawn(listener.serve(Resolver::new(domain, Services::default()).unwrap()));
    address
}

#[tokio::test]
async fn each_name_has_its_records() {
    let locations = "NoError 1 1 80 0a000001.addr.drover. 1 1 80 0a000002.addr.drover. \
                     1 1 81 0a000001.addr.drover. 10.0.0.1 10.0.0.2";
    for (line, expected) in [
        ("A web.service.drover", WEB),
        ("A WeB.sErViCe.DROVER", WEB),
        ("ANY web.service.drover", WEB),
        ("AAAA web.service.drover", "NoError"),
        ("TXT web.service.drover", "NoError"),
        ("SRV web.service.drover", locations),
        ("SRV _web._tcp.service.drover", locations),
        ("SRV _._tcp.service.drover", "NXDomain"),
        ("A web.service.TEAM.drover", "NoError 10.0.0.3"),
        ("AAAA web.service.team.drover", "NoError fd00::1"),
        ("A web.service.service.drover", "NoError 10.0.0.3"),
        ("A web.service.*.drover", "NXDomain"),
        ("A service.service.drover", "NoError 10.0.0.4"),
        ("A my_app.v2.service.drover", "NoError 10.0.0.4"),
        ("A outside.service.drover", "NoError c0000207.addr.example."),
        ("SRV outside.service.drover", "NoError 1 1 5432 c0000207.addr.example."),
        ("A odd.service.drover", "NoError"),
        ("SRV odd.service.drover", "NoError"),
        ("A absent.service.drover", "NXDomain"),
        ("A 0A000001.addr.drover", "NoError 10.0.0.1"),
        ("AAAA 0a000001.addr.drover", "NoError"),
        ("AAAA fd000000000000000000000000000001.addr.drover", "NoError fd00::1"),
        ("A +a000001.addr.drover", "NXDomain"),
        ("A service.drover", "NoError"),
        ("A service.team.drover", "NoError"),
        ("A web.team.drover", "NXDomain"),
        ("SOA drover", "NoError drover. drover. 1 3600 600 86400 1"),
        ("AXFR drover", "Refused"),
        ("A example.com", "Refused"),
        ("A web.service.notdrover", "Refused"),
    ] {
        let (reply, _) = send(&resolver(), &query(line), LOCAL).await;
        assert_eq!(summary(&reply), expected, "{line}");
        let is_ours = expected != "Refused";
        assert_eq!((reply.authoritative, reply.recursion_available), (is_ours, false), "{line}");
        let has_soa = reply.authorities.iter().any(|it| it.record_type() == RecordType::SOA);
        assert_eq!(has_soa, is_ours && reply.answers.is_empty(), "{line}");
        let asked = &query(line).queries[0].name;
        assert!(reply.answers.iter().all(|record| record.name.eq_case(asked)), "{line}");
    }
}

#[tokio::test]
async fn a_reply_fits_what_its_asker_can_take() {
    let (resolver, large) = (resolver(), query("A large.service.drover"));
    for (query, transport, limit, answers) in [
        (large.clone(), LOCAL, 512, 29),
        (with_edns(large.clone(), 0, 0), LOCAL, 512, 28),
        (with_edns(large.clone(), 1000, 0), LOCAL, 1000, 59),
        (with_edns(large.clone(), 4096, 0), LOCAL, 1232, 73),
        (large.clone(), Transport::Tcp, 65535, 200),
    ] {
        let (reply, length) = send(&resolver, &query, transport).await;
        assert_eq!((reply.answers.len(), reply.truncation), (answers, answers < 200));
        assert!(length <= limit, "{length}");
    }
    // The targets' addresses can be asked for, so losing them is no reason to ask again.
    let (reply, _) = send(&resolver, &query("SRV ten.service.drover"), LOCAL).await;
    assert_eq!((reply.answers.len(), reply.additionals.len(), reply.truncation), (10, 0, false));

    let first = async || send(&resolver, &large, LOCAL).await.0.answers;
    assert_ne!(first().await, first().await);
}

#[tokio::test]
async fn a_public_address_gets_no_more_than_it_sent() {
    let resolver = resolver();
    for from in ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"] {
        for (line, is_cut) in [("SRV web.service.drover", true), ("A no.service.drover", false)] {
            for query in [query(line), with_edns(query(line), 4096, 0)] {
                let from = Transport::Udp(from.parse().unwrap());
                let (reply, length) = send(&resolver, &query, from).await;
                assert_eq!((length, reply.truncation), (query.to_vec().unwrap().len(), is_cut));
            }
        }
    }
}

#[tokio::test]
async fn bad_queries_get_an_error_or_nothing() {
    let (resolver, good) = (resolver(), query("A web.service.drover"));
    let changed = |change: fn(&mut Message)| {
        let mut query = good.clone();
        change(&mut query);
        query.to_vec().unwrap()
    };
    for (packet, expected) in [
        (Vec::new(), None),
        (changed(|it| it.metadata.message_type = MessageType::Response), None),
        (changed(|_| ())[..20].to_vec(), Some(ResponseCode::FormErr)),
        (changed(|it| it.queries.clear()), Some(ResponseCode::FormErr)),
        (changed(|it| it.queries.push(Query::new())), Some(ResponseCode::FormErr)),
        (changed(|it| it.metadata.op_code = OpCode::Update), Some(ResponseCode::NotImp)),
        (changed(|it| it.queries[0].query_class = DNSClass::CH), Some(ResponseCode::Refused)),
        (with_edns(good.clone(), 512, 1).to_vec().unwrap(), Some(ResponseCode::BADVERS)),
    ] {
        let reply = resolver.answer(&packet, LOCAL).await;
        let code = reply.map(|it| u16::from(Message::from_vec(&it).unwrap().response_code));
        assert_eq!(code, expected.map(u16::from), "{packet:?}");
    }

    let mut stream = TcpStream::connect(serve("drover")).await.unwrap();
    stream.write_u16(MAX_QUERY + 1).await.unwrap();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_last_answer_stands_while_the_registry_is_away() {
    let services = Services::default();
    let resolver = Resolver::new("drover", services.clone()).unwrap();
    let web = || ask(&resolver, "A web.service.drover");
    assert_eq!(join_all([web(), web(), web()]).await, [WEB; 3]);
    assert_eq!((web().await, *services.lookups.lock()), (WEB.to_owned(), 1));
    for n in 0..=MAX_SERVICES {
        assert_eq!(ask(&resolver, &format!("A {n}.service.drover")).await, "NXDomain");
    }
    for mode in [Mode::Failing, Mode::Silent] {
        *services.mode.lock() = mode;
        sleep(FRESH).await;
        let start = Instant::now();
        assert_eq!(web().await, WEB);
        assert!(start.elapsed() < FRESH);
        assert_eq!(ask(&resolver, "A ten.service.drover").await, "ServFail");
    }
    sleep(MAX_STALE).await;
    assert_eq!(web().await, "ServFail");
    for (mode, expected) in [(Mode::Up, WEB), (Mode::Emptied, "NXDomain")] {
        *services.mode.lock() = mode;
        sleep(FRESH * 5).await;
        assert_eq!(web().await, expected);
    }
}

#[tokio::test]
async fn other_names_go_to_the_first_server_that_settles_them() {
    let resolver = resolver().forwarding_to([serve("refuses"), serve("example")]);
    for (line, expected) in [
        ("A web.service.drover", WEB),
        ("A web.service.example", WEB),
        ("A absent.service.example", "NXDomain"),
        ("A unknown.test", "Refused"),
        ("A outside.service.drover", "NoError 192.0.2.7 c0000207.addr.example."),
    ] {
        for transport in [LOCAL, Transport::Tcp] {
            assert_eq!(summary(&send(&resolver, &query(line), transport).await.0), expected);
        }
    }
    assert_eq!(ask(&self::resolver().forwarding_to([]), "A a.example").await, "ServFail");
}

#[tokio::test]
async fn a_silent_server_delays_only_the_first_query() {
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let resolver = resolver().forwarding_to([silent.local_addr().unwrap(), serve("example")]);
    for _ in 0..2 {
        assert_eq!(ask(&resolver, "A web.service.example").await, WEB);
    }
    let mut buffer = [0; 512];
    silent.recv(&mut buffer).await.unwrap();
    assert!(tokio::time::timeout(Duration::ZERO, silent.recv(&mut buffer)).await.is_err());
}
