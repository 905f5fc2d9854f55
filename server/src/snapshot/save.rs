//! Streams the state to whoever asks for it.

use std::io::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use drover_model::{Operation, Permission};
use drover_rpc::{Error, ErrorKind};
use drover_storage::{KeyFile, SnapshotHeader, State, write_snapshot};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::{STALL_TIMEOUT, blocking, header, wire};
use crate::pipeline::Call;

/// Each keeps a core busy, and an old state in memory.
static SAVES: Semaphore = Semaphore::const_new(4);

pub struct Download {
    pub head: wire::Reply,
    pub bytes: BoxStream<'static, io::Result<Bytes>>,
}

pub async fn save(call: &Call<'_>, asked: wire::Save) -> Result<Download, Error> {
    if let Some(server) = call.next_server(!call.options.allow_stale).await? {
        return wire::fetch(&server, &call.options, asked).await;
    }
    let permission = Permission::Operation(Operation::SnapshotSave);
    let grant = call.authorize(wire::SAVE, permission, Vec::new(), false).await?;
    let state = call.gated_state().await?;
    grant.renewed(&state).ok_or_else(Error::denied)?;
    let busy = |_| Error::new(ErrorKind::Unavailable, "too many snapshots are being saved at once");
    let permit = SAVES.try_acquire().map_err(busy)?;

    // The digest goes ahead of the file. Encoding twice needs neither memory nor a disk with room.
    let header = SnapshotHeader { redacted: asked.redact, ..header(call.core, &state) };
    let keys = call.core.keys.file().clone();
    blocking(move || {
        let whole = write_snapshot(&state, &header, &keys, io::sink()).map_err(Error::failed)?;
        let head = wire::Reply {
            index: header.index,
            redacted: header.redacted,
            snapshot_checksum: format!("sha-256={}", BASE64_STANDARD.encode(whole.sha256)),
            length: whole.length,
            ..wire::Reply::default()
        };
        Ok(Download { head, bytes: encode(state, header, keys, permit) })
    })
    .await
}

/// It stops, and lets go of the state, when its reader leaves or stalls.
fn encode(
    state: Arc<State>,
    header: SnapshotHeader,
    keys: KeyFile,
    permit: SemaphorePermit<'static>,
) -> BoxStream<'static, io::Result<Bytes>> {
    let (written, mut to_pass_on) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = write_snapshot(&state, &header, &keys, Chunks(written)) {
            tracing::warn!(%error, "a snapshot was not sent whole");
        }
        drop(permit);
    });
    let (passed_on, mut chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Some(chunk) = to_pass_on.recv().await
            && passed_on.send_timeout(Ok(chunk), STALL_TIMEOUT).await.is_ok()
        {}
    });
    stream::poll_fn(move |cx| chunks.poll_recv(cx)).boxed()
}

struct Chunks(mpsc::Sender<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let gone = |_| io::Error::other("its reader has left or stalled");
        self.0.blocking_send(Bytes::copy_from_slice(bytes)).map_err(gone).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
