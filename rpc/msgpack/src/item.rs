//! The heads of values, which are all that it takes to walk over them.

use rmp::Marker;

/// The head of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Nil,
    /// Any other value without parts, with the length of what follows the head.
    Scalar(u32),
    Text(u32),
    Array(u32),
    Map(u32),
    Reserved,
}

/// Reads the head that starts `bytes`, and gives its size. `None` if it is cut off.
#[inline]
pub(crate) fn item(bytes: &[u8]) -> Option<(Item, usize)> {
    let sized = |width: usize, make: fn(u32) -> Item| {
        let length = bytes.get(1..=width)?.iter().fold(0, |n, byte| n << 8 | u32::from(*byte));
        Some((make(length), 1 + width))
    };
    let ext = |length: u32| Item::Scalar(length.saturating_add(1));
    let fixed = match Marker::from_u8(*bytes.first()?) {
        Marker::Str8 => return sized(1, Item::Text),
        Marker::Str16 => return sized(2, Item::Text),
        Marker::Str32 => return sized(4, Item::Text),
        Marker::Bin8 => return sized(1, Item::Scalar),
        Marker::Bin16 => return sized(2, Item::Scalar),
        Marker::Bin32 => return sized(4, Item::Scalar),
        Marker::Ext8 => return sized(1, ext),
        Marker::Ext16 => return sized(2, ext),
        Marker::Ext32 => return sized(4, ext),
        Marker::Array16 => return sized(2, Item::Array),
        Marker::Array32 => return sized(4, Item::Array),
        Marker::Map16 => return sized(2, Item::Map),
        Marker::Map32 => return sized(4, Item::Map),
        Marker::FixStr(length) => Item::Text(length.into()),
        Marker::FixArray(length) => Item::Array(length.into()),
        Marker::FixMap(length) => Item::Map(length.into()),
        Marker::Null => Item::Nil,
        Marker::FixPos(_) | Marker::FixNeg(_) | Marker::True | Marker::False => Item::Scalar(0),
        Marker::U8 | Marker::I8 => Item::Scalar(1),
        Marker::U16 | Marker::I16 => Item::Scalar(2),
        Marker::U32 | Marker::I32 | Marker::F32 => Item::Scalar(4),
        Marker::U64 | Marker::I64 | Marker::F64 => Item::Scalar(8),
        Marker::FixExt1 => ext(1),
        Marker::FixExt2 => ext(2),
        Marker::FixExt4 => ext(4),
        Marker::FixExt8 => ext(8),
        Marker::FixExt16 => ext(16),
        Marker::Reserved => Item::Reserved,
    };
    Some((fixed, 1))
}

/// How many entries the map in `bytes` has, and their bytes. `None` if it is no map.
pub fn map_entries(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (Item::Map(entries), head) = item(bytes)? else { return None };
    Some((entries, &bytes[head..]))
}
