//! Access control: tokens, roles and policies, and what they let a caller do.

mod caller;
mod node_call;
mod records;
mod rules;

pub use self::caller::*;
pub use self::node_call::NodeCall;
pub use self::records::*;
pub use self::rules::*;
