//! The allocations on this node. Each has a runner, which carries out what its progress decides.

mod admission;
mod allocs;
mod assign;
mod background;
mod change_script;
pub mod gc;
mod handle;
pub mod launch;
mod predecessors;
mod record;
mod runner;

pub use self::allocs::Allocs;
pub use self::assign::{assign, restore};
pub use self::handle::{AllocHandle, DiskLease};
