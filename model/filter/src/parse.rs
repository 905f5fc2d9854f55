//! From text to a tree.

use drover_model::{MAX_PATTERN_BYTES, compile_pattern};
use regex::Regex;

use crate::Error;
use crate::syntax::{Binding, Expression, Selector, Test};

const MAX_BYTES: usize = 16 << 10;
const MAX_DEPTH: usize = 32;
const MAX_PATTERNS: usize = 16;

pub fn expression(text: &str) -> Result<Expression, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::invalid(format_args!("it has more than {MAX_BYTES} bytes")));
    }
    let mut parser = Parser { text, rest: text, depth: 0, patterns: 0 };
    let expression = parser.or()?;
    if parser.peek().is_empty() { Ok(expression) } else { Err(parser.expected("the end")) }
}

/// Only the operator after it tells whether it is a selector or a value.
enum Operand {
    Quoted(String),
    Bare(Selector),
}

impl Operand {
    fn value(self) -> String {
        match self {
            Self::Quoted(text) => text,
            Self::Bare(parts) => parts.join("."),
        }
    }

    /// In quotes it is a JSON pointer.
    fn selector(self) -> Result<Selector, Error> {
        let pointer = match self {
            Self::Bare(parts) => return Ok(parts),
            Self::Quoted(text) => text,
        };
        let not_a_field = || Error::invalid(format_args!("{pointer:?} stands where a field must"));
        let parts = pointer.strip_prefix('/').ok_or_else(not_a_field)?.split('/');
        Ok(parts.map(|part| part.replace("~1", "/").replace("~0", "~")).collect())
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
    patterns: usize,
}

impl Parser<'_> {
    fn or(&mut self) -> Result<Expression, Error> {
        self.series("or", Self::and).map(Expression::Or)
    }

    fn and(&mut self) -> Result<Expression, Error> {
        self.series("and", Self::term).map(Expression::And)
    }

    fn series(
        &mut self,
        joint: &str,
        part: fn(&mut Self) -> Result<Expression, Error>,
    ) -> Result<Vec<Expression>, Error> {
        let mut parts = vec![part(self)?];
        while self.keyword(joint) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn term(&mut self) -> Result<Expression, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::invalid(format_args!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let term = if self.keyword("not") {
            self.term()?.negated_if(true)
        } else if self.keyword("any") {
            self.quantified(false)?
        } else if self.keyword("all") {
            self.quantified(true)?
        } else if self.symbol("(") {
            self.closed_by(")")?
        } else {
            self.comparison()?
        };
        self.depth -= 1;
        Ok(term)
    }

    fn closed_by(&mut self, bracket: &str) -> Result<Expression, Error> {
        let inner = self.or()?;
        if self.symbol(bracket) { Ok(inner) } else { Err(self.expected(bracket)) }
    }

    fn quantified(&mut self, is_all: bool) -> Result<Expression, Error> {
        let collection = self.operand()?.selector()?;
        if !self.keyword("as") {
            return Err(self.expected("as"));
        }
        let first = self.word()?;
        let binding =
            if self.symbol(",") { Binding::Both(first, self.word()?) } else { Binding::One(first) };
        if !self.symbol("{") {
            return Err(self.expected("{"));
        }
        let body = self.closed_by("}")?.negated_if(is_all);
        Ok(Expression::Any(collection, binding, Box::new(body)).negated_if(is_all))
    }

    fn comparison(&mut self) -> Result<Expression, Error> {
        let left = self.operand()?;
        let mut is_negated = self.symbol("!=");
        let test = if is_negated || self.symbol("==") {
            Test::Equals(self.operand()?.value())
        } else if self.keyword("is") {
            is_negated = self.keyword("not");
            self.state()?
        } else {
            is_negated = self.keyword("not");
            if self.keyword("in") {
                let test = Test::Contains(left.value());
                let collection = self.operand()?.selector()?;
                return Ok(Expression::Test(collection, test).negated_if(is_negated));
            } else if self.keyword("contains") {
                Test::Contains(self.operand()?.value())
            } else if self.keyword("matches") {
                Test::Matches(self.pattern()?)
            } else {
                return Err(self.expected("==, !=, is, in, contains or matches"));
            }
        };
        Ok(Expression::Test(left.selector()?, test).negated_if(is_negated))
    }

    fn state(&mut self) -> Result<Test, Error> {
        if self.keyword("empty") {
            Ok(Test::IsEmpty)
        } else if self.keyword("nil") {
            Ok(Test::IsNil)
        } else {
            Err(self.expected("empty or nil"))
        }
    }

    fn pattern(&mut self) -> Result<Regex, Error> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(Error::invalid(format_args!("it has more than {MAX_PATTERNS} patterns")));
        }
        let pattern = self.operand()?.value();
        compile_pattern(&pattern, MAX_PATTERN_BYTES).map_err(Error::invalid)
    }

    fn operand(&mut self) -> Result<Operand, Error> {
        if let Some(text) = self.quoted()? {
            return Ok(Operand::Quoted(text));
        }
        let mut parts = vec![self.word()?];
        loop {
            if self.symbol(".") {
                parts.push(self.word()?);
            } else if self.symbol("[") {
                parts.push(self.quoted()?.map_or_else(|| self.word(), Ok)?);
                if !self.symbol("]") {
                    return Err(self.expected("]"));
                }
            } else {
                return Ok(Operand::Bare(parts));
            }
        }
    }

    fn quoted(&mut self) -> Result<Option<String>, Error> {
        if self.symbol("`") {
            let (text, rest) = self.rest.split_once('`').ok_or_else(|| self.expected("`"))?;
            self.rest = rest;
            return Ok(Some(text.to_owned()));
        }
        if !self.symbol("\"") {
            return Ok(None);
        }
        let mut text = String::new();
        loop {
            match self.next().ok_or_else(|| self.expected("a closing quote"))? {
                '"' => return Ok(Some(text)),
                '\\' => text.push(self.escaped().ok_or_else(|| self.expected("a known escape"))?),
                other => text.push(other),
            }
        }
    }

    fn escaped(&mut self) -> Option<char> {
        let digits = match self.next()? {
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            itself @ ('"' | '\\') => return Some(itself),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return None,
        };
        let code;
        (code, self.rest) = self.rest.split_at_checked(digits)?;
        char::from_u32(u32::from_str_radix(code, 16).ok()?)
    }

    fn word(&mut self) -> Result<String, Error> {
        let word = self.next_word().to_owned();
        if word.is_empty() {
            return Err(self.expected("a field or a value"));
        }
        self.rest = &self.rest[word.len()..];
        Ok(word)
    }

    fn next_word(&mut self) -> &str {
        let rest = self.peek();
        &rest[..rest
            .find(|c: char| !c.is_alphanumeric() && !"_/-".contains(c))
            .unwrap_or(rest.len())]
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.next_word() == keyword && self.symbol(keyword)
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        let is_next = self.peek().starts_with(symbol);
        if is_next {
            self.rest = &self.rest[symbol.len()..];
        }
        is_next
    }

    fn peek(&mut self) -> &str {
        self.rest = self.rest.trim_start();
        self.rest
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn expected(&self, what: &str) -> Error {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        Error::invalid(format_args!("expected {what} at column {column}"))
    }
}
