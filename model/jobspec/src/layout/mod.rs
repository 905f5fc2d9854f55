//! The usual layout of HCL: indentation, the spaces between tokens, and columns of `=` and comments.
//!
//! Lines are never joined or split, and strings, heredocs and comments stay as they are written.

#[cfg(test)]
mod tests;
mod tokens;

use self::tokens::{Kind, Token};

const INDENT: &str = "  ";
/// What is wider starts no column, so that one long line cannot pad thousands of others.
const MAX_COLUMN: usize = 256;

/// A line in the three parts that are aligned with its neighbours'.
struct Line<'a> {
    start: String,
    /// From the `=`, if the value ends on this line.
    value: Option<String>,
    comment: Option<String>,
    end: &'a str,
}

/// `None` if the result would not have the same tokens. The parser must have accepted `text`.
pub fn arrange(text: &str) -> Option<String> {
    if let Some(rest) = text.strip_prefix('\u{feff}') {
        let body = rest.trim_start_matches('\u{feff}');
        return Some(format!("\u{feff}{}", arrange(body)?));
    }
    if !text.contains('\n') && text.contains('\r') {
        return Some(arrange(&text.replace('\r', "\n"))?.replace('\n', "\r"));
    }
    let tokens = tokens::split(text)?;
    let mut levels = Levels::default();
    let lines = tokens.split_inclusive(|token| token.kind == Kind::LineEnd);
    let mut lines = Vec::from_iter(lines.map(|line| Line::new(line, levels.indent(line))));
    align(&mut lines, |line| &mut line.value);
    align(&mut lines, |line| &mut line.comment);
    let arranged: String = lines.iter().flat_map(|line| [line.start.as_str(), line.end]).collect();
    let is_same = tokens::split(&arranged)? == tokens;
    is_same.then_some(arranged)
}

/// For each level of indentation, how many of the brackets that began it are still open.
#[derive(Default)]
struct Levels(Vec<usize>);

impl Levels {
    /// The level of the next line. However many brackets a line opens, they make one level.
    fn indent(&mut self, line: &[Token]) -> usize {
        let change = nesting(line);
        if change > 0 {
            self.0.push(change.unsigned_abs());
            return self.0.len() - 1;
        }
        for _ in change..0 {
            match self.0.last_mut() {
                Some(open @ 2..) => *open -= 1,
                _ => drop(self.0.pop()),
            }
        }
        self.0.len()
    }
}

fn nesting(tokens: &[Token]) -> isize {
    tokens.iter().map(Token::nesting).sum()
}

impl<'a> Line<'a> {
    fn new(mut tokens: &[Token<'a>], level: usize) -> Self {
        let (mut end, mut comment) = ("", None);
        if let [rest @ .., Token { kind: Kind::LineEnd, text }] = tokens {
            (tokens, end) = (rest, *text);
        }
        if let [rest @ .., Token { kind: Kind::LineComment, text }] = tokens
            && !rest.is_empty()
        {
            (tokens, comment) = (rest, Some((*text).to_owned()));
        }
        let equals = tokens.iter().position(|token| token.text == "=");
        let equals = equals.filter(|&at| at > 0 && nesting(&tokens[at..]) == 0);
        let (start, value) = tokens.split_at(equals.unwrap_or(tokens.len()));
        let indent = INDENT.repeat(if tokens.is_empty() { 0 } else { level });
        Self { start: indent + &spaced(start), value: equals.map(|_| spaced(value)), comment, end }
    }
}

/// Moves a part of each line to the end of its `start`, in one column for each run of lines that
/// have that part.
fn align<'a>(lines: &mut [Line<'a>], part: for<'b> fn(&'b mut Line<'a>) -> &'b mut Option<String>) {
    let width = |line: &Line| line.start.chars().count();
    let mut parts = Vec::from_iter(lines.iter_mut().map(|line| (part(line).take(), line)));
    for run in parts.split_mut(|(part, _)| part.is_none()) {
        let widths = run.iter().map(|(_, line)| width(line));
        let column = widths.filter(|width| *width <= MAX_COLUMN).max().unwrap_or(0);
        for (part, line) in run {
            line.start += &" ".repeat(column.saturating_sub(width(line)) + 1);
            line.start.extend(part.take());
        }
    }
}

fn spaced(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        text += token.text;
        let before = at.checked_sub(1).map(|at| &tokens[at]);
        if tokens.get(at + 1).is_some_and(|next| has_space_after(before, token, next)) {
            text.push(' ');
        }
    }
    text
}

fn has_space_after(before: Option<&Token>, token: &Token, next: &Token) -> bool {
    let is_word = |token: &Token| token.kind == Kind::Word;
    let ends_operand = |token: &Token| token.kind != Kind::Symbol || token.nesting() < 0;
    match (token.text, next.text) {
        ("." | "::", _) | (_, "." | "::" | "," | "...") => false,
        (",", _) => true,
        ("in", "[") if before.is_some_and(is_word) => true,
        (_, "(") if is_word(token) => false,
        (_, "[") if matches!(token.kind, Kind::Word | Kind::Number) || token.nesting() < 0 => false,
        ("-", _) => before.is_some_and(ends_operand),
        ("!", _) | ("{", "}") => false,
        ("{", _) | (_, "}") => true,
        _ => token.nesting() <= 0 && next.nesting() >= 0,
    }
}
