//! Instants and lengths of time, in the forms that Nomad writes them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const NANOS: i64 = 1_000_000_000;

/// A signed length of time: nanoseconds on the wire, `1h30m` in text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Span(pub i64);

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(n: i64) -> Self {
        Self(n.saturating_mul(1_000_000))
    }

    pub const fn secs(n: i64) -> Self {
        Self(n.saturating_mul(NANOS))
    }

    pub const fn mins(n: i64) -> Self {
        Self::secs(n.saturating_mul(60))
    }

    pub const fn hours(n: i64) -> Self {
        Self::secs(n.saturating_mul(3600))
    }

    /// A negative span becomes zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.0.max(0).unsigned_abs())
    }
}

impl From<std::time::Duration> for Span {
    fn from(duration: std::time::Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as \"30s\" or \"1h30m\"")]
pub struct InvalidSpan(String);

impl FromStr for Span {
    type Err = InvalidSpan;

    /// Reads Go's syntax: an optional sign, then numbers that each have a unit.
    fn from_str(text: &str) -> Result<Self, InvalidSpan> {
        let (sign, digits) = match text.strip_prefix('-') {
            Some(rest) => (-1, rest),
            None => (1, text.strip_prefix('+').unwrap_or(text)),
        };
        unsigned_nanos(digits).map(|n| Self(sign * n)).ok_or_else(|| InvalidSpan(text.to_owned()))
    }
}

fn unsigned_nanos(mut rest: &str) -> Option<i64> {
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => NANOS,
            "m" => 60 * NANOS,
            "h" => 3600 * NANOS,
            _ => return None,
        };
        number.parse::<f64>().ok()?;
        // The whole part is multiplied as an integer, since a float would round it.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole = format!("0{whole}").parse::<i64>().ok()?.checked_mul(unit)?;
        let fraction = format!("0.{fraction}").parse::<f64>().ok()? * unit as f64;
        total = total.checked_add(whole)?.checked_add(fraction.round() as i64)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 0 {
            f.write_str("-")?;
        }
        let nanos = self.0.unsigned_abs();
        let minutes = nanos / (60 * NANOS as u64);
        let seconds = (nanos % (60 * NANOS as u64)) as f64 / 1e9;
        match nanos {
            0 => f.write_str("0s"),
            1..1_000 => write!(f, "{nanos}ns"),
            1_000..1_000_000 => write!(f, "{}µs", nanos as f64 / 1e3),
            1_000_000..1_000_000_000 => write!(f, "{}ms", nanos as f64 / 1e6),
            _ if minutes == 0 => write!(f, "{seconds}s"),
            _ if minutes < 60 => write!(f, "{minutes}m{seconds}s"),
            _ => write!(f, "{}h{}m{seconds}s", minutes / 60, minutes % 60),
        }
    }
}

/// For the few spans that the HTTP API writes as text.
pub mod text_in_json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use super::Span;

    pub fn serialize<S: Serializer>(span: &Span, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(span) } else { span.serialize(to) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Span, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a duration such as \"30s\"")]
        enum Written {
            Nanos(Span),
            Text(String),
        }
        match Written::deserialize(from)? {
            Written::Nanos(span) => Ok(span),
            Written::Text(text) if text.is_empty() => Ok(Span::ZERO),
            Written::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}

