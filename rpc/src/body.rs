//! One MessagePack value.

use std::io::{self, BufRead};

use bytes::Bytes;
use drover_msgpack::{Dialect, Limits, Scanner, decode, map_entries};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// Most messages fit in this without growing.
const USUAL_BYTES: usize = 320;

/// One whole value. If it came from a peer, it is within the reader's [`Limits`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body(pub(crate) Bytes);

impl Body {
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Self {
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        rmp_serde::encode::write_named(&mut bytes, value)
            .expect("messages are plain data, and the output is in memory");
        Self(bytes.into())
    }

    #[allow(clippy::len_without_is_empty, reason = "a value has at least one byte")]
    pub fn len(&self) -> usize {
        self.0.len()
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
        decode(&self.0, Dialect::Go).map_err(Error::invalid)
    }

    /// Decodes what one Drover server wrote for another.
    pub fn decode_exact<T: DeserializeOwned>(&self) -> Result<T, Error> {
        drover_msgpack::decode_exact(&self.0).map_err(Error::invalid)
    }

    /// The JSON form of a value whose type is not known here.
    pub fn to_json(&self) -> Result<serde_json::Value, Error> {
        decode(&self.0, Dialect::GoAsJson).map_err(Error::invalid)
    }

    /// The map without a field. If `self` is no map, it is the result.
    pub fn without(self, field: &str) -> Self {
        let Some((_, mut rest)) = map_entries(&self.0) else { return self };
        let mut next = || {
            let length = Scanner::new(Limits::FROM_SERVER).scan(rest).ok()??;
            rest.split_off(..length)
        };
        let is_kept = |[key, _]: &[&[u8]; 2]| {
            !decode::<String>(key, Dialect::Go).is_ok_and(|key| key == field)
        };
        let kept = Vec::from_iter(std::iter::from_fn(|| Some([next()?, next()?])).filter(is_kept));
        let mut bytes = Vec::with_capacity(self.0.len());
        rmp::encode::write_map_len(&mut bytes, kept.len() as u32).expect("the output is in memory");
        bytes.extend(kept.concat().concat());
        Self(bytes.into())
    }

    /// One map with the entries of both, as Go writes an embedded struct. If `self` is no map,
    /// it is the result.
    pub fn merged(self, other: &Self) -> Self {
        let (Some((ours, our_entries)), Some((theirs, their_entries))) =
            (map_entries(&self.0), map_entries(&other.0))
        else {
            return self;
        };
        let mut bytes = Vec::with_capacity(5 + self.0.len() + other.0.len());
        rmp::encode::write_map_len(&mut bytes, ours + theirs).expect("the output is in memory");
        bytes.extend_from_slice(our_entries);
        bytes.extend_from_slice(their_entries);
        Self(bytes.into())
    }

    pub(crate) fn is_map(&self) -> bool {
        map_entries(&self.0).is_some()
    }
}
