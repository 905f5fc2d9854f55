//! Reads what a template with `env = true` renders: one `NAME=value` on each line.

use std::str::Chars;

/// An error gives the line's number and not its text, which may be secret.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| entry(line).map_err(|fault| format!("line {number} {fault}")))
        .collect()
}

fn entry(line: &str) -> Result<(String, String), &'static str> {
    let (name, rest) = line.split_once('=').ok_or("has no =")?;
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_./-".contains(c));
    if !is_name {
        return Err("does not start with a variable's name");
    }
    // Unquoted spaces at the end are dropped, so `kept` marks what is sure to stay.
    let (mut value, mut kept, mut chars) = (String::new(), 0, rest.trim_start().chars());
    while let Some(c) = chars.next().filter(|c| *c != '#') {
        match c {
            '\'' | '"' => value += &quoted(c, &mut chars)?,
            _ => value.push(c),
        }
        kept = if c.is_whitespace() { kept } else { value.len() };
    }
    value.truncate(kept);
    Ok((name.to_owned(), value))
}

/// Double quotes have JSON's escapes, and single quotes have none.
fn quoted(quote: char, chars: &mut Chars) -> Result<String, &'static str> {
    let mut inside = String::new();
    loop {
        match chars.next().ok_or("has an unclosed quote")? {
            '\'' if quote == '\'' => return Ok(inside),
            '"' if quote == '"' => break,
            '\\' if quote == '"' => inside.extend(['\\'].into_iter().chain(chars.next())),
            c => inside.push(c),
        }
    }
    serde_json::from_str(&format!("\"{inside}\"")).map_err(|_| "has a bad escape")
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_may_be_quoted() {
        for (text, expected) in [
            ("# c\n\n export A = b c  # d", Ok("b c")),
            (r##"A="a\n\"#\u00e9 "'\n'x"##, Ok("a\n\"#é \\nx")),
            ("A=b=c", Ok("b=c")),
            ("A=", Ok("")),
            ("\nsecret", Err("line 2 has no =")),
            ("1=a", Err("line 1 does not start with a variable's name")),
            ("A='b", Err("line 1 has an unclosed quote")),
        ] {
            let expected = expected.map(|value| vec![("A".into(), value.into())]);
            assert_eq!(super::parse(text), expected.map_err(String::from));
        }
    }
}
