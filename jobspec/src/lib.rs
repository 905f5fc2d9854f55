//! Job files and agent configuration.
//!
//! This crate is internal to Drover and has no stable interface.

pub mod config;
mod error;
pub mod hcl1;
pub mod job;
mod text;

pub use error::{Error, Location};
