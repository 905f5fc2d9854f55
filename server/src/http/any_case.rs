//! Go matches a JSON field's name in any case, and scripts rely on it. Were `drainspec` passed
//! over, an order to drain would call the drain off.

use drover_model::{drop_nulls, is_unset};
use drover_rpc::Error;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::{Value, json};

/// Takes `null` for "not set". A struct that flattens another does not tell its names, and needs
/// [`respell`] first.
pub fn decode<T: DeserializeOwned>(mut body: Value) -> Result<T, Error> {
    drop_nulls(&mut body);
    serde_path_to_error::deserialize(AnyCase(body)).map_err(Error::invalid)
}

/// Like [`decode`], for settings. One that `T` would drop, as from a newer tool, is refused.
pub fn decode_whole<T: DeserializeOwned + Serialize>(body: Value) -> Result<T, Error> {
    let decoded: T = decode(body.clone())?;
    refuse_dropped(&body, &decoded).map(|()| decoded)
}

pub fn refuse_dropped(sent: &Value, kept: &impl Serialize) -> Result<(), Error> {
    first_dropped(sent, &json!(kept)).map_or(Ok(()), |name| {
        Err(Error::invalid(format_args!("Drover has no setting {name:.64?}")))
    })
}

fn first_dropped<'a>(sent: &'a Value, kept: &Value) -> Option<&'a str> {
    if let Some((sent, kept)) = sent.as_array().zip(kept.as_array()) {
        return sent.iter().zip(kept).find_map(|(sent, kept)| first_dropped(sent, kept));
    }
    // Nomad adds a hash to what it stores, which comes back in an object that was read from it.
    let mut set =
        sent.as_object()?.iter().filter(|(name, value)| *name != "Hash" && !is_unset(value));
    set.find_map(|(name, value)| {
        match kept.as_object()?.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, kept)) => first_dropped(value, kept),
            // A block with nothing set is not written, so name what was meant to be set in it.
            None => first_dropped(value, &json!({})).or(Some(&**name)),
        }
    })
}

/// Gives an object's members these spellings.
pub fn respell(object: &mut Value, names: &[&str]) {
    let Value::Object(members) = object else { return };
    for name in names {
        if !members.contains_key(*name)
            && let Some(given) = members.keys().find(|it| it.eq_ignore_ascii_case(name)).cloned()
            && let Some(member) = members.remove(&given)
        {
            members.insert((*name).to_owned(), member);
        }
    }
}

struct AnyCase(Value);

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for AnyCase {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        match self.0 {
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor)
            }
            Value::Object(members) => {
                let members = members.into_iter().map(|(name, it)| (Self(name.into()), Self(it)));
                MapDeserializer::new(members).deserialize_any(visitor)
            }
            plain => plain.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        fields: Names,
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        respell(&mut self.0, fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, serde_json::Error> for AnyCase {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
