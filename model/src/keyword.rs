//! Enums that travel as one of a few words.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An enum that [`keywords!`] has declared.
pub trait Keyword: Sized + 'static {
    const VARIANTS: &[Self];
}

/// A word that the enum does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} {word:?}")]
pub struct UnknownKeyword {
    pub problem: &'static str,
    pub word: String,
}

/// A keyword as it was written, so that validation can name a wrong one among the other problems.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum MaybeKeyword<K> {
    #[default]
    Unset,
    Known(K),
    Unknown(String),
}

impl<K: Copy> MaybeKeyword<K> {
    pub fn known(&self) -> Option<K> {
        if let Self::Known(keyword) = self { Some(*keyword) } else { None }
    }
}

impl<K: fmt::Display> fmt::Display for MaybeKeyword<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => Ok(()),
            Self::Known(keyword) => keyword.fmt(f),
            Self::Unknown(word) => f.pad(word),
        }
    }
}

impl<K: Serialize> Serialize for MaybeKeyword<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unset => serializer.serialize_str(""),
            Self::Known(keyword) => keyword.serialize(serializer),
            Self::Unknown(word) => serializer.serialize_str(word),
        }
    }
}

impl<'de, K: FromStr> Deserialize<'de> for MaybeKeyword<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?;
        Ok(match word.parse() {
            Ok(keyword) => Self::Known(keyword),
            Err(_) if word.is_empty() => Self::Unset,
            Err(_) => Self::Unknown(word),
        })
    }
}

/// Declares such an enum. The first variant is the default, which empty text also decodes to,
/// since that is how Go writes an unset field. The literal after the name starts the error text.
#[macro_export]
macro_rules! keywords {
    ($($(#[$doc:meta])* $name:ident $problem:literal {
        $(#[$first_doc:meta])* $first:ident = $first_word:literal,
        $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[$first_doc])*
            #[default]
            $first,
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl $crate::Keyword for $name {
            const VARIANTS: &[Self] = &[Self::$first, $(Self::$variant),*];
        }

        impl $crate::schema::FieldType for $name {
            const KIND: $crate::schema::Kind = $crate::schema::Kind::Text;
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownKeyword;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $first_word => Ok(Self::$first),
                    $($word => Ok(Self::$variant),)*
                    _ => Err($crate::UnknownKeyword { problem: $problem, word: word.to_owned() }),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match <String as serde::Deserialize>::deserialize(deserializer)?.as_str() {
                    "" => Ok(Self::default()),
                    word => word.parse().map_err(serde::de::Error::custom),
                }
            }
        }
    )*};
}

pub(crate) use keywords;
