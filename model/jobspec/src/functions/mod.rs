//! The functions that job files can call.

mod collections;
mod crypto;
mod csv;
mod encoding;
mod files;
mod format;
mod network;
mod numbers;
mod text;
mod time;
mod yaml_decode;
mod yaml_encode;

use std::ops::RangeInclusive;
use std::path::Path;

use super::budget::Budget;
use super::value::Value;
use drover_source::suggestion;

type Outcome = Result<Value, String>;

/// A name, how many arguments it takes, and its body, which may index that many.
type Function = (&'static str, RangeInclusive<usize>, fn(&mut Call) -> Outcome);

const MANY: usize = usize::MAX;

const TABLES: [&[Function]; 12] = [
    collections::FUNCTIONS,
    crypto::FUNCTIONS,
    csv::FUNCTIONS,
    encoding::FUNCTIONS,
    files::FUNCTIONS,
    format::FUNCTIONS,
    network::FUNCTIONS,
    numbers::FUNCTIONS,
    text::FUNCTIONS,
    time::FUNCTIONS,
    yaml_decode::FUNCTIONS,
    yaml_encode::FUNCTIONS,
];

pub(super) struct Call<'a> {
    pub args: &'a [Value],
    /// A function whose result can dwarf its arguments pays before it builds that result.
    pub budget: &'a mut Budget,
    pub base_dir: Option<&'a Path>,
}

impl Call<'_> {
    fn text(&self, position: usize) -> Result<String, String> {
        self.args[position].text()
    }

    fn count(&self, position: usize) -> Result<usize, String> {
        let arg = &self.args[position];
        arg.whole()?.try_into().map_err(|_| arg.mismatch("0 or more"))
    }
}

pub(super) fn call(name: &str, mut call: Call) -> Outcome {
    let all = || TABLES.into_iter().flatten();
    let Some((_, arity, body)) = all().find(|(known, ..)| *known == name) else {
        let hint = suggestion(name, all().map(|&(known, ..)| known));
        return Err(format!("unknown function {name:?}{hint}"));
    };
    if !arity.contains(&call.args.len()) {
        let expected = match (arity.start(), arity.end()) {
            (least, &MANY) => format!("{least} or more"),
            (least, most) if least == most => least.to_string(),
            (least, most) => format!("{least} to {most}"),
        };
        return Err(format!("{name} takes {expected} argument(s), not {}", call.args.len()));
    }
    body(&mut call).map_err(|why| format!("{name}: {why}"))
}
