//! The macros that declare a job's blocks.

use std::borrow::Cow;

use serde::Deserialize;

use super::{FieldType, Kind};

/// The bounds of a count. Such a field is an `i64` if an import may have stored any number in it.
pub const COUNT: Kind = u32::KIND;
/// The bounds of an amount of a resource, so that sums of them fit in 64 bits.
pub const AMOUNT: Kind = i32::KIND;
pub const NAMES: Kind = Kind::List(&Kind::Name);

/// Declares blocks that keep unknown fields in `extra`, and pass them on to clients.
///
/// A field is `name: Type as "WireName", OPTION, ..;` where each option is a method of
/// [`super::Field`]. A field that is zero is not encoded, unless it has the option `always`. Fields
/// are encoded in the order of their declaration. `input { .. }` lists the fields that a job file or
/// a request may have and that the struct lacks. Intake removes most of them. Those of Nomad 2.0
/// stay in `extra`, since version 1 stored them there unchecked, and any value must still decode.
macro_rules! blocks {
    ($($(#[$doc:meta])* pub struct $name:ident {
        $($(#[$attr:meta])* $field:ident: $type:ty as $wire:literal
            $(, $option:ident $(($($arg:expr),*))?)*;)*
    } $(input $input:tt)?)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$attr])* pub $field: $type,)*
            /// The fields that Drover does not know.
            pub extra: $crate::Extra,
        }

        $crate::schema::impl_block!(
            $name { $($type as $wire $(, $option $(($($arg),*))?)*;)* } $($input)?
        );

        // `#[serde(flatten)]` would buffer every block, both to encode it and to decode it.
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                $(
                    let is_always_written = const {
                        $crate::schema::Field::of::<$type>($wire) $(.$option($($($arg),*)?))*
                            .is_always_written
                    };
                    let $field = (is_always_written || self.$field != <$type>::default())
                        .then_some(&self.$field);
                )*
                let length = self.extra.len() $(+ usize::from($field.is_some()))*;
                let mut map = serializer.serialize_map(Some(length))?;
                $(if let Some(value) = $field {
                    map.serialize_entry($wire, value)?;
                })*
                self.extra.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
                map.end()
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Visitor;

                impl<'de> serde::de::Visitor<'de> for Visitor {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str(concat!("struct ", stringify!($name)))
                    }

                    fn visit_map<A>(self, mut map: A) -> Result<$name, A::Error>
                    where
                        A: serde::de::MapAccess<'de>,
                    {
                        let mut block = $name::default();
                        while let Some($crate::schema::FieldName(key)) = map.next_key()? {
                            match &*key {
                                $($wire => block.$field = map.next_value()?,)*
                                _ => drop(block.extra.insert(key.into_owned(), map.next_value()?)),
                            }
                        }
                        Ok(block)
                    }
                }

                deserializer.deserialize_map(Visitor)
            }
        }
    )*};
}

/// Like [`blocks!`], for small blocks that drop unknown fields and encode every known one.
macro_rules! closed_blocks {
    ($($(#[$doc:meta])* pub struct $name:ident {
        $($(#[$attr:meta])* $field:ident: $type:ty as $wire:literal
            $(, $option:ident $(($($arg:expr),*))?)*;)*
    } $(input $input:tt)?)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$doc])*
        #[serde(default)]
        pub struct $name {
            $($(#[$attr])* #[serde(rename = $wire)] pub $field: $type,)*
        }

        $crate::schema::impl_block!(
            $name { $($type as $wire $(, $option $(($($arg),*))?)*;)* } $($input)?
        );
    )*};
}

macro_rules! impl_block {
    ($name:ident $({ $($type:ty as $wire:literal $(, $option:ident $(($($arg:expr),*))?)*;)* })+) => {
        impl $crate::schema::Block for $name {
            const SCHEMA: $crate::schema::Schema = $crate::schema::Schema {
                name: stringify!($name),
                fields: &[$($(
                    $crate::schema::Field::of::<$type>($wire) $(.$option($($($arg),*)?))*,
                )*)+],
                labelled_by: None,
            };
        }

        impl $crate::schema::FieldType for $name {
            const KIND: $crate::schema::Kind =
                $crate::schema::Kind::Block(&<Self as $crate::schema::Block>::SCHEMA);
        }
    };
}

pub(crate) use {blocks, closed_blocks, impl_block};

/// A field's name, which is borrowed from the input where that is possible.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct FieldName<'a>(#[serde(borrow)] pub Cow<'a, str>);
