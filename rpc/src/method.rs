//! What every method has in common.

use drover_model::{Index, Namespace, Region, Span};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Body, Error, ErrorKind};

/// A method, as the type of its arguments.
pub trait Method: Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &'static str;
    const KIND: Kind;
    type Reply: Serialize + DeserializeOwned + Send + Sync + 'static;

    fn encode(&self, options: &Options) -> Body {
        Body::encode(self).merged(&Body::encode(options))
    }

    fn decode(request: &Body) -> Result<(Options, Self), Error> {
        Ok((request.decode()?, request.decode()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Reads the replicated state, and can block.
    Read,
    Write,
    /// Tells of the server itself. The reply has no index, and need not be a map.
    Status,
}

/// The fields that any request may carry beside its arguments.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Options {
    pub region: Region,
    pub namespace: Namespace,
    pub auth_token: String,
    /// A read blocks until its result is newer than this, and is never answered from older state.
    pub min_query_index: Index,
    pub max_query_time: Span,
    pub allow_stale: bool,
    pub prefix: String,
    pub filter: String,
    pub per_page: u32,
    pub next_token: String,
    pub reverse: bool,
    /// Drover's addition, for the audit log. The first server sets it.
    #[serde(rename = "DroverCallerAddress", skip_serializing_if = "Option::is_none")]
    pub caller_address: Option<String>,
    /// Drover's addition: the call was sent on to the authoritative region, and goes no further.
    #[serde(rename = "DroverRedirected", skip_serializing_if = "std::ops::Not::not")]
    pub redirected: bool,
}

/// The fields that a reply carries beside its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Meta {
    pub index: Index,
    pub known_leader: bool,
    pub last_contact: Span,
    pub next_token: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer<T> {
    pub meta: Meta,
    pub value: T,
}

impl<T> Answer<T> {
    pub fn at(index: Index, value: T) -> Self {
        Self { meta: Meta { index, ..Meta::default() }, value }
    }
}

impl<T: Serialize + DeserializeOwned> Answer<T> {
    pub fn encode(&self) -> Body {
        Body::encode(&self.value).merged(&Body::encode(&self.meta))
    }

    /// The only way to a typed reply, so no caller can act on a read that is older than it asked.
    pub fn decode(reply: &Body, kind: Kind, asked: &Options) -> Result<Self, Error> {
        let unreadable = |error| Error::failed(format_args!("unreadable reply: {error}"));
        // One of Nomad's writes answers with a bare boolean.
        let meta: Meta = if kind == Kind::Status || (kind == Kind::Write && !reply.is_map()) {
            Meta::default()
        } else {
            reply.decode().map_err(unreadable)?
        };
        if kind == Kind::Read && meta.index < asked.min_query_index {
            let (got, wanted) = (meta.index, asked.min_query_index);
            let reason = format_args!("stale reply at index {got}, asked for {wanted}");
            return Err(Error::retry(ErrorKind::Unavailable, reason));
        }
        Ok(Self { meta, value: reply.decode().map_err(unreadable)? })
    }
}

/// A reply with nothing in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Empty {}

/// Starts each request and each reply.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Header {
    pub seq: u64,
    pub service_method: String,
    pub error: String,
    /// Drover's addition, which keeps an error's kind across a hop between servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<ErrorKind>,
}
