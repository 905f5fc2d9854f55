//! Saves this server's own state at intervals, and keeps the last few files.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_config::AgentConfig;
use drover_model::{ClusterId, Index, ServerId, Timestamp};
use drover_rpc::Error;
use drover_storage::{Disk, LocalKey, SnapshotHeader, State};
use tokio::time::sleep;

use super::{blocking, header, header_for};
use crate::Core;
use crate::data_dir;
use crate::engine::server_name;

const CHECK_FOR_LEADER: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_mins(1);
const KEPT_DIFFERING: usize = 3;

/// Ends only if there is no schedule.
pub async fn run(core: Arc<Core>) {
    let settings = &core.config.server.snapshots;
    let (Some(interval), Some(data_dir)) = (settings.interval, &core.config.data_dir) else {
        return;
    };
    let directory = settings.path.clone().unwrap_or_else(|| data_dir::snapshots(data_dir));
    loop {
        // Copies of a state that is cut off would push out better ones.
        let is_current = core.consensus.is_restored() && core.consensus.leader().is_some();
        let Some(cluster) = core.identity.cluster().filter(|_| is_current) else {
            sleep(CHECK_FOR_LEADER).await;
            continue;
        };
        let (core, files) = (core.clone(), SnapshotFiles::new(&directory, "drover", cluster));
        let saved = blocking(move || take_if_due(&core, &files, interval).map_err(Error::failed));
        let pause = saved.await.unwrap_or_else(|error| {
            tracing::error!(%error, path = %directory.display(), "cannot save a scheduled snapshot");
            interval.min(RETRY_PAUSE)
        });
        sleep(pause).await;
    }
}

/// Gives the time until the next is due. That goes by the files, so restarts do not put it off.
fn take_if_due(core: &Core, files: &SnapshotFiles, interval: Duration) -> io::Result<Duration> {
    files.create()?;
    if let Some(newest) = files.files()?.pop()
        && let Ok(age) = newest.metadata()?.modified()?.elapsed()
        && age < interval
    {
        return Ok(interval - age);
    }
    let state = core.ungated_state();
    let retain = core.config.server.snapshots.retain;
    let path =
        files.add(core.identity.id, &header(core, &state), &state, &core.identity.disk, retain)?;
    tracing::info!(path = %path.display(), "saved a scheduled snapshot");
    Ok(interval)
}

/// Saves a state that is about to be dropped, under a name that no schedule counts.
pub fn save_differing(config: &AgentConfig, disk: &Disk, state: &State) -> io::Result<PathBuf> {
    let directory = data_dir::snapshots(config.data_dir.as_ref().expect("a server has one"));
    let header = header_for(config, server_name(config)?, disk.local(LocalKey::ClusterId)?, state);
    let files = SnapshotFiles::new(&directory, "differed", header.cluster);
    files.create()?;
    let server = disk.local(LocalKey::ServerId)?.unwrap_or_default();
    files.add(server, &header, state, disk, KEPT_DIFFERING)
}

/// `path` comes to hold all of it, or does not appear.
fn write_whole(
    draft: &Path,
    path: &Path,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    remove(draft)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(draft)?;
    let written =
        write(&file).and_then(|()| file.sync_all()).and_then(|()| fs::rename(draft, path));
    written.and(remove(draft))?;
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// One cluster's files. A new, empty cluster must not push out those of the one that was lost.
struct SnapshotFiles {
    directory: PathBuf,
    prefix: String,
}

impl SnapshotFiles {
    fn new(directory: &Path, kind: &str, cluster: ClusterId) -> Self {
        Self { directory: directory.to_owned(), prefix: format!("{kind}-{cluster:.8}-") }
    }

    fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)
    }

    /// Keeps the new file, and as many of the latest others as make up `retain`.
    fn add(
        &self,
        server: ServerId,
        header: &SnapshotHeader,
        state: &State,
        disk: &Disk,
        retain: usize,
    ) -> io::Result<PathBuf> {
        let path = self.path_for(header.taken_at, header.index);
        // One name for each server, so that what a crash leaves is replaced.
        let draft = self.directory.join(format!(".{server}.draft"));
        let (history, keys) = (disk.history(state)?, disk.key_file());
        write_whole(&draft, &path, |file| history.write_snapshot(header, keys, file).map(drop))?;
        let others = self.files()?.into_iter().rev().filter(|other| *other != path);
        others.skip(retain.saturating_sub(1)).try_for_each(|old| remove(&old))?;
        Ok(path)
    }

    fn path_for(&self, at: Timestamp, index: Index) -> PathBuf {
        let time = at.to_the_second().to_string().replace(['-', ':'], "");
        self.directory.join(format!("{}{time}-{index}.snap", self.prefix))
    }

    /// Oldest first, by index, which no clock can set back.
    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let index_in = |path: &Path| {
            let name = path.file_name()?.to_str()?.strip_prefix(&self.prefix)?;
            name.strip_suffix(".snap")?.split_once("Z-")?.1.parse::<Index>().ok()
        };
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            files.extend(index_in(&path).map(|index| (index, path)));
        }
        files.sort();
        Ok(files.into_iter().map(|(_, path)| path).collect())
    }
}
