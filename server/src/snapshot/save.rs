//! Streams the state to whoever asks for it.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use drover_model::{Operation, Permission};
use drover_rpc::{Error, ErrorKind};
use drover_storage::SnapshotHeader;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::{STALL_TIMEOUT, header, wire};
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

    let header = SnapshotHeader { redacted: asked.redact, ..header(call.core, &state) };
    let (index, redacted) = (header.index, header.redacted);
    let (disk, keys) = (call.core.identity.disk.clone(), call.core.keys.file().clone());
    let ((measured, whole), (written, to_pass_on)) = (oneshot::channel(), mpsc::channel(1));
    // The digest goes ahead of the file. Encoding twice needs neither memory nor a disk with room.
    let encoding = tokio::task::spawn_blocking(move || {
        let (history, _permit) = (disk.history(&state)?, permit);
        if measured.send(history.write_snapshot(&header, &keys, io::sink())?).is_ok()
            && let Err(error) = history.write_snapshot(&header, &keys, Chunks(written))
        {
            tracing::warn!(%error, "a snapshot was not sent whole");
        }
        io::Result::Ok(())
    });
    let Ok(whole) = whole.await else {
        encoding.await.map_err(Error::failed)??;
        return Err(Error::failed("the snapshot was not encoded"));
    };
    let head = wire::Reply {
        index,
        redacted,
        snapshot_checksum: format!("sha-256={}", BASE64_STANDARD.encode(whole.sha256)),
        length: whole.length,
        ..wire::Reply::default()
    };
    Ok(Download { head, bytes: pass_on(to_pass_on) })
}

/// The encoder stops, and lets go of the state, when the reader leaves or stalls.
fn pass_on(mut to_pass_on: mpsc::Receiver<Bytes>) -> BoxStream<'static, io::Result<Bytes>> {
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
