//! Sticky disks: `alloc/data` and each task's `local` pass from an allocation to its replacement.
//!
//! Between nodes they travel as they do between stock clients, as a tar archive over HTTP.

mod archive;
mod blocking_stream;
mod fetch;
mod local;
mod protocol;

pub use self::archive::pack;
pub use self::blocking_stream::BlockingStream;
pub use self::fetch::fetch;
pub use self::local::{GONE, inherit};
pub use self::protocol::{HEAD_TIMEOUT, SNAPSHOT_PATH, TOKEN_HEADER};
