//! `format` and `formatlist`, with printf's verbs.

use super::encoding::json;
use super::{Call, Function, MANY, Outcome};
use crate::budget::Budget;
use crate::value::Value;

/// The largest width, precision or argument number.
const MAX_FIELD: usize = 4096;

pub(super) const FUNCTIONS: &[Function] = &[
    ("format", 1..=MANY, |call| {
        format(&call.text(0)?, &call.args[1..].iter().collect::<Vec<_>>(), call.budget)
    }),
    ("formatlist", 1..=MANY, formatlist),
];

/// Formats once for each position in the lists, repeating the arguments that are not lists.
fn formatlist(call: &mut Call) -> Outcome {
    let (pattern, args) = (call.text(0)?, &call.args[1..]);
    let mut lengths = args.iter().filter_map(|arg| arg.list().ok().map(<[_]>::len));
    let rows = lengths.next().unwrap_or(1);
    if lengths.any(|length| length != rows) {
        return Err("the lists differ in length".to_owned());
    }
    let row = |at: usize| args.iter().map(move |arg| arg.list().map_or(arg, |items| &items[at]));
    (0..rows).map(|at| format(&pattern, &row(at).collect::<Vec<_>>(), call.budget)).collect()
}

fn format(mut pattern: &str, args: &[&Value], budget: &mut Budget) -> Outcome {
    budget.spend(pattern.len() + args.len())?;
    let (mut out, mut next, mut used) = (String::new(), 0, 0);
    while let Some((literal, rest)) = pattern.split_once('%') {
        out.push_str(literal);
        pattern = rest;
        let verb = Verb::read(&mut pattern)?;
        if verb.letter == '%' {
            out.push('%');
            continue;
        }
        next = verb.argument.unwrap_or(next + 1);
        used = used.max(next);
        let arg = next.checked_sub(1).and_then(|at| args.get(at));
        let arg = arg.ok_or_else(|| format!("there is no argument {next} for %{}", verb.letter))?;
        let text = verb.apply(arg)?;
        budget.spend(arg.measure().0 + text.len())?;
        out.push_str(&text);
    }
    if used < args.len() {
        return Err(format!("the pattern uses only {used} of {} arguments", args.len()));
    }
    Ok((out + pattern).into())
}

/// What follows a `%`: flags, a width, `.precision`, `[argument]` and a letter.
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// Counted from 1.
    argument: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    fn read(rest: &mut &'a str) -> Result<Self, String> {
        let flags = take(rest, |c| "+- #0".contains(c));
        let width = field(rest)?;
        let precision = (!take(rest, |c| c == '.').is_empty()).then(|| field(rest)).transpose()?;
        let argument = (!take(rest, |c| c == '[').is_empty()).then(|| field(rest)).transpose()?;
        take(rest, |c| c == ']');
        let mut chars = rest.chars();
        let letter = chars.next().ok_or("the pattern ends inside a % verb")?;
        *rest = chars.as_str();
        Ok(Self { flags, width, precision, argument, letter })
    }

    fn apply(&self, arg: &Value) -> Result<String, String> {
        let digits = self.precision.unwrap_or(6);
        let shortened = || -> Result<String, String> {
            Ok(arg.text()?.chars().take(self.precision.unwrap_or(usize::MAX)).collect())
        };
        let whole = |digits: fn(u64) -> String| -> Result<String, String> {
            let whole = arg.whole()?;
            Ok(self.signed(whole < 0, &digits(whole.unsigned_abs())))
        };
        let real = || arg.number().map(|number| number.to_f64());
        Ok(match self.letter {
            'v' if self.flags.contains('#') => self.padded(json(arg)),
            'v' => self.padded(arg.text().unwrap_or_else(|_| json(arg))),
            's' => self.padded(shortened()?),
            'q' => self.padded(json(&shortened()?.into())),
            't' => self.padded(arg.boolean()?.to_string()),
            'd' => whole(|n| n.to_string())?,
            'b' => whole(|n| format!("{n:b}"))?,
            'o' => whole(|n| format!("{n:o}"))?,
            'x' => whole(|n| format!("{n:x}"))?,
            'X' => whole(|n| format!("{n:X}"))?,
            'f' => self.signed(real()? < 0.0, &format!("{:.digits$}", real()?.abs())),
            'e' | 'E' | 'g' | 'G' => self.signed(real()? < 0.0, &self.scientific(real()?.abs())),
            other => return Err(format!("there is no verb %{other}")),
        })
    }

    /// `%e` always has an exponent. `%g` has no trailing zeros, and an exponent only if it is far
    /// from zero.
    fn scientific(&self, real: f64) -> String {
        let is_general = self.letter.eq_ignore_ascii_case(&'g');
        let digits = self.precision.unwrap_or(6);
        let text = match self.precision {
            _ if !is_general => format!("{real:.digits$e}"),
            Some(_) => format!("{real:.*e}", digits.saturating_sub(1)),
            None => format!("{real:e}"),
        };
        let (mut mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let exponent: i64 = exponent.parse().unwrap_or(0);
        if is_general && (-4..digits.max(1) as i64).contains(&exponent) {
            return text.parse().unwrap_or(real).to_string();
        }
        if is_general && mantissa.contains('.') {
            mantissa = mantissa.trim_end_matches('0').trim_end_matches('.');
        }
        let letter = if self.letter.is_ascii_uppercase() { 'E' } else { 'e' };
        format!("{mantissa}{letter}{exponent:+03}")
    }

    fn signed(&self, negative: bool, digits: &str) -> String {
        let asked = ["+", " "].into_iter().find(|sign| self.flags.contains(sign));
        let sign = if negative { "-" } else { asked.unwrap_or_default() };
        if self.flags.contains('0') && !self.flags.contains('-') {
            return format!("{sign}{digits:0>0$}", self.width.saturating_sub(sign.len()));
        }
        self.padded(format!("{sign}{digits}"))
    }

    fn padded(&self, text: String) -> String {
        let width = self.width;
        match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => format!("{text:<width$}"),
            (false, true) => format!("{text:0>width$}"),
            (false, false) => format!("{text:>width$}"),
        }
    }
}

fn take<'a>(rest: &mut &'a str, wanted: fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    taken
}

fn field(rest: &mut &str) -> Result<usize, String> {
    let number = format!("0{}", take(rest, |c| c.is_ascii_digit())).parse().ok();
    number.filter(|&n| n <= MAX_FIELD).ok_or_else(|| format!("a width is above {MAX_FIELD}"))
}
