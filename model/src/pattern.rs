//! Regular expressions as Go reads them, which is how users of Nomad have written theirs.
//!
//! The two dialects are close. In Go `\d`, `\s`, `\w` and `\b` know only ASCII, `\Q…\E` quotes, a
//! class has no operators, and a brace or dash that can mean nothing else stands for itself.

use regex::{Regex, RegexBuilder};

/// The most memory that a job's or a filter's pattern may take once it is compiled.
pub const MAX_PATTERN_BYTES: usize = 2 << 20;

pub fn compile_pattern(pattern: &str, max_bytes: usize) -> Result<Regex, regex::Error> {
    RegexBuilder::new(&translate(pattern)).size_limit(max_bytes).build()
}

/// What is malformed stays so, for the library to report.
fn translate(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' if rest.starts_with('Q') => {
                let quoted;
                (quoted, rest) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                out += &regex::escape(quoted);
            }
            '\\' => out += &escape(&mut rest).0,
            '[' => class(&mut rest, &mut out),
            '{' if !starts_with_count(rest) => out += r"\{",
            _ => out.push(c),
        }
    }
    out
}

fn take_char(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn take_while<'a>(rest: &mut &'a str, most: usize, wanted: impl Fn(char) -> bool) -> &'a str {
    let length = rest.chars().take(most).take_while(|c| wanted(*c)).map(char::len_utf8).sum();
    let taken;
    (taken, *rest) = rest.split_at(length);
    taken
}

/// Whether the text after a `{` is `2}`, `2,}` or `2,5}`.
fn starts_with_count(mut rest: &str) -> bool {
    let bounds = take_while(&mut rest, usize::MAX, |c| c.is_ascii_digit() || c == ',');
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    let is_number = |text: &str| text.parse::<u64>().is_ok_and(|it| it.to_string() == text);
    rest.starts_with('}') && is_number(least) && (most.is_empty() || is_number(most))
}

/// Translates what follows a backslash, and says whether it is one character and not a class.
fn escape(rest: &mut &str) -> (String, bool) {
    let Some(c) = take_char(rest) else { return (r"\".to_owned(), true) };
    let not = if c.is_ascii_uppercase() { "^" } else { "" };
    match c {
        'd' | 'D' => (format!("[{not}0-9]"), false),
        's' | 'S' => (format!(r"[{not}\t\n\f\r\x20]"), false),
        'w' | 'W' => (format!("[{not}0-9A-Za-z_]"), false),
        'b' | 'B' => (format!(r"(?-u:\{c})"), false),
        'p' | 'P' => match operand(rest, 1) {
            name if name.starts_with("{^") => (format!(r"[^\{c}{{{}]", &name[2..]), false),
            name => (format!(r"\{c}{name}"), false),
        },
        'x' => (format!(r"\x{}", operand(rest, 2)), true),
        // A lone digit other than 0 would be a backreference, which neither dialect has.
        '0'..='7' if c == '0' || rest.starts_with(|next: char| next.is_digit(8)) => {
            let digits = [c].into_iter().chain(take_while(rest, 2, |it| it.is_digit(8)).chars());
            let code = digits.filter_map(|digit| digit.to_digit(8)).fold(0, |sum, it| sum * 8 + it);
            (format!(r"\x{{{code:x}}}"), true)
        }
        '<' | '>' => (c.to_string(), true),
        _ => (format!(r"\{c}"), true),
    }
}

/// Text in braces, with them, or else so many characters.
fn operand<'a>(rest: &mut &'a str, length: usize) -> &'a str {
    if !rest.starts_with('{') {
        return take_while(rest, length, |_| true);
    }
    let taken;
    (taken, *rest) = rest.split_at(rest.find('}').map_or(rest.len(), |end| end + 1));
    taken
}

/// Translates what follows a `[`, up to its `]`.
fn class(rest: &mut &str, out: &mut String) {
    out.push('[');
    out.push_str(take_while(rest, 1, |c| c == '^'));
    // The first member may be a `]`.
    while let Some((text, is_one_character)) = member(rest) {
        out.push_str(&text);
        if is_one_character && rest.starts_with('-') && !rest.starts_with("-]") {
            out.extend(take_char(rest));
            out.extend(member(rest).map(|(last, _)| last));
        }
        if rest.starts_with(']') {
            return out.extend(take_char(rest));
        }
    }
}

fn member(rest: &mut &str) -> Option<(String, bool)> {
    if let Some(mut after) = rest.strip_prefix("[:") {
        let name = take_while(&mut after, usize::MAX, |c| c.is_ascii_lowercase() || c == '^');
        if let Some(after) = after.strip_prefix(":]") {
            *rest = after;
            return Some((format!("[:{name}:]"), false));
        }
    }
    Some(match take_char(rest)? {
        '\\' => escape(rest),
        c => (regex::escape(&c.to_string()), true),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_they_do_in_go() {
        for (pattern, matched, missed) in [
            (r"^[\w-.]+$", "a-b.c_1", "a,b"),
            (r"^[a-c-e]$", "-", "d"),
            (r"^[+--]$", ",", "a"),
            (r"^[^]a-]$", "b", "]"),
            (r"^[[a]$", "[", "b"),
            (r"^[a&&b~~]$", "&", "c"),
            (r"^[[:alpha:][:^ascii:]]+$", "aé", "1"),
            (r"^[\x41-\x{43}\D]$", "B", "1"),
            (r"^\pL+$", "né", "n1"),
            (r"^\p{Greek}\p{^Greek}[\PL]$", "αa1", "αα1"),
            (r"^\Q1.5+[\E\d$", "1.5+[0", "1x5+[0"),
            (r"\Qa.", "a.", "ab"),
            (r"^\w\d\s$", "a1 ", "é1 "),
            (r"a\b", "aé", "ab"),
            (r"a\B", "ab", "aé"),
            (r"^{a}{,2}b{01}$", "{a}{,2}b{01}", "a"),
            (r"^a{2}b{1,}c{0,1}$", "aab", "ab"),
            (r"^\101\0\<\/\>$", "A\0</>", "A"),
            (r"(?i)^(?P<x>web)\z", "WEB", "webs"),
        ] {
            let regex = compile_pattern(pattern, MAX_PATTERN_BYTES).expect(pattern);
            assert!(regex.is_match(matched) && !regex.is_match(missed), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for pattern in ["(", "[", "[]", "[a-", "[z-a]", "\\", r"(a)\1", r"\p{", r"\p{No such}"] {
            assert!(compile_pattern(pattern, MAX_PATTERN_BYTES).is_err(), "{pattern}");
        }
    }
}
