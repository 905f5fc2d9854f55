//! Thousands of streams on one RPC connection, each with a message too small to count as large.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use drover_rpc::methods::node::UpdateStatus;
use drover_rpc::{Body, NoService, Session, Tcp};
use drover_tests::{Agent, Cluster, SimNode, until};
use serde_json::json;

use super::{assert_unharmed, capped};
use crate::ports::{CALLS, connect, encode};

const MULTIPLEXED: u8 = 0x06;
const STREAMS: u32 = 8000;
const QUERIES: usize = 20_000;
const PADDING: usize = 4000;

/// The limit is 160 MiB, to which the allocator adds its own.
#[track_caller]
fn assert_bounded(server: &Agent, before: u64) {
    let grown = (server.peak_memory() - before) >> 20;
    println!("the connection held {grown} MiB");
    assert!(grown < 320, "{grown} MiB");
}

#[test]
fn a_connection_whose_requests_never_end_is_ended() {
    let server = capped(Cluster::secured(1, ""));
    let (node, before) = (SimNode::ready("n1", &server), server.peak_memory());
    let header = encode(&json!({"ServiceMethod": "Job.Register"}));
    let start = [&[CALLS], &header[..], &[0xdb, 0, 2, 0, 0], &[b' '; 120_000]].concat();
    let mut connection = connect(server.address().rpc);
    connection.write_all(&[MULTIPLEXED]).unwrap();
    let sent = (0..STREAMS).try_for_each(|stream| {
        let opens_with_data = [0, 0, 0, 1];
        let [id, length] = [stream * 2 + 1, start.len() as u32].map(u32::to_be_bytes);
        connection.write_all(&[&opens_with_data, &id, &length, &start[..]].concat())
    });
    assert!(sent.is_err());
    server.await_log("its streams hold more memory than a connection may");
    assert_bounded(&server, before);
    node.heartbeat().unwrap();
    assert_unharmed(&server);
}

#[test]
fn a_connection_that_is_full_of_blocking_queries_still_carries_heartbeats() {
    let server = capped(Cluster::start(1));
    let (node, before) = (SimNode::ready("n1", &server), server.peak_memory());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let session = Session::connect(&Tcp, server.address().rpc, Arc::new(NoService));
    let session = runtime.block_on(session).unwrap();
    let index = node.allocs(0).unwrap().meta.index.max(1);
    let query = json!({"JobID": "none", "MinQueryIndex": index, "Prefix": "x".repeat(PADDING)});
    let (query, refused) = (Body::encode(&query), Arc::new(AtomicUsize::new(0)));
    for _ in 0..QUERIES {
        let (session, query, refused) = (session.clone(), query.clone(), refused.clone());
        runtime.spawn(async move {
            let reply = session.relay("Job.GetJob", &query).await;
            if reply.is_err_and(|error| error.message.contains("too many calls are under way")) {
                refused.fetch_add(1, Relaxed);
            }
        });
    }
    until("the last queries to be refused", || refused.load(Relaxed) > QUERIES / 10);
    let beat = UpdateStatus { node_id: node.id(), status: "ready".into(), ..Default::default() };
    runtime.block_on(session.call(&node.options(), &beat)).unwrap();
    assert_bounded(&server, before);
    assert_unharmed(&server);
}
