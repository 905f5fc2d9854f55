//! Nodes, jobs, allocations and evaluations: their shapes, defaults and rules. No I/O.
//!
//! This crate is internal to Drover and has no stable interface.

mod id;
mod time;

pub use id::*;
pub use time::*;
