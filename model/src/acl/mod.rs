//! Access control: tokens, roles and policies, and what they let a caller do.

mod auth_method;
mod binding_rule;
mod caller;
mod node_call;
mod records;
mod rules;

pub use self::auth_method::*;
pub use self::binding_rule::*;
pub use self::caller::*;
pub use self::node_call::NodeCall;
pub use self::records::*;
pub use self::rules::*;
