//! A command in a task, over a WebSocket.

use std::time::Duration;

use actix_ws::{AggregatedMessage, AggregatedMessageStream, CloseCode, CloseReason, Session};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_model::from_json;
use drover_rpc::methods::client::Exec;
use drover_rpc::{Body, Connection, Limits, StreamFrame, Wire};
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;
use serde_json::Value;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::time::timeout;

use crate::relay;
use crate::relay::methods::EXEC;
use crate::resources::prelude::*;

const MAX_MESSAGE: usize = 1 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A close frame has room for no more.
const MAX_REASON: usize = 123;

/// Comes as JSON in lower case, and goes to the node under Go's names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all(serialize = "PascalCase"))]
struct Input {
    stdin: Option<Stdin>,
    tty_size: Option<TtySize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all(serialize = "PascalCase"))]
struct Stdin {
    #[serde(deserialize_with = "from_base64")]
    data: ByteBuf,
    close: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all(serialize = "PascalCase"))]
struct TtySize {
    height: i32,
    width: i32,
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByteBuf, D::Error> {
    let text = String::deserialize(deserializer)?;
    STANDARD.decode(text).map(ByteBuf::from).map_err(serde::de::Error::custom)
}

pub async fn connect(request: Request) -> Response {
    let command = serde_json::from_str(request.text("command"))
        .map_err(|error| Error::invalid(format_args!("command must be a JSON list: {error}")))?;
    let exec = Exec { alloc_id: request.id()?, command, ..Exec::default() };
    run(request, exec).await
}

/// Runs one of a task's `action` blocks.
pub async fn action(request: Request) -> Response {
    let missing = |name| Error::invalid(format_args!("missing {name}"));
    let exec = Exec {
        job_id: request.name(),
        alloc_id: request.param("allocID")?.ok_or_else(|| missing("allocID"))?,
        action: request.param("action")?.ok_or_else(|| missing("action"))?,
        ..Exec::default()
    };
    run(request, exec).await
}

async fn run(mut request: Request, exec: Exec) -> Response {
    let args = Exec { task: request.text("task").to_owned(), tty: request.is_set("tty")?, ..exec };
    let token_follows = request.is_set("ws_handshake")?;
    let (response, socket, incoming) =
        actix_ws::handle(&request.http, request.payload()?).map_err(Error::invalid)?;
    let incoming = incoming.max_frame_size(MAX_MESSAGE).aggregate_continuations();
    let mut caller = Socket { socket, incoming: incoming.max_continuation_size(MAX_MESSAGE) };
    actix_rt::spawn(async move {
        let run = async {
            // A browser cannot set a header on a WebSocket.
            if token_follows {
                request.options.auth_token = caller.token().await?;
            }
            let node = relay::open(&request.as_call(), EXEC, request.for_node(args)).await?;
            caller.join(node).await
        };
        let reason = close_reason(run.await);
        // A caller that has gone needs no answer.
        let _ = caller.socket.close(Some(reason)).await;
    });
    Ok(response)
}

struct Socket {
    socket: Session,
    incoming: AggregatedMessageStream,
}

impl Socket {
    async fn token(&mut self) -> Result<String, Error> {
        let first = timeout(HANDSHAKE_TIMEOUT, self.next()).await.unwrap_or(Ok(None))?;
        let first = required(first, "no handshake message came")?;
        Ok(first["auth_token"].as_str().unwrap_or_default().to_owned())
    }

    async fn join(&mut self, node: Wire) -> Result<(), Error> {
        let (from_node, mut to_node) = node.split();
        let result = tokio::select! {
            result = output(from_node, self.socket.clone()) => result,
            result = self.input(&mut to_node) => result,
        };
        to_node.close().await;
        result
    }

    async fn input(&mut self, node: &mut Wire<WriteHalf<Connection>>) -> Result<(), Error> {
        while let Some(message) = self.next().await? {
            let input: Input = from_json(message).map_err(Error::invalid)?;
            // The command may have exited, with its last output still on the way.
            let _ = node.write(&Body::encode(&input)).await;
        }
        Ok(())
    }

    /// The next message, or `None` once the caller has hung up.
    async fn next(&mut self) -> Result<Option<Value>, Error> {
        loop {
            let json = match self.incoming.recv().await.transpose().map_err(Error::invalid)? {
                Some(AggregatedMessage::Text(text)) => text.into_bytes(),
                Some(AggregatedMessage::Binary(bytes)) => bytes,
                Some(AggregatedMessage::Ping(bytes)) => {
                    self.socket.pong(&bytes).await.map_err(Error::failed)?;
                    continue;
                }
                Some(AggregatedMessage::Pong(_)) => continue,
                Some(AggregatedMessage::Close(_)) | None => return Ok(None),
            };
            return serde_json::from_slice(&json).map_err(Error::invalid);
        }
    }
}

async fn output(mut node: Wire<ReadHalf<Connection>>, mut socket: Session) -> Result<(), Error> {
    while let Some(frame) = node.read(Limits::REQUEST).await? {
        let json = String::from_utf8(StreamFrame::decode(&frame)?).map_err(Error::failed)?;
        socket.text(json).await.map_err(Error::failed)?;
    }
    Ok(())
}

fn close_reason(result: Result<(), Error>) -> CloseReason {
    let Err(Error { kind, mut message, .. }) = result else { return CloseCode::Normal.into() };
    message.truncate(message.floor_char_boundary(MAX_REASON));
    let code = if kind.status() < 500 { CloseCode::Policy } else { CloseCode::Error };
    CloseReason { code, description: Some(message) }
}
