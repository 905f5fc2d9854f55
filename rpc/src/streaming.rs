//! The messages of a streaming call: its header, the answer to that, and its frames.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Body, Error};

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
