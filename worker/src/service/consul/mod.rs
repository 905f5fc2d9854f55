//! Services that the local Consul agent lists, and whose checks it runs.

mod check;
mod definition;
mod registry;

pub use self::check::{Exec, Judging, follow_check};
pub use self::definition::Definition;
pub use self::registry::ConsulServices;
