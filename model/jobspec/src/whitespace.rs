//! Applies `~` and `<<-` to the literal text of templates, once, after parsing.
//!
//! The parser leaves `~` to its caller, and its own `<<-` differs from Nomad's on blank lines and
//! around directives.

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::template::{Directive, Element, Strip, Template};
use hcl_edit::visit_mut::{self, VisitMut};

pub(super) struct Whitespace<'a> {
    source: &'a str,
}

/// A template in reading order, with its directives flattened.
enum Piece<'a> {
    Literal(&'a mut String),
    Marker(Strip),
}

impl VisitMut for Whitespace<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expression) {
        let text = expr.span().and_then(|span| self.source.get(span)).unwrap_or_default();
        let mut pieces = Vec::new();
        match expr {
            Expression::StringTemplate(template) => {
                flatten(template, None, &mut pieces);
                strip(&mut pieces, false);
            }
            Expression::HeredocTemplate(heredoc) => {
                flatten(&mut heredoc.template, Some(self.source), &mut pieces);
                strip(&mut pieces, true);
                if text.starts_with("<<-") {
                    dedent(&mut pieces);
                }
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

impl<'a> Whitespace<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source }
    }
}

/// With a `source`, literals are first restored to what was written there.
fn flatten<'a>(template: &'a mut Template, source: Option<&str>, pieces: &mut Vec<Piece<'a>>) {
    for element in template.iter_mut() {
        match element {
            Element::Literal(literal) => {
                if let Some(written) = source.and_then(|source| source.get(literal.span()?)) {
                    **literal = written.replace("$${", "${").replace("%%{", "%{");
                }
                pieces.push(Piece::Literal(literal));
            }
            Element::Interpolation(inner) => pieces.push(Piece::Marker(inner.strip)),
            Element::Directive(directive) => match &mut **directive {
                Directive::If(choice) => {
                    pieces.push(Piece::Marker(choice.if_expr.strip));
                    flatten(&mut choice.if_expr.template, source, pieces);
                    if let Some(otherwise) = &mut choice.else_expr {
                        pieces.push(Piece::Marker(otherwise.strip));
                        flatten(&mut otherwise.template, source, pieces);
                    }
                    pieces.push(Piece::Marker(choice.endif_expr.strip));
                }
                Directive::For(each) => {
                    pieces.push(Piece::Marker(each.for_expr.strip));
                    flatten(&mut each.for_expr.template, source, pieces);
                    pieces.push(Piece::Marker(each.endfor_expr.strip));
                }
            },
        }
    }
}

/// In a heredoc, `~` reaches no further than the neighbouring line.
fn strip(pieces: &mut [Piece], heredoc: bool) {
    for at in 1..pieces.len() {
        match &mut pieces[at - 1..=at] {
            [Piece::Marker(strip), Piece::Literal(text)] if strip.strip_end() => {
                let first_line = text.split_inclusive('\n').next().filter(|_| heredoc);
                let reach = first_line.unwrap_or(text);
                text.drain(..reach.len() - reach.trim_start().len());
            }
            [Piece::Literal(text), Piece::Marker(strip)] if strip.strip_start() => {
                let last_line = text.split_inclusive('\n').next_back().filter(|_| heredoc);
                let reach = last_line.unwrap_or(text);
                text.truncate(text.len() - (reach.len() - reach.trim_end().len()));
            }
            _ => {}
        }
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(pieces: &mut [Piece]) {
    let mut shared = usize::MAX;
    let mut starts_line = true;
    let mut literals = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Marker(_) if starts_line => return,
            Piece::Marker(_) => {}
            Piece::Literal(text) => {
                let indents = lines(text, starts_line).filter_map(|(_, indent)| indent);
                shared = indents.fold(shared, usize::min);
                let first_starts_line = std::mem::replace(&mut starts_line, text.ends_with('\n'));
                literals.push((text, first_starts_line));
            }
        }
    }
    for (text, starts_line) in literals {
        let kept = lines(text, starts_line)
            .flat_map(|(line, indent)| line.chars().skip(indent.map_or(0, |_| shared)));
        **text = kept.collect();
    }
}

/// Each line of a literal, with its indentation unless it is blank or continues another.
fn lines(text: &str, starts_line: bool) -> impl Iterator<Item = (&str, Option<usize>)> {
    text.split_inclusive('\n').enumerate().map(move |(number, line)| {
        let blank = line.ends_with('\n') && line.trim().is_empty();
        let indent = line.chars().take_while(|c| c.is_whitespace()).count();
        (line, (!blank && (starts_line || number > 0)).then_some(indent))
    })
}
