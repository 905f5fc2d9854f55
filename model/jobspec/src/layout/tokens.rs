//! Splits HCL into tokens. A string or a heredoc is one token, whatever it holds.

const SYMBOLS: [&str; 9] = ["...", "==", "!=", "<=", ">=", "&&", "||", "=>", "::"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    Text,
    Symbol,
    BlockComment,
    LineComment,
    LineEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl Token<'_> {
    /// 1 for a bracket that opens, -1 for one that closes, and otherwise 0.
    pub fn nesting(&self) -> isize {
        match self.text {
            "{" | "[" | "(" => 1,
            "}" | "]" | ")" => -1,
            _ => 0,
        }
    }
}

/// `None` if a string, a heredoc or a comment has no end. It recurses as deeply as strings nest.
pub fn split(mut rest: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    while !without_blanks(rest).is_empty() {
        tokens.push(take_token(&mut rest)?);
    }
    Some(tokens)
}

fn without_blanks(text: &str) -> &str {
    text.trim_start_matches([' ', '\t'])
}

fn take_token<'a>(rest: &mut &'a str) -> Option<Token<'a>> {
    let start = without_blanks(rest);
    let first = start.chars().next()?;
    let (kind, after) = match first {
        '\n' => (Kind::LineEnd, &start[1..]),
        '\r' if start.starts_with("\r\n") => (Kind::LineEnd, &start[2..]),
        '"' => (Kind::Text, after_string(&start[1..])?),
        '<' if start.starts_with("<<") => (Kind::Text, after_heredoc(&start[2..])?),
        '/' if start.starts_with("/*") => (Kind::BlockComment, start[2..].split_once("*/")?.1),
        _ if first == '#' || start.starts_with("//") => (Kind::LineComment, at_line_end(start)),
        '0'..='9' => (Kind::Number, after_number(start)),
        _ if first != '-' && is_in_word(first) => {
            (Kind::Word, start.trim_start_matches(is_in_word))
        }
        _ => {
            let after = SYMBOLS.iter().find_map(|symbol| start.strip_prefix(symbol));
            (Kind::Symbol, after.unwrap_or(&start[first.len_utf8()..]))
        }
    };
    *rest = after;
    Some(Token { kind, text: &start[..start.len() - after.len()] })
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-') || !c.is_ascii()
}

fn at_line_end(text: &str) -> &str {
    &text[text.lines().next().map_or(0, str::len)..]
}

fn after_number(text: &str) -> &str {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut rest = text.trim_start_matches(is_digit);
    let marks = [".", "e", "E", "e-", "E-", "e+", "E+"];
    while let Some(digits) =
        marks.iter().find_map(|mark| rest.strip_prefix(mark).filter(|it| it.starts_with(is_digit)))
    {
        rest = digits.trim_start_matches(is_digit);
    }
    rest
}

/// `rest` follows the opening quote.
fn after_string(mut rest: &str) -> Option<&str> {
    loop {
        if let Some(after) = rest.strip_prefix('"') {
            return Some(after);
        }
        let escaped = [r"\\", r#"\""#].iter().find_map(|escape| rest.strip_prefix(escape));
        rest = escaped.or_else(|| after_piece(rest))?;
    }
}

/// `text` follows the `<<`. The token ends with the line of the closing marker, but for its end.
fn after_heredoc(text: &str) -> Option<&str> {
    let marker = text.lines().next()?.trim_start_matches('-').trim_end();
    let mut rest = at_line_end(text);
    loop {
        let starts_line = rest.starts_with('\n');
        rest = after_piece(rest)?;
        if starts_line && rest.lines().next()?.trim() == marker {
            return Some(at_line_end(rest));
        }
    }
}

/// Skips one character of a template, or a whole `${ .. }` or `%{ .. }`.
fn after_piece(text: &str) -> Option<&str> {
    if let Some(after) = text.strip_prefix("$${").or(text.strip_prefix("%%{")) {
        return Some(after);
    }
    let Some(mut rest) = text.strip_prefix("${").or(text.strip_prefix("%{")) else {
        return Some(&text[text.chars().next()?.len_utf8()..]);
    };
    let mut depth = 1;
    while depth > 0 {
        depth += take_token(&mut rest)?.nesting();
    }
    Some(rest)
}
