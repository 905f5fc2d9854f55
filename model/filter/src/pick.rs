//! Takes one field out of a value, without building the others.
//!
//! It is a serializer that follows a path, and that fails with its find in order to stop early.

use std::fmt::{self, Display, Write};

use serde::ser::{self, Impossible};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// A part of a row.
pub trait Fields {
    fn pick(&self, path: &[String]) -> Picked;
}

impl<T: Serialize + ?Sized> Fields for T {
    fn pick(&self, path: &[String]) -> Picked {
        if path.is_empty() {
            return Picked::Value(serde_json::to_value(self).unwrap_or_default());
        }
        let (Ok(picked) | Err(picked)) = self.serialize(Picker { path });
        picked
    }
}

/// A part that is built only if the filter gets as far as asking it.
pub struct Lazy<F>(pub F);

impl<T: Serialize, F: Fn() -> T> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0().serialize(serializer)
    }
}

/// `left` is the length of the path from the step that failed.
#[derive(Debug, thiserror::Error)]
#[error("the end of a search for a field")]
pub enum Picked {
    /// Null too if the path leads through a null, or past the end of a list.
    Value(Value),
    /// A field that is left out because it is empty.
    Skipped,
    NoField {
        left: usize,
    },
    NoKey {
        left: usize,
    },
    /// A struct with flattened fields does not say which it could have had.
    NoExtra {
        left: usize,
    },
}

impl Picked {
    /// Whether even the first step of `path` failed.
    pub(crate) fn lacks(&self, path: &[String]) -> bool {
        use Picked::*;
        matches!(self, NoField { left } | NoKey { left } | NoExtra { left } if *left == path.len())
    }
}

impl ser::Error for Picked {
    fn custom<T: Display>(_: T) -> Self {
        Self::Value(Value::Null)
    }
}

/// Its path is not empty.
#[derive(Clone, Copy)]
struct Picker<'a> {
    path: &'a [String],
}

type Step = Result<(), Picked>;
type End = Result<Picked, Picked>;

impl Picker<'_> {
    fn no_field(self) -> Picked {
        Picked::NoField { left: self.path.len() }
    }

    fn enter_if(self, is_wanted: bool, value: &(impl Serialize + ?Sized)) -> Step {
        if is_wanted { Err(value.pick(&self.path[1..])) } else { Ok(()) }
    }
}

/// For the kinds of value that have no fields.
macro_rules! dead_ends {
    ($($method:ident($($argument:ty),*) -> $result:ty;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$result, Picked> {
            Err(self.no_field())
        }
    )*};
}

type Never = Impossible<Picked, Picked>;
type Name = &'static str;

impl<'a> Serializer for Picker<'a> {
    type Ok = Picked;
    type Error = Picked;
    type SerializeSeq = Items<'a>;
    type SerializeMap = Members<'a>;
    type SerializeStruct = Self;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    dead_ends! {
        serialize_bool(bool) -> Picked;
        serialize_i8(i8) -> Picked;
        serialize_i16(i16) -> Picked;
        serialize_i32(i32) -> Picked;
        serialize_i64(i64) -> Picked;
        serialize_u8(u8) -> Picked;
        serialize_u16(u16) -> Picked;
        serialize_u32(u32) -> Picked;
        serialize_u64(u64) -> Picked;
        serialize_f32(f32) -> Picked;
        serialize_f64(f64) -> Picked;
        serialize_char(char) -> Picked;
        serialize_str(&str) -> Picked;
        serialize_bytes(&[u8]) -> Picked;
        serialize_unit_struct(Name) -> Picked;
        serialize_unit_variant(Name, u32, Name) -> Picked;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }

    fn serialize_none(self) -> End {
        self.serialize_unit()
    }

    fn serialize_unit(self) -> End {
        Ok(Picked::Value(Value::Null))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> End {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> End {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> End {
        self.enter_if(variant == self.path[0], value).map(|()| Picked::Skipped)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Picked> {
        Ok(Items { picker: self, ahead: self.path[0].parse().map_err(|_| self.no_field())? })
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Members<'a>, Picked> {
        Ok(Members { picker: self, is_struct: length.is_none(), key: String::new() })
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, Picked> {
        Ok(self)
    }
}

impl ser::SerializeStruct for Picker<'_> {
    type Ok = Picked;
    type Error = Picked;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Step {
        self.enter_if(name == self.path[0], value)
    }

    fn skip_field(&mut self, name: Name) -> Step {
        if name == self.path[0] { Err(Picked::Skipped) } else { Ok(()) }
    }

    fn end(self) -> End {
        Ok(self.no_field())
    }
}

struct Items<'a> {
    picker: Picker<'a>,
    /// How many come before the one that is wanted.
    ahead: usize,
}

impl ser::SerializeSeq for Items<'_> {
    type Ok = Picked;
    type Error = Picked;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Step {
        self.picker.enter_if(self.ahead == 0, item).map(|()| self.ahead -= 1)
    }

    fn end(self) -> End {
        Ok(Picked::Value(Value::Null))
    }
}

struct Members<'a> {
    picker: Picker<'a>,
    /// serde writes a struct with flattened fields as a map of unknown length.
    is_struct: bool,
    key: String,
}

impl ser::SerializeMap for Members<'_> {
    type Ok = Picked;
    type Error = Picked;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Step {
        self.key.clear();
        write!(self.key, "{}", Key(key)).map_err(|_| self.picker.no_field())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Step {
        self.picker.enter_if(self.key == self.picker.path[0], value)
    }

    fn end(self) -> End {
        let left = self.picker.path.len();
        Ok(if self.is_struct { Picked::NoExtra { left } } else { Picked::NoKey { left } })
    }
}

struct Key<'a, T: ?Sized>(&'a T);

impl<T: Serialize + ?Sized> Display for Key<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serialize(formatter)
    }
}
