//! Peers that neither answer nor hang up. The kernel alone would wait longer than any test does.

use std::io::ErrorKind;
use std::sync::Arc;

use drover_model::ServerId;
use drover_rpc::peer::{self, Hello, Purpose};
use drover_rpc::{Body, Dialer, NoService, Session, Tcp};
use drover_tests::{Config, Host, Network, PATIENCE, assert_contains, isolated};
use serde_json::json;

#[test]
fn dials_handshakes_and_calls_that_nothing_answers_are_given_up() {
    isolated(|isolation| {
        let mut network = Network::new(isolation);
        let host = network.add_host();
        let [cut_off, frozen] =
            [Config::server("s1").on(host), Config::server("s2")].map(Config::start);
        let (cut_off, frozen_at) = (cut_off.address().rpc, frozen.address().rpc);
        frozen.freeze();
        let hello = Hello {
            version: 1,
            purpose: Purpose::Calls,
            region: "global".into(),
            cluster: None,
            from: ServerId::random(),
            to: ServerId::random(),
        };

        let attempts = async {
            let session = Session::connect(&Tcp, cut_off, Arc::new(NoService)).await.unwrap();
            let ping = Body::encode(&json!({}));
            session.relay("Status.Ping", &ping).await.unwrap();
            network.cut(host, Host::OF_TEST);
            let call = session.relay("Status.Ping", &ping);
            tokio::join!(Tcp.dial(cut_off), peer::dial(&Tcp, frozen_at, &hello), call)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let outcomes = runtime.block_on(async { tokio::time::timeout(PATIENCE, attempts).await });
        let (dial, handshake, call) = outcomes.expect("each to be given up");
        assert_eq!(dial.err().unwrap().kind(), ErrorKind::TimedOut);
        assert_contains!(handshake.err().unwrap().message, &frozen_at.to_string(), "timed out");
        assert!(call.err().unwrap().is_connection_failure());
    });
}

#[test]
#[ignore = "waits for 30 seconds"]
fn a_call_to_a_frozen_node_is_given_up() {
    let server = Config::server("s1").expect(1).start();
    let worker = Config::worker("w1", &[&server]).spawn();
    let stats = format!("/v1/client/stats?node_id={}", server.api().await_node("w1", "ready"));
    server.api().get(&stats).json();

    worker.freeze();
    let response = server.api().get(&stats);
    assert_eq!((response.status, response.text.trim()), (503, "the node did not answer"));
}
