//! Nomad's MessagePack RPC: framing, yamux sessions and typed methods, for both ends of a call.
//!
//! This crate is internal to Drover and has no stable interface.

mod body;
mod error;
mod method;
pub mod methods;
pub mod monitor;
mod mux;
pub mod peer;
mod pool;
mod serve;
mod session;
mod settling;
#[cfg(test)]
mod tests;
pub mod tls;
mod transport;
mod wire;

pub use body::Body;
pub use drover_msgpack::Limits;
pub use error::{Error, ErrorKind};
pub use method::{Answer, Empty, Kind, Meta, Method, Options};
pub use pool::Pool;
pub use serve::{
    Call, NoService, Service, StreamCall, StreamFailure, StreamFrame, serve, serve_session,
};
pub use session::Session;
pub use transport::{Connection, Dialer, Io, Protocol, Tcp};
pub use wire::Wire;
