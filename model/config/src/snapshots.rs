//! The settings of scheduled snapshots.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotSchedule {
    /// With `None`, the server takes none.
    pub interval: Option<Duration>,
    /// How many are kept.
    pub retain: usize,
    /// A directory. `None` stands for `drover-snapshots` under `data_dir`.
    pub path: Option<PathBuf>,
}

impl Default for SnapshotSchedule {
    fn default() -> Self {
        Self { interval: None, retain: 24, path: None }
    }
}
