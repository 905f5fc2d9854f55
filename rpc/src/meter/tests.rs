use std::time::Duration;

use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;

use super::*;
use crate::method::Header;
use crate::{Body, Call, Error, ErrorKind, NoService, Protocol, Service, Session, serve};

const SHARED: usize = 16 * UNIT;

struct Server(Budget);

impl Service for Server {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        match call.method.as_str() {
            "Wait" => std::future::pending().await,
            "Fetch" => Ok(Body::encode(&"x".repeat(100_000))),
            _ => Ok(call.request),
        }
    }

    fn budget(&self) -> &Budget {
        &self.0
    }

    fn is_vital(&self, method: &str) -> bool {
        method == "Beat"
    }
}

fn connect(budget: &Budget) -> (DuplexStream, JoinHandle<std::io::Result<()>>) {
    let (ours, theirs) = tokio::io::duplex(64);
    let server = Arc::new(Server(budget.clone()));
    (ours, tokio::spawn(serve(Protocol::Multiplexed, Box::new(theirs), server)))
}

fn session(budget: &Budget) -> Session {
    Session::dialled(Box::new(connect(budget).0), Arc::new(NoService))
}

/// The clock is paused, so this ends only when no task can go on.
async fn rest() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

fn is_untouched(budget: &Budget) -> bool {
    budget.cover(&mut Charge::default(), SHARED, 0).is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_full_connection_takes_only_vital_calls_and_crowds_out_no_other() {
    let budget = Budget::NONE.share(SHARED);
    let (full, small) = (session(&budget), Body::encode("hello"));
    let mut calls = Vec::new();
    for _ in 0..700 {
        let (full, small) = (full.clone(), small.clone());
        calls.push(tokio::spawn(async move { full.relay("Wait", &small).await }));
        rest().await;
    }
    let waiting = calls.iter().filter(|call| !call.is_finished()).count();
    assert!((1..=(OWN_BYTES + SHARED) / STREAM_BYTES).contains(&waiting), "{waiting}");
    let larger = Body::encode(&"x".repeat(UNIT / 2));
    assert_eq!(full.relay("Echo", &larger).await.unwrap_err().kind, ErrorKind::Unavailable);
    assert_eq!(full.relay("Beat", &small).await.as_ref(), Ok(&small));
    assert!(session(&budget).relay("Echo", &larger).await == Ok(larger));

    full.close();
    rest().await;
    assert!(is_untouched(&budget));
}

#[tokio::test(start_paused = true)]
async fn calls_that_have_ended_hold_nothing() {
    let budget = Budget::NONE.share(SHARED);
    let (session, request) = (session(&budget), Body::encode(&"x".repeat(5000)));
    for _ in 0..100 {
        let calls = (0..20).map(|_| session.relay("Echo", &request));
        futures::future::try_join_all(calls).await.unwrap();
    }
    rest().await;
    assert!(is_untouched(&budget));
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_holds_too_much_in_any_way_is_ended() {
    let call = |method: &str, body: &[u8]| {
        let header = Header { service_method: method.to_owned(), ..Header::default() };
        [&[Protocol::Calls as u8], &Body::encode(&header).0[..], body].concat()
    };
    let (nil, filler) = ([0xc0], [0; 100_000]);
    let unfinished = [&[0xdb, 0, 1, 0xff, 0xff], &filler[..]].concat();
    for (what, streams, first, later) in [
        ("idle streams", 1000, vec![Protocol::Calls as u8], &[][..]),
        ("unfinished requests", 40, call("Echo", &unfinished), &[]),
        ("bytes behind a call", 40, call("Wait", &nil), &filler),
        ("unread replies", 1000, call("Fetch", &nil), &[]),
        ("bytes for streams that have failed", 100, vec![0xff], &filler),
    ] {
        let budget = Budget::NONE.share(SHARED);
        let (mut socket, served) = connect(&budget);
        for (opens, data) in [(true, &first[..]), (false, later)] {
            for id in (1..).step_by(2).take(streams) {
                // The server hangs up part-way. Nothing is read, so it cannot reset a stream.
                let _ = socket.write_all(&frame(id, opens, data)).await;
                rest().await;
            }
        }
        assert!(served.is_finished(), "{what}");
        let error = served.await.unwrap().unwrap_err();
        assert!(error.to_string().contains("more memory"), "{what}: {error}");
        assert!(is_untouched(&budget), "{what}");
    }
}

fn frame(id: u32, opens: bool, data: &[u8]) -> Vec<u8> {
    let length = (data.len() as u32).to_be_bytes();
    [&[0, 0, 0, opens.into()], &id.to_be_bytes()[..], &length, data].concat()
}
