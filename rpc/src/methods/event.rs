//! `Event.Stream`

use std::collections::BTreeMap;

use drover_model::{Index, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::messages;
use crate::{Body, Error, StreamFailure};

/// An index that stands for whatever comes next. It is the greatest that a stock client passes on.
pub const FROM_NOW: Index = i64::MAX as Index;

messages! {
    /// The keys to follow in each topic. `*` stands for any, of either.
    Subscribe {
        topics: BTreeMap<String, Vec<String>>,
        index: Index,
        /// Drover's additions: the times of the first and the last event that is wanted.
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    }

    Line { data: ByteBuf }
}

impl Subscribe {
    pub const NAME: &str = "Event.Stream";
}

/// One line of JSON, without its end, or why there will be no more.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct EventFrame {
    error: Option<StreamFailure>,
    event: Line,
}

impl EventFrame {
    pub fn encode(line: Result<Vec<u8>, Error>) -> Body {
        Body::encode(&match line {
            Ok(line) => Self { error: None, event: Line { data: line.into() } },
            Err(error) => Self { error: Some(error.into()), ..Self::default() },
        })
    }

    pub fn decode(frame: &Body) -> Result<Vec<u8>, Error> {
        let Self { error, event } = frame.decode()?;
        match error {
            None => Ok(event.data.into_vec()),
            Some(StreamFailure { code, message }) => Err(Error::from_status(code, &message)),
        }
    }
}
