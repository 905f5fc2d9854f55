//! Rewrites Go's MessagePack into what serde's derived code expects, once for all types.
//!
//! Go writes nil for an unset map, list or pointer: the entry is dropped, so the field takes its
//! default. Go writes bytes and text alike, and its text need not be UTF-8: bytes are recognised
//! by their field or their form, and all else is mended as text.

use drover_model::Time;

use super::scan::{Item, item};

/// The fields that hold bytes other than a time.
const BYTE_FIELDS: [&[u8]; 3] = [b"Payload", b"Data", b"PublicKey"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Times {
    Binary,
    Text,
}

/// `bytes` is one value that has been scanned, which also bounds the recursion here.
pub(super) fn tidy(bytes: &[u8], times: Times) -> Vec<u8> {
    let mut pass = Pass { rest: bytes, out: Vec::with_capacity(bytes.len() + 16), times };
    // If it ends early after all, the decoder says so.
    pass.value(&[]);
    pass.out
}

fn is_time(contents: &[u8]) -> bool {
    matches!(contents, [1 | 2, 0, 0, 0, ..]) && matches!(contents.len(), 15 | 16)
}

struct Pass<'a> {
    rest: &'a [u8],
    out: Vec<u8>,
    times: Times,
}

impl<'a> Pass<'a> {
    /// Copies one value, and gives its contents if it is text.
    fn value(&mut self, field: &[u8]) -> Option<&'a [u8]> {
        let (item, head) = item(self.rest)?;
        let length = if let Item::Scalar(n) | Item::Text(n) = item { n as usize } else { 0 };
        let (whole, rest) = self.rest.split_at_checked(head + length)?;
        self.rest = rest;
        match item {
            Item::Text(_) => {
                self.text(whole, &whole[head..], field)?;
                return Some(&whole[head..]);
            }
            // Drover writes a time as bytes, where Go writes it as text.
            Item::Scalar(_) if self.times == Times::Text && is_time(&whole[head..]) => {
                self.text(whole, &whole[head..], field)?;
            }
            Item::Map(entries) => self.map(entries)?,
            Item::Array(length) => {
                self.out.extend_from_slice(whole);
                for _ in 0..length {
                    self.value(&[])?;
                }
            }
            Item::Nil | Item::Scalar(_) | Item::Reserved => self.out.extend_from_slice(whole),
        }
        Some(&[])
    }

    fn map(&mut self, entries: u32) -> Option<()> {
        self.out.push(rmp::Marker::Map32.to_u8());
        let count_at = self.out.len();
        self.out.extend_from_slice(&[0; 4]);
        let mut kept = 0_u32;
        for _ in 0..entries {
            let entry_at = self.out.len();
            let field = self.value(&[])?;
            if item(self.rest)?.0 == Item::Nil {
                self.rest = &self.rest[1..];
                self.out.truncate(entry_at);
            } else {
                self.value(field)?;
                kept += 1;
            }
        }
        self.out[count_at..][..4].copy_from_slice(&kept.to_be_bytes());
        Some(())
    }

    fn text(&mut self, whole: &[u8], contents: &[u8], field: &[u8]) -> Option<()> {
        let is_time = is_time(contents);
        if is_time && self.times == Times::Text {
            let Time(at) = rmp_serde::from_slice(whole).ok()?;
            return rmp::encode::write_str(&mut self.out, &at.to_string()).ok();
        }
        if is_time || BYTE_FIELDS.contains(&field) || str::from_utf8(contents).is_ok() {
            self.out.extend_from_slice(whole);
            return Some(());
        }
        rmp::encode::write_str(&mut self.out, &String::from_utf8_lossy(contents)).ok()
    }
}
