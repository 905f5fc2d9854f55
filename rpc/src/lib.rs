//! Nomad's MessagePack RPC: framing, yamux sessions and typed methods, for both ends of a call.
//!
//! This crate is internal to Drover and has no stable interface.

pub mod aws;
mod body;
mod budget;
mod error;
mod halves;
mod meter;
mod method;
pub mod methods;
pub mod monitor;
mod movable;
mod mux;
mod no_ping;
pub mod peer;
mod pool;
mod serve;
mod session;
mod streaming;
mod tap;
#[cfg(test)]
mod tests;
pub mod tls;
mod transport;
mod wire;

pub use body::Body;
pub use budget::{Budget, Charge};
pub use drover_msgpack::Limits;
pub use error::{Error, ErrorKind, NoPath};
pub use method::{Answer, Empty, Kind, Meta, Method, Options};
pub use pool::Pool;
pub use serve::{Call, NoService, Service, StreamCall, serve, serve_session};
pub use session::Session;
pub use streaming::{StreamFailure, StreamFrame, dial_stream};
pub use transport::{Connection, Dialer, Io, Protocol, Tcp};
pub use wire::Wire;
