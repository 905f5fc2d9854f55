//! Drover as its users meet it: real processes, stock Nomad clients and both CLIs.

mod compare;
mod job_kinds;
mod stock_client;
mod worker;
mod worker_under_nomad;
