//! A file's text, and errors that point into it.

use hcl_edit::expr::Expression;
use hcl_edit::parser;
use hcl_edit::structure::Body;
use hcl_edit::visit::Visit;
use hcl_edit::visit_mut::VisitMut;
use hcl_edit::{Decorated, Span, Spanned};

use super::whitespace::Whitespace;
use drover_source::{Error, Location, text};

/// The most characters of a line that an error shows.
const MAX_EXCERPT: usize = 160;
/// The parser's time grows with the square of a map's keys, and each key has an `=` or a `:`.
const MAX_SEPARATORS: usize = 25_000;

/// An error that has an offset but no line yet: `try` discards most, and lines cost a scan.
#[derive(Debug)]
pub(super) struct Fault {
    offset: usize,
    message: String,
}

impl Fault {
    pub fn new(at: &impl Span, message: impl Into<String>) -> Self {
        Self { offset: at.span().map_or(0, |span| span.start), message: message.into() }
    }

    /// What making this error cost, for the evaluator's budget.
    pub fn weight(&self) -> usize {
        self.message.len()
    }
}

/// Gives a bare message its place.
pub(super) trait At<T> {
    fn at(self, place: &impl Span) -> Result<T, Fault>;
}

impl<T> At<T> for Result<T, String> {
    fn at(self, place: &impl Span) -> Result<T, Fault> {
        self.map_err(|message| Fault::new(place, message))
    }
}

pub(super) struct Source<'a> {
    pub name: &'a str,
    pub text: String,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &str) -> Result<Self, Error> {
        let name = if name.is_empty() { "input" } else { name };
        if text.len() > text::MAX_FILE_BYTES {
            return Err(Error::new(format!("{name}: {}", text::too_large())));
        }
        Ok(Self { name, text: text::normalize(text) })
    }

    pub fn body(&self) -> Result<Body, Error> {
        self.check_separators()?;
        let mut body = parser::parse_body(&self.text).map_err(|error| self.syntax(&error))?;
        Whitespace::new(&self.text).visit_body_mut(&mut body);
        Ok(body)
    }

    /// What its labels, strings and heredocs say, in order.
    pub fn texts(&self) -> Result<Vec<String>, Error> {
        struct Texts(Vec<String>);

        impl Visit for Texts {
            fn visit_string(&mut self, text: &Decorated<String>) {
                self.0.push(text.value().clone());
            }

            fn visit_literal(&mut self, text: &Spanned<String>) {
                self.0.push(text.value().clone());
            }
        }

        let mut texts = Texts(Vec::new());
        texts.visit_body(&self.body()?);
        Ok(texts.0)
    }

    pub fn expression(&self) -> Result<Expression, Error> {
        self.check_separators()?;
        let mut expr = parser::parse_expr(&self.text).map_err(|error| self.syntax(&error))?;
        Whitespace::new(&self.text).visit_expr_mut(&mut expr);
        Ok(expr)
    }

    pub fn json(&self) -> Result<serde_json::Value, Error> {
        serde_json::from_str(&self.text)
            .map_err(|error| self.error(error.line(), format!("invalid JSON: {error}")))
    }

    pub fn locate(&self, fault: Fault) -> Error {
        let breaks = self.text.bytes().take(fault.offset).filter(|&byte| byte == b'\n').count();
        self.error(breaks + 1, fault.message)
    }

    fn check_separators(&self) -> Result<(), Error> {
        let Some((offset, _)) = self.text.match_indices(['=', ':']).nth(MAX_SEPARATORS) else {
            return Ok(());
        };
        let message = format!(
            "the file has more than {MAX_SEPARATORS} of = and :; read long texts with file()"
        );
        Err(self.locate(Fault { offset, message }))
    }

    fn syntax(&self, error: &parser::Error) -> Error {
        self.error(error.location().line(), error.message().to_owned())
    }

    fn error(&self, line: usize, message: String) -> Error {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
        let excerpt = (!text.is_empty()).then(|| text.chars().take(MAX_EXCERPT).collect());
        Error { location: Some(Location { file: self.name.to_owned(), line, excerpt }), message }
    }
}