/// An instant as Unix nanoseconds, which is also its wire form. Zero means never.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const NEVER: Self = Self(0);

    /// Reads the system clock. Replicated code takes the time from its command instead.
    pub fn now() -> Self {
        Self(Span::from(std::time::UNIX_EPOCH.elapsed().unwrap_or_default()).0)
    }

    pub fn unix_secs(self) -> i64 {
        self.0.div_euclid(NANOS)
    }

    pub fn from_unix_secs(secs: i64) -> Self {
        Self(Span::secs(secs).0)
    }

    pub fn to_the_second(self) -> Self {
        Self::from_unix_secs(self.unix_secs())
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub for Timestamp {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Timestamp {
    /// RFC 3339, in UTC.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?.fmt(f)
    }
}

/// An instant in the form of Go's `time.Time`: 15 bytes in MessagePack, RFC 3339 in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Timestamp);

/// Go counts seconds from the year 1.
const UNIX_EPOCH_IN_GO: i64 = 62_135_596_800;

impl Time {
    /// The instant, unless this is the zero time.
    pub fn get(self) -> Option<Timestamp> {
        (self.0 != Timestamp::NEVER).then_some(self.0)
    }

    fn from_unix(secs: i64, nanos: i32) -> Self {
        if secs == -UNIX_EPOCH_IN_GO {
            return Self::default();
        }
        Self(Timestamp::from_unix_secs(secs) + Span(nanos.into()))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a time such as \"2027-01-02T15:04:05Z\"")]
pub struct InvalidTime(String);

impl FromStr for Timestamp {
    type Err = InvalidTime;

    /// Reads RFC 3339. A time that is too far off becomes the nearest that there is.
    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        let at: jiff::Timestamp = text.parse().map_err(|_| InvalidTime(text.to_owned()))?;
        Ok(Self::from_unix_secs(at.as_second()) + Span(at.subsec_nanosecond().into()))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.get().map(|at| at.to_string()).serialize(serializer);
        }
        let mut bytes = [0; 15];
        bytes[0] = 1;
        if let Some(at) = self.get() {
            bytes[1..9].copy_from_slice(&(at.unix_secs() + UNIX_EPOCH_IN_GO).to_be_bytes());
            bytes[9..13].copy_from_slice(&(at.0.rem_euclid(NANOS) as i32).to_be_bytes());
        }
        // This zone offset stands for UTC.
        bytes[13..].fill(0xff);
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TimeVisitor)
    }
}

struct TimeVisitor;

impl Visitor<'_> for TimeVisitor {
    type Value = Time;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time")
    }

    fn visit_unit<E>(self) -> Result<Time, E> {
        Ok(Time::default())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
        // Go writes the binary form as a string, and it is sometimes valid UTF-8.
        if text.starts_with(['\x01', '\x02']) {
            return self.visit_bytes(text.as_bytes());
        }
        let at: jiff::Timestamp = text.parse().map_err(E::custom)?;
        Ok(Time::from_unix(at.as_second(), at.subsec_nanosecond()))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Time, E> {
        let parts = match bytes {
            [1 | 2, rest @ ..] => rest.split_first_chunk(),
            _ => None,
        };
        let (secs, nanos) = parts
            .and_then(|(secs, rest)| Some((*secs, *rest.first_chunk()?)))
            .ok_or_else(|| E::invalid_value(de::Unexpected::Bytes(bytes), &self))?;
        let secs = i64::from_be_bytes(secs).saturating_sub(UNIX_EPOCH_IN_GO);
        Ok(Time::from_unix(secs, i32::from_be_bytes(nanos)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_and_print_as_go_does() {
        for (text, nanos, printed) in [
            ("0", 0, "0s"),
            ("1h30m", 5400 * NANOS, "1h30m0s"),
            ("1.5h", 5400 * NANOS, "1h30m0s"),
            ("-90s", -90 * NANOS, "-1m30s"),
            (".5s", NANOS / 2, "500ms"),
            ("5000ms", 5 * NANOS, "5s"),
        ] {
            assert_eq!(text.parse(), Ok(Span(nanos)));
            assert_eq!(Span(nanos).to_string(), printed);
        }
        for text in ["", "5", "s", "1d", "1.2.3s", "1h 2m", "9999999999h", "-"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_keep_their_value_in_both_encodings() {
        for (time, json) in [
            (Time::default(), "null"),
            (Time(Timestamp(1_798_176_951_588_465_607)), "\"2026-12-25T05:35:51.588465607Z\""),
        ] {
            assert_eq!(serde_json::to_string(&time).unwrap(), json);
            assert_eq!(serde_json::from_str::<Time>(json).unwrap(), time);
            let packed = rmp_serde::to_vec(&time).unwrap();
            assert_eq!(rmp_serde::from_slice::<Time>(&packed).unwrap(), time);
        }
        let go_zero: Time = serde_json::from_str("\"0001-01-01T00:00:00Z\"").unwrap();
        assert_eq!(go_zero.get(), None);
    }
}
