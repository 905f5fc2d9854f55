//! Drover as its users meet it: real processes, stock Nomad clients and both CLIs.

mod stock_client;
mod tls;
