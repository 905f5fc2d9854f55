//! Reads MessagePack as Go writes it. `rmp_serde` does the writing, and reads what Drover wrote.
//!
//! This crate is internal to Drover and has no stable interface.

mod decode;
mod error;
mod item;
mod reader;
mod scan;
#[cfg(test)]
mod tests;

pub use decode::{decode, decode_exact};
pub use error::Error;
pub use item::map_entries;
pub use reader::Dialect;
pub use scan::{Limits, ScanError, Scanner};
