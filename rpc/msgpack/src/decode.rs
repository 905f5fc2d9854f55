//! The reader as serde wants it.
//!
//! Each method calls the visitor only in the ways that its type can take. A decoder that offers
//! every visitor every kind of value makes the server several times slower to compile.

use std::borrow::Cow;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};

use crate::reader::{MAX_DEPTH, Reader, Value};
use crate::{Dialect, Error};

/// Decodes the value that starts `bytes`. A struct has to be a map.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8], dialect: Dialect) -> Result<T, Error> {
    T::deserialize(&mut Reader::new(bytes, dialect))
}

/// Decodes what `rmp_serde` wrote, in which nil is a value and text is UTF-8.
pub fn decode_exact<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH.into());
    T::deserialize(&mut reader).map_err(|error| Error::new(&error))
}

impl<'a> Reader<'a> {
    fn elements<V: Visitor<'a>>(&mut self, length: u32, visitor: V) -> Result<V::Value, Error> {
        let mut elements = Elements { reader: self, length, taken: 0 };
        let value = visitor.visit_seq(&mut elements)?;
        elements.reader.leave(length - elements.taken)?;
        Ok(value)
    }

    fn entries<V: Visitor<'a>>(&mut self, left: u32, visitor: V) -> Result<V::Value, Error> {
        let mut entries = Entries { reader: self, left, name: &[] };
        let value = visitor.visit_map(&mut entries)?;
        entries.reader.leave(entries.left)?;
        Ok(value)
    }
}

macro_rules! alike {
    ($model:ident: $($method:ident($($unused:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Error> {
            self.$model(visitor)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value()? {
            Value::Nil => visitor.visit_unit(),
            Value::Bool(it) => visitor.visit_bool(it),
            Value::Unsigned(it) => visitor.visit_u64(it),
            Value::Signed(it) => visitor.visit_i64(it),
            Value::Float(it) => visitor.visit_f64(it),
            Value::Text(Cow::Borrowed(it)) => visitor.visit_borrowed_str(it),
            Value::Text(Cow::Owned(it)) => visitor.visit_string(it),
            Value::Bytes(it) => visitor.visit_borrowed_bytes(it),
            Value::Array(length) => self.enter().and_then(|()| self.elements(length, visitor)),
            Value::Map(length) => self.enter().and_then(|()| self.entries(length, visitor)),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value()? {
            Value::Bool(it) => visitor.visit_bool(it),
            other => Err(other.is_not(&visitor)),
        }
    }

    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value()? {
            Value::Unsigned(it) => visitor.visit_u64(it),
            Value::Signed(it) => visitor.visit_i64(it),
            Value::Float(it) => visitor.visit_f64(it),
            other => Err(other.is_not(&visitor)),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text(&visitor)? {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_str(&text),
        }
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let bytes = self.bytes(&visitor)?;
        visitor.visit_borrowed_bytes(bytes)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_nil() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value()? {
            Value::Nil | Value::Array(0) => visitor.visit_unit(),
            other => Err(other.is_not(&visitor)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let length = self.array(&visitor)?;
        self.elements(length, visitor)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let length = self.map(&visitor)?;
        self.entries(length, visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let has_value = self.variant()?;
        let value = visitor.visit_enum(Variant { reader: self, has_value })?;
        if has_value {
            self.leave(0)?;
        }
        Ok(value)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.skip()?;
        visitor.visit_unit()
    }

    alike!(deserialize_u64: deserialize_u8() deserialize_u16() deserialize_u32() deserialize_i8()
        deserialize_i16() deserialize_i32() deserialize_i64() deserialize_f32() deserialize_f64());
    alike!(deserialize_str: deserialize_char() deserialize_string() deserialize_identifier());
    alike!(deserialize_bytes: deserialize_byte_buf());
    alike!(deserialize_unit: deserialize_unit_struct(&'static str));
    alike!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    alike!(deserialize_map: deserialize_struct(&'static str, Names));
}

struct Elements<'r, 'a> {
    reader: &'r mut Reader<'a>,
    length: u32,
    taken: u32,
}

impl<'a> SeqAccess<'a> for Elements<'_, 'a> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        if self.taken == self.length {
            return Ok(None);
        }
        self.taken += 1;
        self.reader.field = &[];
        match seed.deserialize(&mut *self.reader) {
            Ok(element) => Ok(Some(element)),
            Err(error) => Err(error.in_element(self.taken - 1)),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some((self.length - self.taken) as usize)
    }
}

struct Entries<'r, 'a> {
    reader: &'r mut Reader<'a>,
    left: u32,
    name: &'a [u8],
}

impl<'a> MapAccess<'a> for Entries<'_, 'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some(name) = self.reader.next_entry(&mut self.left) else { return Ok(None) };
        self.name = name;
        self.reader.field = &[];
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        self.reader.field = self.name;
        match seed.deserialize(&mut *self.reader) {
            Err(error) => Err(error.in_field(self.name)),
            value => value,
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left as usize)
    }
}

/// A variant is its name, or a map from its name to its value.
struct Variant<'r, 'a> {
    reader: &'r mut Reader<'a>,
    has_value: bool,
}

impl<'r, 'a> Variant<'r, 'a> {
    fn value(self) -> Result<&'r mut Reader<'a>, Error> {
        self.has_value
            .then_some(self.reader)
            .ok_or_else(|| Error::new(&"a variant lacks its value"))
    }
}

impl<'a> EnumAccess<'a> for Variant<'_, 'a> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'a>>(self, seed: V) -> Result<(V::Value, Self), Error> {
        Ok((seed.deserialize(&mut *self.reader)?, self))
    }
}

impl<'a> VariantAccess<'a> for Variant<'_, 'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        if self.has_value { self.reader.skip() } else { Ok(()) }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'a>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(self.value()?)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.value()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'a>>(self, _: Names, visitor: V) -> Result<V::Value, Error> {
        self.value()?.deserialize_map(visitor)
    }
}
