//! Takes values from bytes. None of this is generic, so that it is compiled once and not once for
//! each of a thousand types.

use std::borrow::Cow;

use drover_model::Time;
use rmp::Marker;
use serde::Deserialize;
use serde::de::value::BytesDeserializer;
use serde::de::{Error as _, Expected, Unexpected};

use crate::Error;
use crate::item::{Item, item};

/// Above any depth that [`crate::Limits`] lets through. It guards bytes that were never scanned.
pub(crate) const MAX_DEPTH: u8 = 128;
/// The fields in which Go has bytes other than a time.
const BYTE_FIELDS: [&[u8]; 3] = [b"Payload", b"Data", b"PublicKey"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Go writes nil for an unset map, list or pointer: the entry is skipped, so the field takes
    /// its default. It writes bytes and text alike, and its text need not be UTF-8: where the type
    /// does not say, bytes are recognised by their field or their form, and all else is mended.
    Go,
    /// The same, with times turned into text.
    GoAsJson,
}

/// A scalar, or the head of a list or a map.
pub(crate) enum Value<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    Array(u32),
    Map(u32),
}

impl Value<'_> {
    #[cold]
    pub fn is_not(&self, expected: &dyn Expected) -> Error {
        let found = match self {
            Self::Nil => Unexpected::Other("nil"),
            Self::Bool(it) => Unexpected::Bool(*it),
            Self::Unsigned(it) => Unexpected::Unsigned(*it),
            Self::Signed(it) => Unexpected::Signed(*it),
            Self::Float(it) => Unexpected::Float(*it),
            // It may be a secret, or megabytes long.
            Self::Text(_) => Unexpected::Other("string"),
            Self::Bytes(it) => Unexpected::Bytes(it),
            Self::Array(_) => Unexpected::Seq,
            Self::Map(_) => Unexpected::Map,
        };
        Error::invalid_type(found, expected)
    }
}

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    dialect: Dialect,
    depth: u8,
    /// The name of the entry whose value comes next, if it is text.
    pub field: &'a [u8],
}

fn cut_off() -> Error {
    Error::new(&"the data is cut off, or is not MessagePack")
}

fn is_time(contents: &[u8]) -> bool {
    matches!(contents, [1 | 2, 0, 0, 0, ..]) && matches!(contents.len(), 15 | 16)
}

