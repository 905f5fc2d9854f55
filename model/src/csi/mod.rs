//! Storage through the Container Storage Interface: plugins, their volumes, and who holds those.

mod claim;
mod plugin;
mod volume;

pub use self::claim::*;
pub use self::plugin::*;
pub use self::volume::*;
