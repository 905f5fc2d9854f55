//! What the API answers: one JSON document, or a stream of them.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};
use drover_model::{Index, drop_nulls};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Response;

/// Room for a list of some hundred thousand allocations.
const MAX_BODY_BYTES: u64 = 1 << 30;
const MAX_STREAM_ITEM_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Reply {
    pub json: Value,
    /// Where a blocking query goes on from. It is zero in a stream.
    pub index: Index,
    /// Where the next page of a list starts, if there is one.
    pub next_page: Option<String>,
}

impl Reply {
    pub(super) fn read(response: Response<ureq::Body>) -> Result<Self> {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let index = index_of(&response).unwrap_or(0);
        let next_page = header("X-Nomad-NextToken").filter(|token| !token.is_empty());
        let next_page = next_page.map(str::to_owned);
        let body = response.into_body().into_with_config().limit(MAX_BODY_BYTES).read_to_vec()?;
        let json = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body)? };
        Ok(Self { json, index, next_page })
    }

    pub fn decode<T: DeserializeOwned>(mut self) -> Result<T> {
        drop_nulls(&mut self.json);
        serde_path_to_error::deserialize(self.json)
            .context("cannot understand the agent's answer; use the `drover` of its version")
    }
}

fn index_of(response: &Response<ureq::Body>) -> Option<Index> {
    response.headers().get("X-Nomad-Index")?.to_str().ok()?.parse().ok()
}

impl From<Value> for Reply {
    fn from(json: Value) -> Self {
        Self { json, ..Self::default() }
    }
}

/// JSON objects, each given as soon as it has arrived.
pub struct Stream {
    body: BufReader<Box<dyn Read>>,
    /// The index that it starts after, if the agent says.
    pub after: Option<Index>,
}

impl Stream {
    pub(super) fn read(response: Response<ureq::Body>) -> Self {
        Self { after: index_of(&response), ..Self::new(response.into_body().into_reader()) }
    }

    pub(super) fn new(body: impl Read + 'static) -> Self {
        Self { body: BufReader::new(Box::new(body)), after: None }
    }

    fn item(&mut self) -> Result<Option<Reply>> {
        // Blank lines keep a quiet stream alive, and must not count towards the next item's size.
        while self.body.fill_buf()?.first().is_some_and(u8::is_ascii_whitespace) {
            self.body.consume(1);
        }
        let item =
            serde_json::Deserializer::from_reader((&mut self.body).take(MAX_STREAM_ITEM_BYTES));
        Ok(item.into_iter::<Value>().next().transpose()?.map(Reply::from))
    }
}

impl Iterator for Stream {
    type Item = Result<Reply>;

    fn next(&mut self) -> Option<Self::Item> {
        self.item().context("the stream from the agent broke off").transpose()
    }
}
