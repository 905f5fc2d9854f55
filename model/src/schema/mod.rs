//! Describes the fields of a job's blocks.
//!
//! Each block is declared once, in `job`, with [`blocks!`]. That gives it a struct and a [`Schema`],
//! which job files, type checks, fixed defaults and diffs all follow.

mod declare;
mod types;

use serde_json::Value;

pub(crate) use self::declare::*;
pub use self::types::FieldType;
use crate::{Extra, Span};

pub trait Block {
    const SCHEMA: Schema;
}

pub struct Schema {
    pub name: &'static str,
    pub fields: &'static [Field],
    /// Makes this field the block's label, whatever its own declaration says.
    pub(crate) labelled_by: Option<&'static str>,
}

impl Schema {
    /// The field that takes the block's label in a job file.
    pub fn label(&self) -> Option<&'static Field> {
        let is_label = |f: &&Field| f.syntax == Syntax::Label || Some(f.name) == self.labelled_by;
        self.fields.iter().find(is_label)
    }

    /// The fields that a job file sets by name, with their keys.
    pub fn keys(&self) -> impl Iterator<Item = (&'static str, &'static Field)> {
        self.fields.iter().filter_map(|field| match field.syntax {
            Syntax::FieldName(key) if Some(field.name) != self.labelled_by => Some((key, field)),
            _ => None,
        })
    }

    /// What the stock CLI sends for an empty block.
    pub fn unset_object(&self) -> Extra {
        self.fields.iter().filter_map(|f| Some((f.api_name.to_owned(), f.unset_value()?))).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Bool,
    Text,
    /// Text of bounded length.
    Name,
    /// A whole number within these inclusive bounds.
    Int(i64, i64),
    /// Nanoseconds in JSON.
    Duration,
    List(&'static Kind),
    /// An object whose keys the user chooses.
    Map(&'static Kind),
    /// An object with known fields. It may have others, which are left alone.
    Block(&'static Schema),
    Any,
}

/// A default value.
#[derive(Clone, Copy)]
pub(crate) enum Preset {
    True,
    Number(i64),
    Seconds(i64),
    Word(&'static str),
    Words(&'static [&'static str]),
    /// A block that has the defaults of its own fields.
    EmptyBlock,
}

impl From<Preset> for Value {
    fn from(preset: Preset) -> Self {
        match preset {
            Preset::True => true.into(),
            Preset::Number(number) => number.into(),
            Preset::Seconds(count) => Span::secs(count).0.into(),
            Preset::Word(word) => word.into(),
            Preset::Words(words) => words.into(),
            Preset::EmptyBlock => Extra::new().into(),
        }
    }
}

/// How a field appears in job files, and in the JSON that the stock CLI makes of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// An attribute or a block of this name.
    FieldName(&'static str),
    Label,
    /// Only in the JSON, where the CLI may or may not check its type.
    Json {
        checked: bool,
    },
    /// In neither.
    Hidden,
}

/// What a server does with a submitted value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnSubmit {
    Checked,
    /// The server sets it when it stores the job.
    Stamped,
    Dropped,
    /// Only job files have the field, so a server treats it as unknown.
    Unknown,
}

#[derive(Clone, Copy)]
enum WhenUnset {
    Zero,
    Null,
    Omitted,
}

/// One field of a block. Its `const` methods are the options of a declaration.
#[derive(Clone, Copy)]
pub struct Field {
    /// In JSON and MessagePack.
    pub name: &'static str,
    pub kind: Kind,
    pub(crate) on_submit: OnSubmit,
    pub(crate) default: Option<Preset>,
    /// Whether zero, `false` and emptiness are values. Otherwise they mean "not set".
    pub(crate) keeps_zero: bool,
    pub(crate) is_always_written: bool,

    pub syntax: Syntax,
    /// The name in the JSON that the stock CLI sends.
    pub api_name: &'static str,
    /// The bounds that a job file itself puts on a number.
    pub file_bounds: (i64, i64),
    when_unset: WhenUnset,
    is_prefilled: bool,

    pub(crate) is_diffed: bool,
    /// What a diff calls one block of this list.
    pub(crate) item_name: &'static str,
    pub(crate) is_diff_key: bool,
}

/// Declares `const fn OPTION(self, ..) -> Self`, which sets some members.
macro_rules! options {
    ($($(#[$doc:meta])* $name:ident($($arg:ident: $type:ty),*) { $($member:ident: $value:expr),+ })*) => {$(
        $(#[$doc])*
        pub(crate) const fn $name(self, $($arg: $type),*) -> Self {
            Self { $($member: $value,)+ ..self }
        }
    )*};
}

impl Field {
    pub(crate) const fn of<T: FieldType>(name: &'static str) -> Self {
        Self {
            name,
            kind: T::KIND,
            on_submit: OnSubmit::Checked,
            default: None,
            keeps_zero: T::KEEPS_ZERO,
            is_always_written: false,
            syntax: Syntax::Hidden,
            api_name: name,
            file_bounds: (i64::MIN, i64::MAX),
            when_unset: if T::KEEPS_ZERO { WhenUnset::Null } else { WhenUnset::Zero },
            is_prefilled: false,
            is_diffed: true,
            item_name: name,
            is_diff_key: false,
        }
    }

    // What servers take and store.
    options! {
        /// Gives the field a value for when it is not set.
        or(preset: Preset) { default: Some(preset) }
        /// Limits the length of text.
        bounded() { kind: Kind::Name }
        range(min: i64, max: i64) { kind: Kind::Int(min, max) }
        /// Overrides the kind that the Rust type implies.
        kind(kind: Kind) { kind: kind }
        /// Zero is a value, and does not ask for the default. An `Option` implies this.
        optional() { keeps_zero: true, when_unset: WhenUnset::Null }
        /// Undoes what an `Option` implies, for a field whose zero is stored only outside jobs.
        zero_is_unset() { keeps_zero: false, when_unset: WhenUnset::Zero }
        /// The field is encoded even when it is zero.
        always() { is_always_written: true }
        /// The field is never taken from the user.
        dropped() { on_submit: OnSubmit::Dropped }
        /// The server sets the field when it stores the job.
        stamped() { on_submit: OnSubmit::Stamped, kind: Kind::Any, is_diffed: false }
    }

    // Job files.
    options! {
        hcl(key: &'static str) { syntax: Syntax::FieldName(key) }
        label() { syntax: Syntax::Label }
        /// The CLI's JSON has the field, though HCL cannot set it.
        api() { syntax: Syntax::Json { checked: false } }
        /// Like `api`, and the CLI checks its type.
        api_checked() { syntax: Syntax::Json { checked: true } }
        api_name(name: &'static str) { api_name: name }
        /// Servers do not know the field.
        file_only() { on_submit: OnSubmit::Unknown }
        /// The parser turns the field into others, so it never reaches the JSON.
        shorthand() { on_submit: OnSubmit::Unknown, when_unset: WhenUnset::Omitted }
        file_range(min: i64, max: i64) { file_bounds: (min, max) }
        /// The CLI sends `null` if the field is not set, in place of zero.
        null() { when_unset: WhenUnset::Null }
        /// The CLI leaves the field out if it is not set.
        omitted() { when_unset: WhenUnset::Omitted }
        /// The CLI itself fills in the default, or else zero, as it reads HCL.
        prefilled() { is_prefilled: true, when_unset: WhenUnset::Null }
    }

    // Diffs.
    options! {
        no_diff() { is_diffed: false }
        /// Names one block of this list.
        item(name: &'static str) { item_name: name }
        /// Blocks in a list are matched across versions by this field. Without one, a block is
        /// never edited, only deleted and added.
        diff_key() { is_diff_key: true }
    }

    /// What the stock CLI sends if the field is not set, or `None` if it leaves the field out.
    fn unset_value(&self) -> Option<Value> {
        match (self.syntax, self.when_unset) {
            (Syntax::Hidden, _) | (_, WhenUnset::Omitted) => None,
            (_, WhenUnset::Null) => Some(Value::Null),
            (_, WhenUnset::Zero) => Some(self.scalar_zero().unwrap_or_default()),
        }
    }

    /// What the stock CLI fills in if an HCL block does not set the field.
    pub fn prefilled_value(&self) -> Option<Value> {
        let zero = || self.scalar_zero().unwrap_or(Value::Array(Vec::new()));
        self.is_prefilled.then(|| self.default.map_or_else(zero, Value::from))
    }

    fn scalar_zero(&self) -> Option<Value> {
        match self.kind {
            Kind::Bool => Some(false.into()),
            Kind::Text | Kind::Name => Some("".into()),
            Kind::Int(..) | Kind::Duration => Some(0.into()),
            Kind::List(_) | Kind::Map(_) | Kind::Block(_) | Kind::Any => None,
        }
    }
}
