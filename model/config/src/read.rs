//! Applies one entry of a file to the configuration, as the table of settings directs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use drover_model::{Region, SchedulerAlgorithm, Span, TlsVersion, TokenSecret};

use super::{AgentConfig, Enforcement, Loaded, LogLevel};
use crate::hcl1::{Entry, Value};
use drover_source::{Error, suggestion};

/// An error completes a sentence that starts with the setting's name.
pub(super) type Outcome = Result<(), String>;

pub(super) struct Section {
    pub honoured: &'static [(&'static str, Setting)],
    pub unused: Unused,
}

pub(super) enum Setting {
    Set(fn(&mut AgentConfig, &Value) -> Outcome),
    Block(&'static Section),
    /// A block that turns something on by being there, however empty.
    Switch(fn(&mut AgentConfig), &'static Section),
    /// A block under a name of the user's choosing.
    Labelled(&'static Section),
}

/// The keys of a section that are Nomad's, and that Drover has no use for.
pub(super) enum Unused {
    /// Separated by spaces.
    Keys(&'static str),
    /// The keys are free-form, so none can be called misspelt.
    AllOthers,
}

pub(super) fn apply(
    loaded: &mut Loaded,
    file: &str,
    section: &Section,
    prefix: &str,
    entry: &Entry,
) -> Result<(), Error> {
    let name = format!("{prefix}{}", entry.key);
    let invalid = |why| Error::at(file, entry.line, format!("{name} {why}"));
    let is_key = |key: &str| key.eq_ignore_ascii_case(&entry.key);
    match (section.honoured.iter().find(|(key, _)| is_key(key)), &section.unused) {
        (Some((_, Setting::Set(set))), _) => set(&mut loaded.config, &entry.value).map_err(invalid),
        (Some((_, setting @ (Setting::Block(inner) | Setting::Switch(_, inner)))), _) => {
            if let Setting::Switch(turn_on, _) = setting {
                turn_on(&mut loaded.config);
            }
            let prefix = format!("{name}.");
            let entries = entry.value.entries().map_err(invalid)?;
            entries.into_iter().try_for_each(|entry| apply(loaded, file, inner, &prefix, entry))
        }
        (Some((_, Setting::Labelled(inner))), _) => {
            let prefix = format!("{name}.");
            entry.value.entries().map_err(invalid)?.into_iter().try_for_each(|labelled| {
                let entries = labelled.value.entries().map_err(invalid)?;
                entries.into_iter().try_for_each(|entry| apply(loaded, file, inner, &prefix, entry))
            })
        }
        (None, Unused::Keys(unused)) if !unused.split_whitespace().any(is_key) => {
            let honoured = section.honoured.iter().map(|&(key, _)| key);
            let hint = suggestion(&entry.key, honoured.chain(unused.split_whitespace()));
            Err(Error::at(file, entry.line, format!("unknown setting {name:?}{hint}")))
        }
        (None, _) => {
            loaded.warnings.push(format!("{file}:{}: {name} has no effect in Drover", entry.line));
            Ok(())
        }
    }
}

/// A field that a later file's value merges into.
pub(super) trait Field {
    fn absorb(&mut self, value: &Value) -> Outcome;
}

macro_rules! numbers {
    ($($number:ty: $expected:literal,)*) => {$(
        impl Field for $number {
            fn absorb(&mut self, value: &Value) -> Outcome {
                *self = value.number($expected)?;
                Ok(())
            }
        }
    )*};
}

numbers! {
    u8: "a percentage without the % sign",
    u16: "a port number up to 65535",
    u32: "a whole number, 0 or more",
    u64: "a whole number, 0 or more",
    usize: "a whole number, 0 or more",
    f64: "a number",
}

/// For types written as text. Empty text leaves the earlier value, as it does in Nomad.
macro_rules! texts {
    ($($type:ty: $read:expr,)*) => {$(
        impl Field for $type {
            fn absorb(&mut self, value: &Value) -> Outcome {
                let read: fn(&str) -> Result<Self, String> = $read;
                match value.text()? {
                    "" => Ok(()),
                    text => read(text).map(|value| *self = value),
                }
            }
        }
    )*};
}

texts! {
    String: |text| Ok(text.into()),
    PathBuf: |text| Ok(text.into()),
    Region: |text| Ok(text.into()),
    LogLevel: str::parse,
    TokenSecret: |text| text.parse().map_err(|_| "must be the secret ID of a token".to_owned()),
    Enforcement: |text| match text {
        "none" => Ok(Self::None),
        "warn" => Ok(Self::Warn),
        "strict" => Ok(Self::Strict),
        _ => Err(format!("must be none, warn or strict, not {text:?}")),
    },
    Duration: |text| match text.parse() {
        Ok(span) if span >= Span::ZERO => Ok(Span::to_std(span)),
        _ => Err(format!(r#"must be a duration such as "30s" or "1h30m", not {text:?}"#)),
    },
    TlsVersion: |text| match text {
        "tls12" => Ok(Self::V1_2),
        "tls13" => Ok(Self::V1_3),
        _ => Err(format!("must be tls12 or tls13, not {text:?}")),
    },
    SchedulerAlgorithm: |text| match text {
        "binpack" => Ok(Self::Binpack),
        "spread" => Ok(Self::Spread),
        _ => Err(format!("must be binpack or spread, not {text:?}")),
    },
}

impl Field for bool {
    fn absorb(&mut self, value: &Value) -> Outcome {
        *self = value.boolean()?;
        Ok(())
    }
}

impl<T: Field + Default> Field for Option<T> {
    fn absorb(&mut self, value: &Value) -> Outcome {
        if value.text()?.is_empty() {
            return Ok(());
        }
        self.get_or_insert_default().absorb(value)
    }
}

impl Field for BTreeMap<String, String> {
    fn absorb(&mut self, value: &Value) -> Outcome {
        for Entry { key, value, .. } in value.entries()? {
            let text = value.text().map_err(|why| format!("key {key:?} {why}"))?;
            self.insert(key.clone(), text.to_owned());
        }
        Ok(())
    }
}
