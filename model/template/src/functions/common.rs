//! The functions of a worker that has the feature "common template functions".

use md5::{Digest, Md5};

use super::logic::contains;
use super::text::{self, of_one, of_two};
use super::{Function, Outcome, exactly, yaml};
use crate::value::Value;
use crate::{Context, Query, sockaddr};

/// The parts of Go's reference time, longest first, with the same in `strftime`'s terms.
#[rustfmt::skip]
const LAYOUT: [(&str, &str); 16] = [
    ("January", "%B"), ("Monday", "%A"), ("Z07:00", "Z"), ("-07:00", "%:z"), ("-0700", "%z"),
    ("2006", "%Y"), ("Jan", "%b"), ("Mon", "%a"), ("MST", "UTC"), ("01", "%m"), ("02", "%d"),
    ("15", "%H"), ("04", "%M"), ("05", "%S"), ("06", "%y"), ("%", "%%"),
];

#[rustfmt::skip]
pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "sockaddr" => sockaddr::evaluate,
        "timestamp" => timestamp,
        "file" => file,
        "toYAML" => |_, it| yaml::to_yaml(it),
        "toTitle" | "sprig_title" => |_, it| of_one(it, |text| Ok(title(text))),
        "md5sum" => |_, it| of_one(it, |text| Ok(format!("{:x}", Md5::digest(text)))),
        "parseUint" => |_, it| of_one(it, |text| {
            i64::try_from(text::parse_number::<u64>(text)?).map_err(|error| error.to_string())
        }),
        "containsAll" => |_, it| found(it).map(|found| found.iter().all(Value::is_true).into()),
        "containsAny" => |_, it| found(it).map(|found| found.iter().any(Value::is_true).into()),
        "containsNone" => |_, it| found(it).map(|found| (!found.iter().any(Value::is_true)).into()),
        "containsNotAll" => |_, it| found(it).map(|found| (!found.iter().all(Value::is_true)).into()),
        "sprig_contains" => |_, it| of_two(it, |part, text| text.contains(part)),
        "sprig_hasPrefix" => |_, it| of_two(it, |part, text| text.starts_with(part)),
        "sprig_hasSuffix" => |_, it| of_two(it, |part, text| text.ends_with(part)),
        "sprig_empty" => |_, it| exactly(it).map(|[value]| Value::Bool(!value.is_true())),
        "sprig_ternary" => |_, it| exactly(it).map(|[yes, no, test]| if test.is_true() { yes } else { no }.clone()),
        "sprig_upper" => return super::find("toUpper"),
        "sprig_lower" => return super::find("toLower"),
        "sprig_trim" => return super::find("trimSpace"),
        "sprig_trimPrefix" => return super::find("trimPrefix"),
        "sprig_trimSuffix" => return super::find("trimSuffix"),
        "sprig_replace" => return super::find("replaceAll"),
        "sprig_b64enc" => return super::find("base64Encode"),
        "sprig_b64dec" => return super::find("base64Decode"),
        "sprig_sha256sum" => return super::find("sha256Hex"),
        "sprig_toJson" => return super::find("toJSON"),
        _ => return None,
    })
}

fn file(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [path] = exactly(arguments)?;
    let content = context.json(Query::File { path: path.text()?.trim().to_owned() })?;
    Ok(content.as_str().unwrap_or_default().into())
}

/// Whether each item of the first argument is in the second.
fn found(arguments: &[Value]) -> Result<Vec<Value>, String> {
    const MAX_PAIRS: usize = 1 << 20;
    let [parts, whole] = exactly(arguments)?;
    if parts.items()?.len().saturating_mul(whole.items()?.len()) > MAX_PAIRS {
        return Err(format!("compares {MAX_PAIRS} pairs at most"));
    }
    parts.items()?.iter().map(|part| contains(whole, part)).collect()
}

fn title(text: &str) -> String {
    let mut titled = String::new();
    for word in text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let mut chars = word.chars();
        titled.extend(chars.next().into_iter().flat_map(char::to_uppercase).chain(chars));
    }
    titled
}

fn timestamp(context: &mut Context, arguments: &[Value]) -> Outcome {
    let seconds = context.inputs.now.unix_secs();
    let mut layout = match arguments {
        [] => "2006-01-02T15:04:05Z07:00",
        given => exactly::<1>(given)?[0].text()?,
    };
    if layout == "unix" {
        return Ok(seconds.to_string().into());
    }
    let mut format = String::new();
    while let Some(next) = layout.chars().next() {
        let plain = &layout[..next.len_utf8()];
        let known = LAYOUT.into_iter().find(|(part, _)| layout.starts_with(part));
        if known.is_none() && matches!(next, '1'..='5') {
            return Err("the layout has a part that the built-in worker does not know".to_owned());
        }
        let (part, meaning) = known.unwrap_or((plain, plain));
        format += meaning;
        layout = &layout[part.len()..];
    }
    let time = jiff::Timestamp::from_second(seconds).map_err(|error| error.to_string())?;
    jiff::fmt::strtime::format(format, time).map(Value::from).map_err(|error| error.to_string())
}
