//! DNS for services, as a server, a worker and a container's supervisor all answer it.
//!
//! ```text
//! listener -> resolver -> zone -> cache -> Registry
//!                      -> upstream, for a container's other names
//! ```
//!
//! This crate is internal to Drover and has no stable interface.

mod cache;
mod listener;
mod registry;
mod resolver;
#[cfg(test)]
mod tests;
mod transport;
mod upstream;
mod zone;

pub use listener::Listener;
pub use registry::{Instance, Lookup, Registry, instances};
pub use resolver::Resolver;
pub use transport::Transport;
