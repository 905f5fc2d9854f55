//! MessagePack as Go writes it.

mod scan;
mod tidy;

use std::io::{self, BufRead};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::scan::Limits;
pub(crate) use self::scan::Scanner;
use self::scan::{Item, item};
use self::tidy::{Times, tidy};
use crate::Error;

/// One whole value. If it came from a peer, it is within the reader's [`Limits`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body(pub(crate) Bytes);

impl Body {
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Self {
        let bytes = rmp_serde::to_vec_named(value);
        Self(bytes.expect("messages are plain data, and the output is in memory").into())
    }

    /// Reads one value from a file, and leaves what follows it.
    pub fn read(from: &mut impl BufRead, limits: Limits) -> io::Result<Self> {
        let (mut scanner, mut bytes) = (Scanner::new(limits), Vec::new());
        loop {
            let known = bytes.len();
            bytes.extend_from_slice(from.fill_buf()?);
            if bytes.len() == known {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let end = scanner.scan(&bytes).map_err(io::Error::other)?;
            bytes.truncate(end.unwrap_or(usize::MAX));
            from.consume(bytes.len() - known);
            if end.is_some() {
                return Ok(Self(bytes.into()));
            }
        }
    }

    /// Takes nil for "not set", and replaces what is not UTF-8 in text. An error names the field.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.tidied().decode()
    }

    /// For decoding several structs from one map.
    pub(crate) fn tidied(&self) -> Tidied {
        Tidied(tidy(&self.0, Times::Binary))
    }

    /// Decodes what one Drover server wrote for another, which needs no tidying.
    pub fn decode_exact<T: DeserializeOwned>(&self) -> Result<T, Error> {
        rmp_serde::from_slice(&self.0).map_err(Error::invalid)
    }

    /// The JSON form of a value whose type is not known here.
    pub fn to_json(&self) -> Result<serde_json::Value, Error> {
        Tidied(tidy(&self.0, Times::Text)).decode()
    }

    /// One map with the entries of both, as Go writes an embedded struct. If `self` is no map,
    /// it is the result.
    pub fn merged(self, other: &Self) -> Self {
        let (Some((Item::Map(ours), skip)), Some((Item::Map(theirs), other_skip))) =
            (item(&self.0), item(&other.0))
        else {
            return self;
        };
        let mut bytes = Vec::with_capacity(5 + self.0.len() + other.0.len());
        rmp::encode::write_map_len(&mut bytes, ours + theirs).expect("the output is in memory");
        bytes.extend_from_slice(&self.0[skip..]);
        bytes.extend_from_slice(&other.0[other_skip..]);
        Self(bytes.into())
    }
}

pub(crate) struct Tidied(Vec<u8>);

impl Tidied {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut deserializer = rmp_serde::Deserializer::from_read_ref(&self.0);
        serde_path_to_error::deserialize(&mut deserializer).map_err(Error::invalid)
    }
}
