//! Job files, agent configuration and ACL policies.
//!
//! This crate is internal to Drover and has no stable interface.

pub mod config;
mod error;
pub mod hcl1;
pub mod job;
pub mod policy;
mod text;

pub use error::{Error, Location};
