//! Files that people write: reading them, and errors that point into them.
//!
//! This crate is internal to Drover and has no stable interface.

mod error;
pub mod text;

pub use error::{Error, Location, suggestion};
