//! The two streaming methods, as stock clients call them and as servers pass them on.
//!
//! | Method | After the request | Then |
//! |---|---|---|
//! | Save | A [`Reply`] | The file's bare bytes, until the stream ends |
//! | Restore | The file in [`StreamFrame`]s, until one that holds an error | A [`Reply`] |

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use drover_model::Index;
use drover_rpc::{Body, Connection, Error, ErrorKind, Limits, Options, Session, StreamFrame, Wire};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::restore::{Upload, next_chunk};
use super::{Download, STALL_TIMEOUT};
use crate::pipeline::Call;

pub const SAVE: &str = "Operator.SnapshotSave";
pub const RESTORE: &str = "Operator.SnapshotRestore";
pub const METHODS: [&str; 2] = [SAVE, RESTORE];

/// How long the next server may work on a snapshot before it answers.
const REPLY_TIMEOUT: Duration = Duration::from_mins(30);
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Save {
    #[serde(rename = "DroverRedact")]
    pub redact: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Reply {
    #[serde(rename = "DroverRedacted")]
    pub redacted: bool,
    /// An HTTP status.
    pub error_code: u16,
    pub error_msg: String,
    pub index: Index,
    /// The value of a `Digest` header.
    pub snapshot_checksum: String,
    #[serde(rename = "DroverLength")]
    pub length: u64,
}

impl From<Error> for Reply {
    fn from(Error { kind, message, .. }: Error) -> Self {
        Self { error_code: kind.status(), error_msg: message, ..Self::default() }
    }
}

impl Reply {
    async fn read(wire: &mut Wire<impl AsyncRead + Unpin>) -> Result<Self, Error> {
        let silent = |_| Error::new(ErrorKind::Interrupted, "the next server did not answer");
        let body = timeout(REPLY_TIMEOUT, wire.expect(Limits::HEADER)).await.map_err(silent)??;
        match body.decode::<Self>()? {
            reply if reply.error_msg.is_empty() => Ok(reply),
            reply => Err(Error::from_status(reply.error_code, &reply.error_msg)),
        }
    }
}

pub async fn answer(method: &str, call: Result<Call<'_>, Error>, request: &Body, wire: Wire) {
    let answered = match call.and_then(|call| Ok((call, request.decode()?))) {
        Ok((call, asked)) if method == SAVE => answer_save(&call, asked, wire).await,
        Ok((call, _)) => answer_restore(&call, wire).await,
        Err(error) => refuse(error, wire).await,
    };
    if let Err(error) = answered {
        tracing::debug!(%error, method, "the caller did not take the answer");
    }
}

async fn refuse(error: Error, mut wire: Wire) -> io::Result<()> {
    wire.write(&Body::encode(&Reply::from(error))).await?;
    wire.close().await;
    Ok(())
}

async fn answer_save(call: &Call<'_>, asked: Save, mut wire: Wire) -> io::Result<()> {
    let Download { head, mut bytes } = match super::save(call, asked).await {
        Ok(download) => download,
        Err(error) => return refuse(error, wire).await,
    };
    wire.write(&Body::encode(&head)).await?;
    let mut connection = wire.into_connection();
    while let Some(chunk) = bytes.next().await {
        timeout(STALL_TIMEOUT, connection.write_all(&chunk?)).await??;
    }
    timeout(STALL_TIMEOUT, connection.shutdown()).await?
}

async fn answer_restore(call: &Call<'_>, wire: Wire) -> io::Result<()> {
    let (reader, mut writer) = wire.split();
    // However the frames end, the file's checksum tells whether that was all.
    let upload = stream::unfold(reader, async |mut reader| {
        let payload = StreamFrame::decode(&reader.expect(Limits::REQUEST).await.ok()?).ok()?;
        Some((Ok(Bytes::from(payload)), reader))
    });
    let restored = super::restore(call, upload.boxed()).await;
    let reply = restored.map_or_else(Reply::from, |index| Reply { index, ..Reply::default() });
    writer.write(&Body::encode(&reply)).await?;
    writer.close().await;
    Ok(())
}

pub(super) async fn fetch(
    server: &Session,
    options: &Options,
    asked: Save,
) -> Result<Download, Error> {
    let mut wire =
        server.stream(SAVE, &Body::encode(options).merged(&Body::encode(&asked))).await?;
    let head = Reply::read(&mut wire).await?;
    if asked.redact && !head.redacted {
        return Err(Error::invalid("the leader is too old to redact a snapshot: upgrade it"));
    }
    Ok(Download { head, bytes: stream::try_unfold(wire.into_connection(), read_chunk).boxed() })
}

async fn read_chunk(mut from: Connection) -> io::Result<Option<(Bytes, Connection)>> {
    let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
    let length = timeout(STALL_TIMEOUT, from.read_buf(&mut chunk)).await??;
    Ok((length > 0).then(|| (chunk.freeze(), from)))
}

pub(super) async fn forward_upload(
    server: &Session,
    options: &Options,
    mut upload: impl Upload + Unpin,
) -> Result<Index, Error> {
    let (mut reader, mut writer) = server.stream(RESTORE, &Body::encode(options)).await?.split();
    let mut is_taken = true;
    while is_taken && let Some(chunk) = next_chunk(&mut upload).await? {
        is_taken = writer.write(&StreamFrame::encode(Ok(chunk.into()))).await.is_ok();
    }
    // A server that takes no more has its reason in the reply.
    let _ = writer.write(&StreamFrame::encode(Err(Error::failed("EOF")))).await;
    let reply = Reply::read(&mut reader).await.map_err(|error| match error.kind {
        ErrorKind::Interrupted => {
            Error::new(error.kind, format_args!("{error}; the restore may or may not stand"))
        }
        _ => error,
    });
    writer.close().await;
    Ok(reply?.index)
}
