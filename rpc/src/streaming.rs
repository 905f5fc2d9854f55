//! The messages of a streaming call: its header, the answer to that, and its frames.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::session::unreachable_at;
use crate::{Body, Dialer, Error, Limits, Protocol, Wire};

/// Starts a streaming call on a connection of its own, so that it holds up no other call.
pub async fn dial_stream(
    dialer: &dyn Dialer,
    address: SocketAddr,
    method: &str,
    request: &Body,
) -> Result<Wire, Error> {
    let mut connection = dialer.dial(address).await.map_err(|it| unreachable_at(address, it))?;
    Protocol::Streaming.write(&mut connection).await?;
    begin_stream(Wire::new(connection), method, request).await
}

pub(crate) async fn begin_stream(
    mut wire: Wire,
    method: &str,
    request: &Body,
) -> Result<Wire, Error> {
    wire.write(&Body::encode(&StreamHeader { method: method.to_owned() })).await?;
    let StreamAck { error } = wire.expect(Limits::HEADER).await?.decode()?;
    if !error.is_empty() {
        return Err(Error::from_text(error));
    }
    wire.write(request).await?;
    Ok(wire)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct StreamHeader {
    pub method: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct StreamAck {
    pub error: String,
}

/// One piece of a streaming call's output.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct StreamFrame {
    pub error: Option<StreamFailure>,
    pub payload: ByteBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct StreamFailure {
    pub code: u16,
    pub message: String,
}

impl From<Error> for StreamFailure {
    fn from(Error { kind, message, .. }: Error) -> Self {
        Self { code: kind.status(), message }
    }
}

impl StreamFrame {
    pub fn encode(content: Result<Vec<u8>, Error>) -> Body {
        Body::encode(&match content {
            Ok(payload) => Self { error: None, payload: payload.into() },
            Err(error) => Self { error: Some(error.into()), ..Self::default() },
        })
    }

    pub fn decode(frame: &Body) -> Result<Vec<u8>, Error> {
        let Self { error, payload } = frame.decode()?;
        match error {
            None => Ok(payload.into_vec()),
            Some(StreamFailure { code: 0 | 500, message }) => Err(Error::from_text(message)),
            Some(StreamFailure { code, message }) => Err(Error::from_status(code, &message)),
        }
    }
}
