//! Input past each limit of docs/limits.md, sent to a server whose memory is capped.

mod crowds;
mod input;
mod streams;

use drover_tests::{Agent, Cluster, Job, SimNode};
use serde_json::json;

/// Half of the length that some of these inputs declare.
const MEMORY: u64 = 1 << 30;

fn capped(mut cluster: Cluster) -> Agent {
    let server = cluster.servers.remove(0);
    server.cap_memory(MEMORY);
    server
}

#[track_caller]
fn assert_unharmed(server: &Agent) {
    let node = SimNode::ready("late", server);
    let there = json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": "late"}]);
    server.root().run(&Job::service("late").set("Constraints", there));
    node.await_allocs(1);
    // An allocator may have reserved room before the cap was set.
    let peak = server.peak_memory();
    println!("the server held {} MiB at most", peak >> 20);
    assert!(peak < MEMORY, "the server held {peak} bytes");
}