/// The head of the value that starts `bytes`, what it holds if it has no parts, and what follows.
#[inline]
fn split(bytes: &[u8]) -> Option<(Item, &[u8], &[u8])> {
    let (item, head) = item(bytes).filter(|(item, _)| *item != Item::Reserved)?;
    let length = if let Item::Scalar(n) | Item::Text(n) = item { n as usize } else { 0 };
    let (contents, rest) = bytes[head..].split_at_checked(length)?;
    Some((item, contents, rest))
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        Self { rest: bytes, dialect, depth: 0, field: &[] }
    }

    pub fn value(&mut self) -> Result<Value<'a>, Error> {
        let (item, contents, rest) = split(self.rest).ok_or_else(cut_off)?;
        let marker = Marker::from_u8(self.rest[0]);
        self.rest = rest;
        let bits = || contents.iter().fold(0, |n, byte| n << 8 | u64::from(*byte));
        Ok(match (item, marker) {
            (Item::Text(_), _) => self.text_or_bytes(contents),
            (Item::Array(length), _) => Value::Array(length),
            (Item::Map(length), _) => Value::Map(length),
            (_, Marker::Null) => Value::Nil,
            (_, Marker::True | Marker::False) => Value::Bool(marker == Marker::True),
            (_, Marker::FixPos(n)) => Value::Unsigned(n.into()),
            (_, Marker::FixNeg(n)) => Value::Signed(n.into()),
            (_, Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64) => Value::Unsigned(bits()),
            (_, Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64) => {
                let unused = 64 - 8 * contents.len();
                Value::Signed((bits() << unused).cast_signed() >> unused)
            }
            (_, Marker::F32) => Value::Float(f32::from_bits(bits() as u32).into()),
            (_, Marker::F64) => Value::Float(f64::from_bits(bits())),
            _ => self.time_as_text(contents).unwrap_or(Value::Bytes(contents)),
        })
    }

    fn text_or_bytes(&self, contents: &'a [u8]) -> Value<'a> {
        self.time_as_text(contents).unwrap_or_else(|| match str::from_utf8(contents) {
            Ok(text) => Value::Text(text.into()),
            Err(_) if is_time(contents) || BYTE_FIELDS.contains(&self.field) => {
                Value::Bytes(contents)
            }
            Err(_) => Value::Text(String::from_utf8_lossy(contents)),
        })
    }

    fn time_as_text(&self, contents: &[u8]) -> Option<Value<'a>> {
        if self.dialect != Dialect::GoAsJson || !is_time(contents) {
            return None;
        }
        let Time(at) = Time::deserialize(BytesDeserializer::<Error>::new(contents)).ok()?;
        Some(Value::Text(at.to_string().into()))
    }

    pub fn text(&mut self, expected: &dyn Expected) -> Result<Cow<'a, str>, Error> {
        if let Some((Item::Text(_), contents, rest)) = split(self.rest)
            && let Ok(text) = str::from_utf8(contents)
        {
            self.rest = rest;
            return Ok(text.into());
        }
        match self.value()? {
            Value::Text(text) => Ok(text),
            Value::Bytes(bytes) => Ok(String::from_utf8_lossy(bytes)),
            other => Err(other.is_not(expected)),
        }
    }

    pub fn bytes(&mut self, expected: &dyn Expected) -> Result<&'a [u8], Error> {
        if let Some((Item::Text(_), contents, rest)) = split(self.rest) {
            self.rest = rest;
            return Ok(contents);
        }
        match self.value()? {
            Value::Bytes(bytes) => Ok(bytes),
            other => Err(other.is_not(expected)),
        }
    }

    pub fn array(&mut self, expected: &dyn Expected) -> Result<u32, Error> {
        match self.value()? {
            Value::Array(length) => self.enter().map(|()| length),
            other => Err(other.is_not(expected)),
        }
    }

    pub fn map(&mut self, expected: &dyn Expected) -> Result<u32, Error> {
        match self.value()? {
            Value::Map(length) => self.enter().map(|()| length),
            other => Err(other.is_not(expected)),
        }
    }

    /// Steps into a variant that has a value, and says whether there is one.
    pub fn variant(&mut self) -> Result<bool, Error> {
        let Some((Item::Map(1), _, rest)) = split(self.rest) else { return Ok(false) };
        self.rest = rest;
        self.enter().map(|()| true)
    }

    pub fn enter(&mut self) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::new(&format_args!("nested deeper than {MAX_DEPTH} levels")));
        }
        self.field = &[];
        Ok(())
    }

    pub fn leave(&mut self, unread: u32) -> Result<(), Error> {
        self.depth -= 1;
        if unread > 0 {
            return Err(Error::new(&format_args!("{unread} values too many")));
        }
        Ok(())
    }

    pub fn take_nil(&mut self) -> bool {
        let rest = self.rest.strip_prefix(&[Marker::Null.to_u8()]);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    /// Moves to the next of a map's `left` entries that counts, and gives its name.
    pub fn next_entry(&mut self, left: &mut u32) -> Option<&'a [u8]> {
        while *left > 0 {
            *left -= 1;
            let Some((Item::Text(_), name, value)) = split(self.rest) else { return Some(&[]) };
            match value.strip_prefix(&[Marker::Null.to_u8()]) {
                Some(rest) => self.rest = rest,
                None => return Some(name),
            }
        }
        None
    }

    pub fn skip(&mut self) -> Result<(), Error> {
        let mut left = 1_u64;
        while left > 0 {
            let (item, _, rest) = split(self.rest).ok_or_else(cut_off)?;
            self.rest = rest;
            left = (left - 1).saturating_add(match item {
                Item::Array(length) => length.into(),
                Item::Map(length) => 2 * u64::from(length),
                _ => 0,
            });
        }
        Ok(())
    }
}
