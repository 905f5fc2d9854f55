//! Access control: tokens, roles and policies, and what they let a caller do.

mod caller;
mod records;
mod rules;

pub use self::caller::*;
pub use self::records::*;
pub use self::rules::*;
