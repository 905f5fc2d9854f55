//! Drover as its users meet it: real processes, stock Nomad clients and both CLIs.

mod compare;
mod identities;
mod job_kinds;
mod stock_client;
mod variables;
mod vault;
