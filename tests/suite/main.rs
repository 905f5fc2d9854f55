//! Drover as its users meet it: real processes, stock Nomad clients and both CLIs.

mod identities;
mod stock_client;
mod variables;
mod vault;
