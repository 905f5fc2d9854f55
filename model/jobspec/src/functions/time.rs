//! Functions on timestamps, which are text by RFC 3339.

use drover_model::Span;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ZonedDateTime};

use super::{Call, Function, Outcome};

pub(super) const FUNCTIONS: &[Function] =
    &[("formatdate", 2..=2, formatdate), ("timeadd", 2..=2, timeadd)];

/// Each verb of `formatdate` but the zone's, as `strftime` writes it.
#[rustfmt::skip]
const VERBS: [(&str, &str); 22] = [
    ("YYYY", "%Y"), ("YY", "%y"), ("MMMM", "%B"), ("MMM", "%b"), ("MM", "%m"), ("M", "%-m"),
    ("DD", "%d"), ("D", "%-d"), ("EEEE", "%A"), ("EEE", "%a"), ("hh", "%H"), ("h", "%-H"),
    ("HH", "%I"), ("H", "%-I"), ("AA", "%p"), ("aa", "%P"), ("mm", "%M"), ("m", "%-M"),
    ("ss", "%S"), ("s", "%-S"), ("ZZZZZ", "%:z"), ("ZZZZ", "%z"),
];

fn timestamp(call: &Call, position: usize) -> Result<ZonedDateTime, String> {
    let text = call.text(position)?;
    let text = text.strip_suffix('Z').map_or(text.clone(), |rest| format!("{rest}+00:00"));
    let parsed = ZonedDateTime::strptime("%Y-%m-%dT%H:%M:%S%.f%:z", text);
    parsed.map_err(|_| call.args[position].mismatch("a time such as 2027-01-31T09:30:00Z"))
}

fn write(time: &ZonedDateTime, format: &str) -> Result<String, String> {
    strtime::format(format, time).map_err(|error| error.to_string())
}

/// To the second.
pub(super) fn rfc3339(time: &ZonedDateTime) -> Result<String, String> {
    Ok(write(time, "%Y-%m-%dT%H:%M:%S")? + &verb(time, "Z")?)
}

/// Reads one of the forms in which YAML writes a time.
pub(super) fn from_yaml(text: &str) -> Option<ZonedDateTime> {
    let has_year = text.get(..5).is_some_and(|start| start.ends_with('-'));
    let text = Some(text).filter(|_| has_year && text.starts_with(|c: char| c.is_ascii_digit()))?;
    let text = text.replace('t', "T").replace('Z', "+00:00");
    let plain = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d"].into_iter().find_map(|format| {
        jiff::civil::DateTime::strptime(format, &text).ok()?.to_zoned_datetime(TimeZone::UTC).ok()
    });
    plain.or_else(|| ZonedDateTime::strptime("%Y-%m-%dT%H:%M:%S%.f%:z", &text).ok())
}

fn timeadd(call: &mut Call) -> Outcome {
    let span = call.text(1)?.parse::<Span>();
    let span = span.map_err(|_| call.args[1].mismatch(r#"a duration such as "30s""#))?;
    let later = timestamp(call, 0)?.checked_add(SignedDuration::from_nanos(span.0));
    Ok(rfc3339(&later.map_err(|error| error.to_string())?)?.into())
}

fn verb(time: &ZonedDateTime, verb: &str) -> Result<String, String> {
    match (verb, time.offset().is_zero()) {
        ("Z", true) => Ok("Z".to_owned()),
        ("Z", false) => write(time, "%:z"),
        ("ZZZ", true) => Ok("UTC".to_owned()),
        ("ZZZ", false) => write(time, "%z"),
        _ => match VERBS.iter().find(|(known, _)| *known == verb) {
            Some((_, format)) => write(time, format),
            None => Err(format!("\"{verb:.16}\" is not a verb; put letters in single quotes")),
        },
    }
}

/// A run of one letter is a verb. Text in single quotes is copied, and `''` is one quote.
fn formatdate(call: &mut Call) -> Outcome {
    let (format, time) = (call.text(0)?, timestamp(call, 1)?);
    let (mut out, mut rest, mut is_quoted) = (String::new(), format.as_str(), false);
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match c {
            '\'' if rest.starts_with("''") => {
                out.push(c);
                length = 2;
            }
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted || !c.is_ascii_alphabetic() => out.push(c),
            _ => {
                length = rest.len() - rest.trim_start_matches(c).len();
                out += &verb(&time, &rest[..length])?;
            }
        }
        rest = &rest[length..];
    }
    if is_quoted { Err("a quote in the format is not closed".to_owned()) } else { Ok(out.into()) }
}
