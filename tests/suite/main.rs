//! Drover as its users meet it: real processes, stock Nomad clients and both CLIs.

mod access;
mod acl;
mod acl_nodes;
mod compare;
mod job_kinds;
mod stock_client;
