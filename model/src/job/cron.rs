//! Cron expressions: Nomad's dialect, and the places where Nomad reads one in a way of its own.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};

const LONG_NAMES: &str = "JANUARY FEBRUARY MARCH APRIL JUNE JULY AUGUST SEPTEMBER OCTOBER \
    NOVEMBER DECEMBER SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY";
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// In Nomad's dialect a sixth field is the year, and a seventh puts seconds in front.
pub(crate) fn parse_cron(expression: &str) -> Result<Cron, String> {
    let mut fields = fields(expression);
    let at = weekday_field(&fields);
    if let Some(weekdays) = fields.get_mut(at) {
        *weekdays = Vec::from_iter(weekdays.split(',').map(with_sunday_in_order)).join(",");
    }
    let seconds = if fields.len() == 6 { "0 " } else { "" };
    let parser =
        CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(&format!("{seconds}{}", fields.join(" "))).map_err(|it| it.to_string())
}

/// In capitals, and with names cut to three letters.
fn fields(expression: &str) -> Vec<String> {
    let shorten = |text: String, name: &str| text.replace(name, &name[..3]);
    let text = LONG_NAMES.split(' ').fold(expression.to_ascii_uppercase(), shorten);
    text.split_whitespace().map(str::to_owned).collect()
}

fn weekday_field(fields: &[String]) -> usize {
    if fields.len() == 7 { 5 } else { 4 }
}

/// An item of a field's list that is `FIRST`, `FIRST-LAST`, or either with `/STEP`.
struct Item<'a> {
    first: &'a str,
    last: Option<&'a str>,
    /// With its slash, or empty.
    step: &'a str,
}

impl<'a> Item<'a> {
    fn new(text: &'a str) -> Self {
        let (range, step) = text.split_at(text.find('/').unwrap_or(text.len()));
        let (first, last) = range.split_once('-').map_or((range, None), |(a, b)| (a, Some(b)));
        Self { first, last, step }
    }
}

fn number(word: &str) -> Option<usize> {
    let position = |names: &[&str]| names.iter().position(|name| *name == word);
    word.parse().ok().or_else(|| position(&WEEKDAYS)).or_else(|| Some(position(&MONTHS)? + 1))
}

/// Sunday is both 0 and 7, so neither `5-0` nor `7-3` runs backwards.
fn with_sunday_in_order(text: &str) -> String {
    let Item { first, last, step } = Item::new(text);
    match (number(first), last.and_then(number)) {
        (Some(first @ 1..=6), Some(0)) => format!("{first}-7{step}"),
        (Some(7), Some(last @ 1..=6)) => format!("0-{last}{step}"),
        _ => text.to_owned(),
    }
}

/// An expression that launches in Drover when this one does in Nomad, which is the same text for
/// most. `None` if Nomad never launches it.
pub(crate) fn cron_as_in_nomad(expression: &str) -> Option<String> {
    let written = fields(expression);
    let weekday = weekday_field(&written);
    let mut meant: Vec<_> = (written.iter().enumerate())
        .map(|(at, field)| {
            let items = field.split(',').filter(|item| !item.is_empty());
            let items = items
                .map(|item| if at == weekday { weekdays_in_nomad(item) } else { item.to_owned() });
            Vec::from_iter(items.filter(|item| !runs_backwards(item, at == weekday))).join(",")
        })
        .collect();
    // A day has to match only one of its two fields.
    for (one, other) in [(weekday, weekday - 2), (weekday - 2, weekday)] {
        let is_restricted = meant.get(other).is_some_and(|it| !matches!(&**it, "" | "*" | "?"));
        if let Some(field) = meant.get_mut(one).filter(|it| it.is_empty() && is_restricted) {
            field.push('*');
        }
    }
    let text = if meant == written { expression.to_owned() } else { meant.join(" ") };
    (!meant.iter().any(String::is_empty)).then_some(text)
}

