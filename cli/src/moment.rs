//! The times that `-since` and `-until` take.

use drover_model::{Span, Timestamp};

pub fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text, Timestamp::now()).ok_or_else(|| {
        "give how long ago, as in 90m or 7d, a day, as in 2027-01-02, or a time, as in \
         2027-01-02T15:04:05Z"
            .to_owned()
    })
}

/// A day begins at midnight in UTC.
fn parse_at(text: &str, now: Timestamp) -> Option<Timestamp> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u32>().ok());
    match days.map(|days| Span::hours(24 * i64::from(days))).or_else(|| text.parse().ok()) {
        Some(ago) => (ago >= Span::ZERO).then(|| now + Span(-ago.0)),
        None => text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_an_age_a_day_or_a_time() {
        let now = "2027-01-09T12:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("90m", Some("2027-01-09T10:30:00Z")),
            ("7d", Some("2027-01-02T12:00:00Z")),
            ("0", Some("2027-01-09T12:00:00Z")),
            ("2027-01-02", Some("2027-01-02T00:00:00Z")),
            ("2027-01-02T15:04:05+01:00", Some("2027-01-02T14:04:05Z")),
            ("2027-01-02T15:04:05", None),
            ("-1h", None),
            ("yesterday", None),
            ("", None),
        ] {
            assert_eq!(parse_at(text, now).map(|at| at.to_string()).as_deref(), expected, "{text}");
        }
    }
}
