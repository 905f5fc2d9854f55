//! Finds where a value ends, since messages have no length prefix.

use crate::item::{Item, item};

/// What a reader accepts in one value.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
    /// A value of one byte takes dozens once it is decoded, so their number is bounded too.
    pub values: u64,
    pub depth: usize,
}

impl Limits {
    /// A list or a map counts as so many more values, since an empty map can decode to a whole job.
    pub const CONTAINER: u64 = 16;
    /// A request or reply header, or a handshake.
    pub const HEADER: Self = Self { bytes: 1 << 20, values: 128, depth: 4 };
    /// What any caller may send.
    pub const REQUEST: Self = Self { bytes: 32 << 20, values: 2_000_000, depth: 64 };
    /// What a server may send: a long list, or log entries that hold a request.
    pub const FROM_SERVER: Self = Self { bytes: 1 << 30, values: 250_000_000, depth: 96 };
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScanError {
    #[error("the message is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("the message has more than the limit of {0} values")]
    TooMany(u64),
    #[error("the message is nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    #[error("the message is not MessagePack")]
    Malformed,
}

/// Resumes where it stopped as more bytes arrive, and refuses a declared length at once.
pub struct Scanner {
    limits: Limits,
    position: usize,
    declared: u64,
    /// How many values each open container still lacks. The first stands for the whole message.
    open: Vec<u64>,
}

impl Scanner {
    pub fn new(limits: Limits) -> Self {
        Self { limits, position: 0, declared: 1, open: vec![1] }
    }

    /// The length of the value that starts `bytes`, once all of it is there.
    pub fn scan(&mut self, bytes: &[u8]) -> Result<Option<usize>, ScanError> {
        loop {
            let Some(rest) = bytes.get(self.position..) else { return Ok(None) };
            let Some(lacking) = self.open.last_mut() else { return Ok(Some(self.position)) };
            if *lacking == 0 {
                self.open.pop();
                continue;
            }
            let Some((item, head)) = item(rest) else { return Ok(None) };
            *lacking -= 1;
            self.position += head;
            match item {
                Item::Nil => {}
                Item::Scalar(length) | Item::Text(length) => {
                    self.position = self.position.saturating_add(length as usize);
                }
                Item::Array(length) => self.enter(length.into())?,
                Item::Map(length) => self.enter(2 * u64::from(length))?,
                Item::Reserved => return Err(ScanError::Malformed),
            }
            if self.position > self.limits.bytes {
                return Err(ScanError::TooLong(self.limits.bytes));
            }
        }
    }

    /// How many values it has been told of, as [`Limits`] counts them.
    pub fn values(&self) -> u64 {
        self.declared
    }

    fn enter(&mut self, values: u64) -> Result<(), ScanError> {
        self.declared += values + Limits::CONTAINER;
        if self.declared > self.limits.values {
            return Err(ScanError::TooMany(self.limits.values));
        }
        if self.open.len() > self.limits.depth {
            return Err(ScanError::TooDeep(self.limits.depth));
        }
        self.open.push(values);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(bytes: &[u8]) -> Result<Option<usize>, ScanError> {
        Scanner::new(Limits::REQUEST).scan(bytes)
    }

    #[test]
    fn finds_the_end_however_the_bytes_are_split() {
        let value = serde_json::json!({"a": [1, -200, 2.5, null, {}], "b": "x".repeat(300)});
        let mut bytes = rmp_serde::to_vec(&value).unwrap();
        let length = bytes.len();
        bytes.push(0x01);
        let mut scanner = Scanner::new(Limits::REQUEST);
        for known in 0..length {
            assert_eq!(scanner.scan(&bytes[..known]), Ok(None));
        }
        assert_eq!(scanner.scan(&bytes), Ok(Some(length)));
        assert_eq!(scan(&[0xc7, 1, 9, 9]), Ok(Some(4)), "an ext value");
    }

    #[test]
    fn refuses_what_is_past_a_limit_without_waiting_for_it() {
        let Limits { bytes, values, depth } = Limits::REQUEST;
        assert_eq!(scan(&[0xdb, 0x80, 0, 0, 0]), Err(ScanError::TooLong(bytes)));
        assert_eq!(scan(&[0xdd, 0x80, 0, 0, 0]), Err(ScanError::TooMany(values)));
        let empty_maps = [&[0xdd, 0, 2, 0, 0][..], &[0x80; 2 << 16]].concat();
        assert_eq!(scan(&empty_maps), Err(ScanError::TooMany(values)));
        assert_eq!(scan(&[0x91; 64]), Ok(None));
        assert_eq!(scan(&[0x91; 65]), Err(ScanError::TooDeep(depth)));
        assert_eq!(scan(&[0xc1]), Err(ScanError::Malformed));
    }
}
