//! The connection to the servers, and the ways to call them.

mod blocking_query;
pub mod outbox;
mod servers;

pub use self::blocking_query::{Follower, QUERY_TIMEOUT, QUERY_WAIT};
pub use self::outbox::Outbox;
pub use self::servers::Servers;
