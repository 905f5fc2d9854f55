//! Backups: the state as a file, saved on request or on a schedule, and restored.
//!
//! Saving and restoring are streams, and so no [`Endpoint`](crate::pipeline::Endpoint)s. A file is
//! never held in memory, and is encoded and decoded on threads that may block.

mod restore;
mod save;
pub mod schedule;
mod summary;
pub mod wire;

use std::time::Duration;

use drover_config::AgentConfig;
use drover_model::{ClusterId, Timestamp};
use drover_rpc::Error;
use drover_storage::{SnapshotHeader, State};

pub use self::restore::restore;
pub use self::save::{Download, save};
pub use self::summary::SnapshotSummary;
use crate::Core;

/// How long either end of a transfer may pause.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

fn header(core: &Core, state: &State) -> SnapshotHeader {
    header_for(&core.config, core.profile.name.clone(), core.identity.cluster(), state)
}

fn header_for(
    config: &AgentConfig,
    server: String,
    cluster: Option<ClusterId>,
    state: &State,
) -> SnapshotHeader {
    SnapshotHeader {
        index: state.index(),
        taken_at: Timestamp::now(),
        region: config.region.clone(),
        cluster: cluster.unwrap_or_default(),
        server,
        build: env!("CARGO_PKG_VERSION").to_owned(),
        ..SnapshotHeader::default()
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}
