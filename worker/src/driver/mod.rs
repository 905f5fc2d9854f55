//! Task drivers.

pub mod raw_exec;

pub use self::raw_exec::RAW_EXEC;
