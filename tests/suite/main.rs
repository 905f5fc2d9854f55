//! Drover as its users meet it: real processes, stock Nomad clients and both CLIs.

mod access;
mod acl;
mod acl_nodes;
mod allocs;
mod bootstrap;
mod collection;
mod compare;
mod dev_agent;
mod drain;
mod failover;
mod job_kinds;
mod liveness;
mod membership;
mod node_calls;
mod node_methods;
mod operator;
mod placement;
mod ports;
mod regions;
mod repair;
mod services;
mod stale_reads;
mod stock_client;
mod systemd;
mod tls;
