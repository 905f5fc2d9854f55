//! Functions on text.

use drover_model::compile_pattern;

use super::{Call, Function, MANY, Outcome};
use crate::value::{NODE_WEIGHT, Value};

/// The most memory that a compiled regular expression may take.
const MAX_REGEX_BYTES: usize = 256 << 10;

pub(super) const FUNCTIONS: &[Function] = &[
    ("chomp", 1..=1, |call| Ok(call.text(0)?.trim_end_matches(['\r', '\n']).into())),
    ("indent", 2..=2, indent),
    ("join", 2..=MANY, join),
    ("lower", 1..=1, |call| Ok(call.text(0)?.to_lowercase().into())),
    ("regex_replace", 3..=3, regex_replace),
    ("replace", 3..=3, |call| replace(call, &call.text(0)?, &call.text(1)?, &call.text(2)?)),
    ("reverse", 1..=1, reverse),
    ("split", 2..=2, split),
    ("strlen", 1..=1, |call| Ok(call.text(0)?.chars().count().into())),
    ("strrev", 1..=1, reverse),
    ("substr", 3..=3, substr),
    ("title", 1..=1, title),
    ("trim", 2..=2, |call| {
        let cut: std::collections::BTreeSet<_> = call.text(1)?.chars().collect();
        Ok(call.text(0)?.trim_matches(|c| cut.contains(&c)).into())
    }),
    ("trimprefix", 2..=2, |call| {
        let text = call.text(0)?;
        Ok(text.strip_prefix(&call.text(1)?).unwrap_or(&text).into())
    }),
    ("trimspace", 1..=1, |call| Ok(call.text(0)?.trim().into())),
    ("trimsuffix", 2..=2, |call| {
        let text = call.text(0)?;
        Ok(text.strip_suffix(&call.text(1)?).unwrap_or(&text).into())
    }),
    ("upper", 1..=1, |call| Ok(call.text(0)?.to_uppercase().into())),
];

fn indent(call: &mut Call) -> Outcome {
    let spaces = call.count(0)?;
    call.budget.spend(spaces)?;
    replace(call, &call.text(1)?, "\n", &format!("\n{}", " ".repeat(spaces)))
}

fn join(call: &mut Call) -> Outcome {
    let separator = call.text(0)?;
    let parts = call.args[1..].iter().map(Value::texts).collect::<Result<Vec<_>, _>>()?.concat();
    call.budget.spend(parts.len().saturating_mul(separator.len()))?;
    Ok(parts.join(&separator).into())
}

fn replace(call: &mut Call, text: &str, old: &str, new: &str) -> Outcome {
    call.budget.spend(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new).into())
}

fn regex_replace(call: &mut Call) -> Outcome {
    let (text, pattern, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
    call.budget.spend(MAX_REGEX_BYTES / 4 + pattern.len().saturating_mul(NODE_WEIGHT))?;
    let regex = compile_pattern(&pattern, MAX_REGEX_BYTES).map_err(|error| error.to_string())?;
    let references = new.matches('$').count();
    let (mut result, mut copied) = (String::new(), 0);
    call.budget.spend(text.len().saturating_mul(pattern.len()))?;
    for found in regex.captures_iter(&text) {
        let span = found.get(0).map_or(copied..copied, |whole| whole.range());
        // Each search may read to the end of the text, however short its match.
        let searched = (text.len() - copied) / NODE_WEIGHT;
        call.budget.spend(searched + new.len() + references.saturating_mul(span.len()))?;
        result.push_str(&text[copied..span.start]);
        found.expand(&new, &mut result);
        copied = span.end;
    }
    Ok((result + &text[copied..]).into())
}

fn reverse(call: &mut Call) -> Outcome {
    Ok(match call.args[0].list() {
        Ok(items) => items.iter().rev().cloned().collect(),
        Err(_) => call.text(0)?.chars().rev().collect::<String>().into(),
    })
}

fn split(call: &mut Call) -> Outcome {
    let (separator, text) = (call.text(0)?, call.text(1)?);
    call.budget.spend(text.matches(&separator).count() * NODE_WEIGHT)?;
    if separator.is_empty() {
        return Ok(text.chars().map(String::from).collect());
    }
    Ok(text.split(&separator).collect())
}

/// A negative offset counts from the end, and a negative length takes all the rest.
fn substr(call: &mut Call) -> Outcome {
    let (text, mut offset, length) = (call.text(0)?, call.args[1].whole()?, call.args[2].whole()?);
    if offset < 0 {
        offset += text.chars().count() as i64;
    }
    let rest = text.chars().skip(offset.try_into().unwrap_or(0));
    Ok(rest.take(length.try_into().unwrap_or(usize::MAX)).collect::<String>().into())
}

fn title(call: &mut Call) -> Outcome {
    let (mut titled, mut in_word) = (String::new(), false);
    for c in call.text(0)?.chars() {
        if in_word {
            titled.push(c);
        } else {
            titled.extend(c.to_uppercase());
        }
        in_word = c.is_alphanumeric() || c == '_';
    }
    Ok(titled.into())
}
