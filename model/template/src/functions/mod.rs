//! Every function that a template may call. What is piped in is the last argument.

mod common;
mod format;
mod logic;
mod text;
mod yaml;

use std::cmp::Ordering;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use drover_model::WorkerFeature;
use sha2::{Digest, Sha256};

use self::logic::{arithmetic, contains, order};
pub use self::text::regex;
use self::text::{of_one, of_two};
use crate::value::Value;
use crate::{Context, cluster, consul, vault};

pub type Outcome = Result<Value, String>;
pub type Function = fn(&mut Context, &[Value]) -> Outcome;
pub type Finder = fn(&str) -> Option<Function>;

/// Finds a function of a worker that has every feature but `lacking`.
pub fn find_unless(lacking: Option<WorkerFeature>, name: &str) -> Option<Function> {
    let optional: [(_, Finder); 3] = [
        (WorkerFeature::Consul, consul::find),
        (WorkerFeature::Vault, vault::find),
        (WorkerFeature::CommonTemplateFunctions, common::find),
    ];
    let mut present = optional.into_iter().filter(|(feature, _)| Some(*feature) != lacking);
    find(name).or_else(|| present.find_map(|(_, find)| find(name)))
}

/// The functions that every built-in worker has.
#[rustfmt::skip]
pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "nomadVar" => cluster::variable,
        "nomadVarExists" => cluster::variable_exists,
        "nomadVarList" => |context, it| cluster::variables(context, it, false),
        "nomadVarListSafe" => |context, it| cluster::variables(context, it, true),
        "nomadService" => cluster::service,
        "nomadServices" => cluster::services,

        "env" => |context, it| of_one(it, |name| Ok((context.inputs.env)(name).unwrap_or_default())),
        "envOrDefault" => |context, it| of_two(it, |name, or| (context.inputs.env)(name).unwrap_or(or.into())),
        "mustEnv" => |context, it| of_one(it, |name| {
            let value = (context.inputs.env)(name).filter(|value| !value.is_empty());
            value.ok_or_else(|| format!("required environment variable {name} is empty"))
        }),

        "not" => |_, it| exactly(it).map(|[value]| Value::Bool(!value.is_true())),
        "eq" => |_, it| logic::equals_any(it).map(Value::Bool),
        "ne" => |_, it| logic::equals_any(exactly::<2>(it)?).map(|equal| Value::Bool(!equal)),
        "lt" => |_, it| order(it, Ordering::is_lt),
        "le" => |_, it| order(it, Ordering::is_le),
        "gt" => |_, it| order(it, Ordering::is_gt),
        "ge" => |_, it| order(it, Ordering::is_ge),
        "len" => |_, it| logic::length(it),
        "index" => |_, it| logic::index(it),
        "slice" => |_, it| logic::slice(it),
        "loop" => |_, it| logic::count(it),
        "contains" => |_, it| exactly(it).and_then(|[part, whole]| contains(whole, part)),
        "in" => |_, it| exactly(it).and_then(|[whole, part]| contains(whole, part)),
        "sprig_default" => |_, it| exactly(it).map(|[or, value]| if value.is_true() { value } else { or }.clone()),

        "add" => |_, it| arithmetic(it, i64::checked_add, |a, b| a + b),
        "subtract" => |_, it| arithmetic(it, i64::checked_sub, |a, b| a - b),
        "multiply" => |_, it| arithmetic(it, i64::checked_mul, |a, b| a * b),
        "divide" => |_, it| arithmetic(it, i64::checked_div, |a, b| a / b),
        "modulo" => |_, it| arithmetic(it, i64::checked_rem, |a, b| a % b),
        "minimum" => |_, it| arithmetic(it, |a, b| Some(a.min(b)), f64::min),
        "maximum" => |_, it| arithmetic(it, |a, b| Some(a.max(b)), f64::max),

        "print" => |_, it| format::print(it, false).map(Value::from),
        "println" => |_, it| format::print(it, true).map(|line| (line + "\n").into()),
        "printf" => |_, it| format::printf(it),
        "toJSON" => |_, it| format::json(it, serde_json::to_string, true),
        "toJSONPretty" => |_, it| format::json(it, serde_json::to_string_pretty, true),
        "toUnescapedJSON" => |_, it| format::json(it, serde_json::to_string, false),
        "toUnescapedJSONPretty" => |_, it| format::json(it, serde_json::to_string_pretty, false),
        "parseJSON" => |context, it| of_one(it, |text| text::parse_json(context, text)),
        "parseBool" => |_, it| of_one(it, text::parse_bool),
        "parseInt" => |_, it| of_one(it, text::parse_number::<i64>),
        "parseFloat" => |_, it| of_one(it, |text| text::parse_number(text).map(Value::Float)),

        "toUpper" => |_, it| of_one(it, |text| Ok(text.to_uppercase())),
        "toLower" => |_, it| of_one(it, |text| Ok(text.to_lowercase())),
        "trimSpace" => |_, it| of_one(it, |text| Ok(text.trim().to_owned())),
        "trimPrefix" => |_, it| of_two(it, |part, text| text.strip_prefix(part).unwrap_or(text).to_owned()),
        "trimSuffix" => |_, it| of_two(it, |part, text| text.strip_suffix(part).unwrap_or(text).to_owned()),
        "split" => text::split,
        "join" => |_, it| text::join(it),
        "indent" => |_, it| text::indent(it),
        "replaceAll" => |_, it| text::replace(it),
        "regexMatch" => text::matches,
        "regexReplaceAll" => text::replace_matches,
        "base64Encode" => |_, it| of_one(it, |text| Ok(BASE64_STANDARD.encode(text))),
        "base64URLEncode" => |_, it| of_one(it, |text| Ok(BASE64_URL_SAFE.encode(text))),
        "base64Decode" => |_, it| of_one(it, |text| text::decode(&BASE64_STANDARD, text)),
        "base64URLDecode" => |_, it| of_one(it, |text| text::decode(&BASE64_URL_SAFE, text)),
        "sha256Hex" => |_, it| of_one(it, |text| Ok(format!("{:x}", Sha256::digest(text)))),
        _ => return None,
    })
}

pub fn exactly<const N: usize>(arguments: &[Value]) -> Result<&[Value; N], String> {
    arguments.try_into().map_err(|_| format!("takes {N} arguments, not {}", arguments.len()))
}
