//! The connection to the servers, and the ways to call them.

mod blocking_query;
mod discovery;
mod outbox;
mod retry;
mod servers;

pub use self::blocking_query::{BlockingQuery, QUERY_TIMEOUT, QUERY_WAIT, SHORTEST_TURN};
pub use self::discovery::Discovery;
pub use self::outbox::Outbox;
pub use self::retry::{Backoff, is_outage};
pub use self::servers::{CALL_TIMEOUT, Servers};
