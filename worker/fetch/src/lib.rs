//! Downloads for the built-in worker: artifacts and container images. Everything here blocks.
//!
//! All that is downloaded is untrusted. It is bounded in size and time, checked before it is
//! unpacked, and written only through a [`tree::Tree`], which no path or link can leave.
//!
//! This crate is internal to Drover and has no stable interface.

pub mod artifact;
mod bounds;
mod checksum;
mod command;
mod compression;
mod error;
mod http;
pub mod image;
#[cfg(test)]
mod testing;
mod tree;
mod untar;

pub use bounds::{CancelOnDrop, Deadline};
pub use error::Error;
pub use tree::Owner;
