//! Networks of their own for groups and containers, through the standard CNI plugins.

mod cni;
pub mod dns_stub;
mod namespace;
mod networks;

pub use self::cni::{Attachment, PortMapping};
pub use self::namespace::Namespace;
pub use self::networks::Networks;