/// Nomad takes such a range for an empty one.
fn runs_backwards(text: &str, is_weekday: bool) -> bool {
    let text = if is_weekday { with_sunday_in_order(text) } else { text.to_owned() };
    let Item { first, last, .. } = Item::new(&text);
    number(first).zip(last.and_then(number)).is_some_and(|(first, last)| first > last)
}

/// Nomad's week ends on Saturday, even for a range that is written to end on Sunday. It also takes
/// every day with a leading zero for Sunday.
fn weekdays_in_nomad(text: &str) -> String {
    if let [b'0', b'1'..=b'6', b'#' | b'L', ..] = text.as_bytes() {
        return format!("0{}", &text[2..]);
    }
    let day = |word: &str| Some(if word.starts_with('0') { 0 } else { number(word)? % 7 });
    let Item { first, last, step } = Item::new(text);
    let Some(from) = day(first) else { return text.to_owned() };
    let to = match last.map(day) {
        Some(None) => return text.to_owned(),
        Some(Some(0)) => 6,
        Some(Some(to)) => to,
        None if step.is_empty() => from,
        None => 6,
    };
    let meant = if from == to { from.to_string() } else { format!("{from}-{to}{step}") };
    if days_of(&meant) == days_of(text) { text.to_owned() } else { meant }
}

/// The days of one week on which Drover launches for this item.
fn days_of(item: &str) -> Option<[bool; 7]> {
    let cron = parse_cron(&format!("0 0 * * {item}")).ok()?;
    Some([1, 2, 3, 4, 5, 6, 7].map(|day| {
        cron.is_time_matching(&jiff::civil::date(2023, 1, day).at(0, 0, 0, 0)).is_ok_and(|it| it)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sunday is 0.
    fn days(field: &str) -> String {
        let days = days_of(field).expect(field);
        (0..7).filter(|day| days[*day]).map(|day| day.to_string()).collect()
    }

    /// The last column is what Nomad 1.11.3 was seen to do.
    #[test]
    fn an_imported_expression_keeps_the_days_that_it_had_in_nomad() {
        for (field, in_drover, in_nomad) in [
            ("5-7", "056", "56"),
            ("fri-sunday", "056", "56"),
            ("MON-SUN", "0123456", "123456"),
            ("5-0", "056", "56"),
            ("6-7", "06", "6"),
            ("1/2", "0135", "135"),
            ("1-7/2", "0135", "135"),
            ("5-7,1", "0156", "156"),
            ("SUN-SUN", "0", "0123456"),
            ("01-05", "12345", "0123456"),
            ("05", "5", "0"),
            ("7-3", "0123", "0123"),
            ("0-7", "0123456", "0123456"),
            ("*/2", "0246", "0246"),
            ("2/2", "246", "246"),
            ("mon-fri", "12345", "12345"),
            ("7", "0", "0"),
        ] {
            let written = format!("0 0 * * {field}");
            let imported = cron_as_in_nomad(&written).unwrap();
            assert_eq!(days(field), in_drover, "{field}");
            assert_eq!(days(imported.rsplit(' ').next().unwrap()), in_nomad, "{field}");
            assert_eq!(imported == written, in_drover == in_nomad, "{imported}");
        }
    }

    #[test]
    fn a_range_that_runs_backwards_is_empty_in_nomad() {
        for (written, imported) in [
            ("0 22-2,5 * * *", Some("0 5 * * *")),
            ("0 0 * NOV-FEB,6 5-1,3", Some("0 0 * 6 3")),
            ("0 0 5 * 5-1", Some("0 0 5 * *")),
            ("0 0 0 20-5 * 5-7 *", Some("0 0 0 * * 5-6 *")),
            ("0 22-2 * * *", None),
            ("0 0 * * 5-1", None),
            ("0 0 L * 5#2", Some("0 0 L * 5#2")),
            ("@daily", Some("@daily")),
        ] {
            assert_eq!(cron_as_in_nomad(written).as_deref(), imported, "{written}");
        }
    }
}
