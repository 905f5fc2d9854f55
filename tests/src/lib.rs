//! A harness for tests that run real processes: Drover agents, stock Nomad clients and both CLIs.
//!
//! Each agent has its own loopback address and directory, so tests run in parallel. Dropping it
//! ends everything that it started, and prints the end of its log if the test is failing.
//!
//! This crate is internal to Drover and has no stable interface.

mod acl;
mod address;
mod agent;
mod browser;
mod cli;
mod cluster;
mod config;
mod consul;
mod csi;
mod events;
mod http;
mod isolation;
mod job;
mod machine;
mod mesh;
mod metrics;
mod network;
mod node_requests;
mod nodes;
mod program;
mod queries;
mod registry;
mod rpc;
mod sandbox;
mod shell;
mod sim_node;
mod vault;
mod wait;
mod writers;

pub use acl::{ACLS, ROOT_TOKEN};
pub use address::Address;
pub use agent::Agent;
pub use browser::Browser;
pub use cli::{Output, Running};
pub use cluster::Cluster;
pub use config::{Config, QUICK_AUTOPILOT, SHORT_TTL};
pub use consul::Consul;
pub use csi::CsiStorage;
pub use events::{Events, headline};
pub use http::{Api, JsonLines, Response, query};
pub use isolation::{Isolation, isolated, isolated_with_cgroups};
pub use job::Job;
pub use machine::Machine;
pub use mesh::Mesh;
pub use metrics::Metrics;
pub use network::{Host, Network};
pub use node_requests::NodeRequests;
pub use nodes::woken;
pub use program::{Program, repository};
pub use queries::{RaftPeer, items, text};
pub use registry::{Layer, Registry};
pub use rpc::{Rpc, connect_from};
pub use sandbox::is_running;
pub use shell::{Shell, Terminal};
pub use sim_node::SimNode;
pub use vault::Vault;
pub use wait::{PATIENCE, eventually, throughout, until};
pub use writers::Writers;

/// Asserts that a text contains each of some parts, and shows the text if it does not.
#[macro_export]
macro_rules! assert_contains {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = &$text;
        $(assert!(text.contains($part), "{:?} is missing from:\n{text}", $part);)+
    }};
}
