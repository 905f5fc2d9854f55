//! Takes in a snapshot, checks all of it, and only then gives its rows to the leader.

use std::fs::File;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use drover_model::{Index, Permission};
use drover_rpc::Error;
use drover_storage::{KeyFile, Position, Row, Snapshot, SnapshotError, State};
use futures::{Stream, StreamExt};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{STALL_TIMEOUT, SnapshotSummary, blocking, wire};
use crate::Core;
use crate::data_dir;
use crate::pipeline::Call;

const MAX_FILE_BYTES: u64 = 16 << 30;
const SPOOL_BUFFER: usize = 256 << 10;
/// What one entry of the log holds. Other writes wait for no more than that.
const BATCH_BYTES: usize = 256 << 10;
/// How long a refused upload is still read, since many callers hear no answer until it is over.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub trait Upload: Stream<Item = Result<Bytes, Error>> {}

impl<S: Stream<Item = Result<Bytes, Error>>> Upload for S {}

/// Gives the index of the new state.
pub async fn restore(call: &Call<'_>, upload: impl Upload) -> Result<Index, Error> {
    let mut upload = pin!(upload.fuse());
    let restored = match call.next_server(true).await {
        Ok(Some(server)) => wire::forward_upload(&server, &call.options, &mut upload).await,
        Ok(None) => restore_here(call, &mut upload).await,
        Err(error) => Err(error),
    };
    let _ = timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = upload.next().await {} }).await;
    restored
}

async fn restore_here(call: &Call<'_>, upload: impl Upload + Unpin) -> Result<Index, Error> {
    let core = call.core;
    let grant = call.authorize(wire::RESTORE, Permission::Management, Vec::new(), true).await?;
    let restore = call.leader()?.begin_restore()?;
    let file = spool(core, upload).await?;
    let keys = core.keys.file().clone();
    let read = move || Ok((SnapshotSummary::read(&file, Some(keys)).map_err(refused)?, file));
    let (summary, file) = blocking(read).await?;
    let state = call.state_before_commit();
    check(core, &state, &summary)?;
    grant.renewed(&state).ok_or_else(Error::denied)?;
    drop(state);

    tracing::warn!(taken_at = summary.taken_at, index = summary.index, "restoring a snapshot");
    let (sender, batches) = mpsc::channel(1);
    let keys = core.keys.file().clone();
    tokio::spawn(async move {
        if let Err(error) = read_batches(file, keys, &sender).await {
            let _ = sender.send(Err(error)).await;
        }
    });
    let index = restore.run(summary.index, batches).await?;
    tracing::warn!(index, "the snapshot is restored");
    Ok(index)
}

pub(super) async fn next_chunk(upload: &mut (impl Upload + Unpin)) -> Result<Option<Bytes>, Error> {
    let stalled = |_| Error::invalid("the snapshot did not arrive in time");
    timeout(STALL_TIMEOUT, upload.next()).await.map_err(stalled)?.transpose()
}

/// The file has no name, so that not even a crash leaves its secrets behind.
async fn spool(core: &Core, mut upload: impl Upload + Unpin) -> Result<File, Error> {
    let unwritable =
        |error: io::Error| Error::failed(format_args!("cannot keep the snapshot: {error}"));
    let directory = data_dir::database(core.config.data_dir.as_ref().expect("a server has one"));
    let file = blocking(move || tempfile::tempfile_in(directory).map_err(unwritable)).await?;
    let mut file = BufWriter::with_capacity(SPOOL_BUFFER, tokio::fs::File::from_std(file));
    let mut length = 0;
    while let Some(chunk) = next_chunk(&mut upload).await? {
        length += chunk.len() as u64;
        if length > MAX_FILE_BYTES {
            return Err(Error::invalid(format_args!(
                "the snapshot is over {MAX_FILE_BYTES} bytes"
            )));
        }
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    Ok(file.into_inner().into_std().await)
}

fn check(core: &Core, state: &State, snapshot: &SnapshotSummary) -> Result<(), Error> {
    if snapshot.redacted {
        return Err(Error::invalid(
            "the snapshot is redacted: without its secrets it is no backup",
        ));
    }
    if snapshot.region != core.config.region {
        return Err(Error::invalid(format_args!(
            "the snapshot is of region {:?}, and these servers are of {:?}",
            &*snapshot.region, &*core.config.region
        )));
    }
    if snapshot.format_version > state.version() {
        return Err(Error::invalid(format_args!(
            "the snapshot has format version {}, which not every server knows yet: upgrade them all",
            snapshot.format_version
        )));
    }
    let mut keys = State::at(Position::default());
    snapshot.root_keys.iter().for_each(|key| keys.load(Row::RootKey(key.clone())));
    core.keys.check(&keys).map_err(|error| {
        Error::invalid(format_args!(
            "{error}; give every server the key_file of the cluster that saved the snapshot, \
             in `keyring \"aead\"`"
        ))
    })
}

/// Ends with an empty batch, or when nobody wants more. It holds no thread while it waits.
async fn read_batches(
    file: File,
    keys: KeyFile,
    sender: &mpsc::Sender<Result<Vec<Row>, Error>>,
) -> Result<(), Error> {
    let open = move || Ok(Snapshot::open(file).map_err(refused)?.with_key_file(keys));
    let mut snapshot = blocking(open).await?;
    loop {
        let read = move || Ok((snapshot.next_rows(BATCH_BYTES).map_err(refused)?, snapshot));
        let rows;
        (rows, snapshot) = blocking(read).await?;
        let is_last = rows.is_empty();
        if sender.send(Ok(rows)).await.is_err() || is_last {
            return Ok(());
        }
    }
}

fn refused(error: SnapshotError) -> Error {
    match error {
        SnapshotError::Io(_) => Error::failed(error),
        _ => Error::invalid(error),
    }
}
