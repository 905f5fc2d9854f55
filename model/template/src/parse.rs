//! Reads Go's template syntax.

use std::collections::BTreeMap;

use crate::syntax::{Base, BlockKind, Command, Node, Operand, Pipeline};
use crate::value::Value;
use crate::{Error, MAX_DEPTH, Template, functions};

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Finds a function by its name.
type Functions = fn(&str) -> Option<functions::Function>;

pub fn template(
    source: &str,
    left: &str,
    right: &str,
    functions: Functions,
) -> Result<Template, Error> {
    let mut parser = Parser {
        rest: source,
        line: 1,
        left,
        right,
        functions,
        depth: 0,
        loops: 0,
        named: BTreeMap::new(),
    };
    match parser.nodes()? {
        (body, Ending::Input) => Ok(Template { body, named: parser.named }),
        (_, Ending::Else) => Err(parser.invalid("unexpected else")),
        (_, Ending::End) => Err(parser.invalid("unexpected end")),
    }
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    left: &'a str,
    right: &'a str,
    functions: Functions,
    depth: usize,
    /// How many `range` bodies are open.
    loops: usize,
    named: BTreeMap<String, Vec<Node>>,
}

/// What ended a run of nodes.
enum Ending {
    Input,
    /// The rest of its action is still unread.
    Else,
    End,
}

impl<'a> Parser<'a> {
    fn nodes(&mut self) -> Result<(Vec<Node>, Ending), Error> {
        let mut nodes = Vec::new();
        loop {
            let text = self.take(self.rest.find(self.left).unwrap_or(self.rest.len()));
            let has_action = self.eat(self.left);
            let trims = self.rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(SPACE));
            let text = if trims && self.eat("-") { text.trim_end_matches(SPACE) } else { text };
            nodes.extend((!text.is_empty()).then(|| Node::Text(text.to_owned())));
            if !has_action {
                return Ok((nodes, Ending::Input));
            }
            if self.eat_word("else") {
                return Ok((nodes, Ending::Else));
            }
            if self.eat_word("end") {
                return self.close().map(|()| (nodes, Ending::End));
            }
            nodes.extend(self.nested(Self::action)?);
        }
    }

    fn action(&mut self) -> Result<Option<Node>, Error> {
        if let Some(kind) = self.block_kind() {
            return self.block(kind).map(Some);
        }
        let line = self.line;
        let node = if self.eat("/*") {
            let length = self.rest.find("*/").ok_or_else(|| self.invalid("unclosed comment"))?;
            self.take(length + "*/".len());
            None
        } else if self.eat_word("define") {
            let name = self.name()?;
            return self.define(name).map(|()| None);
        } else if self.eat_word("block") {
            let (name, argument) = (self.name()?, Some(self.pipeline(1)?));
            self.define(name.clone())?;
            return Ok(Some(Node::Template { line, name, argument }));
        } else if self.eat_word("template") {
            let name = self.name()?;
            let argument = if self.at_close() { None } else { Some(self.pipeline(1)?) };
            Some(Node::Template { line, name, argument })
        } else if self.loops > 0 && self.eat_word("break") {
            Some(Node::Break)
        } else if self.loops > 0 && self.eat_word("continue") {
            Some(Node::Continue)
        } else {
            Some(Node::Action(self.pipeline(1)?))
        };
        self.close().map(|()| node)
    }

    fn block_kind(&mut self) -> Option<BlockKind> {
        let kinds = [("if", BlockKind::If), ("with", BlockKind::With), ("range", BlockKind::Range)];
        kinds.into_iter().find(|(word, _)| self.eat_word(word)).map(|(_, kind)| kind)
    }

    fn block(&mut self, kind: BlockKind) -> Result<Node, Error> {
        let loops = usize::from(kind == BlockKind::Range);
        let subject = self.pipeline(1 + loops)?;
        self.close()?;
        self.loops += loops;
        let (body, ending) = self.nodes()?;
        self.loops -= loops;
        let otherwise = match ending {
            Ending::Input => return Err(self.invalid("a block has no end")),
            Ending::End => Vec::new(),
            // `else if` shares its end with the block that it continues.
            Ending::Else => match self.block_kind() {
                Some(next) => vec![self.nested(|parser| parser.block(next))?],
                None => self.body()?,
            },
        };
        Ok(Node::Block { kind, subject, body, otherwise })
    }

    fn define(&mut self, name: String) -> Result<(), Error> {
        let loops = std::mem::take(&mut self.loops);
        let body = self.body()?;
        self.loops = loops;
        self.named.insert(name, body);
        Ok(())
    }

    /// Closes the open action, and reads up to the matching `end`.
    fn body(&mut self) -> Result<Vec<Node>, Error> {
        self.close()?;
        match self.nodes()? {
            (nodes, Ending::End) => Ok(nodes),
            (_, Ending::Else) => Err(self.invalid("unexpected else")),
            (_, Ending::Input) => Err(self.invalid("a block has no end")),
        }
    }

    fn name(&mut self) -> Result<String, Error> {
        match self.operand()?.base {
            Base::Literal(Value::Text(name)) => Ok(name.to_string()),
            _ => Err(self.invalid("a template's name must be in quotes")),
        }
    }

    fn pipeline(&mut self, max_targets: usize) -> Result<Pipeline, Error> {
        let line = self.line;
        let (targets, declares) = self.targets().unwrap_or_default();
        if targets.len() > max_targets {
            return Err(self.invalid("too many variables are declared"));
        }
        let mut commands = Vec::new();
        while commands.is_empty() || self.eat("|") {
            let mut command = Command { head: self.operand()?, arguments: Vec::new() };
            while !self.at_close() && !self.rest.starts_with(['|', ')']) {
                command.arguments.push(self.operand()?);
            }
            commands.push(command);
        }
        Ok(Pipeline { line, targets, declares, commands })
    }

    /// Reads `$a, $b :=` or `$a =`, and otherwise nothing.
    fn targets(&mut self) -> Option<(Vec<String>, bool)> {
        let (mut targets, mut rest) = (Vec::new(), self.rest);
        loop {
            let name = rest.trim_start_matches(SPACE).strip_prefix('$')?;
            let (name, after) = name.split_at(word_length(name));
            targets.push(name.to_owned());
            rest = after.trim_start_matches(SPACE);
            let Some(more) = rest.strip_prefix(',') else { break };
            rest = more;
        }
        let after = rest.strip_prefix(":=").or_else(|| rest.strip_prefix('='))?;
        self.take(self.rest.len() - after.len());
        Some((targets, rest.starts_with(':')))
    }

    fn operand(&mut self) -> Result<Operand, Error> {
        if self.at_close() {
            return Err(self.invalid("a value is missing"));
        }
        let mut ahead = self.rest.chars();
        let base = match (ahead.next(), ahead.next()) {
            (None, _) => return Err(self.invalid("unclosed action")),
            (Some('0'..='9' | '-' | '+'), _) | (Some('.'), Some('0'..='9')) => self.number()?,
            (Some('.'), Some(next)) if is_word(next) => Base::Dot,
            (Some(quote @ ('"' | '`' | '\'')), _) => self.quoted(quote)?,
            _ if self.eat(".") => Base::Dot,
            _ if self.eat("$") => Base::Variable(self.word().to_owned()),
            _ if self.eat("(") => {
                let inner = self.nested(|parser| parser.pipeline(1))?;
                self.eat(")").then_some(Base::Bracketed(inner)).ok_or(self.invalid("unclosed ("))?
            }
            (Some(first), _) if is_word(first) => self.identifier()?,
            (Some(other), _) => return Err(self.invalid(format!("unexpected {other:?}"))),
        };
        let mut fields = Vec::new();
        while self.rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_word)) {
            self.take(1);
            fields.push(self.word().to_owned());
        }
        Ok(Operand { base, fields })
    }

    fn identifier(&mut self) -> Result<Base, Error> {
        Ok(match self.word() {
            "nil" => Base::Literal(Value::Nil),
            word @ ("true" | "false") => Base::Literal(Value::Bool(word == "true")),
            word @ ("and" | "or") => Base::Until(word == "or"),
            word @ ("break" | "continue") => Err(self.invalid(format!("{word} outside range")))?,
            name => {
                let unknown = || Error::UnknownFunction { line: self.line, name: name.to_owned() };
                Base::Function(name.to_owned(), (self.functions)(name).ok_or_else(unknown)?)
            }
        })
    }

    fn number(&mut self) -> Result<Base, Error> {
        let end = self.rest.find(|c| !is_word(c) && !matches!(c, '.' | '+' | '-'));
        let text = self.take(end.unwrap_or(self.rest.len()));
        let plain = text.replace('_', "");
        let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
        let whole = (radixes.iter())
            .find_map(|(mark, radix)| i64::from_str_radix(plain.strip_prefix(mark)?, *radix).ok());
        let value = whole.map(Value::Int).or_else(|| plain.parse().ok().map(Value::Float));
        value.map(Base::Literal).ok_or_else(|| self.invalid(format!("bad number {text:?}")))
    }

    fn quoted(&mut self, quote: char) -> Result<Base, Error> {
        let mut text = String::new();
        let mut chars = self.rest[1..].chars();
        loop {
            match chars.next().filter(|c| *c != '\n' || quote == '`') {
                None => return Err(self.invalid("unterminated quoted string")),
                Some(c) if c == quote => break,
                Some('\\') if quote != '`' => {
                    text.push(escaped(&mut chars).ok_or_else(|| self.invalid("bad escape"))?);
                }
                Some(c) => text.push(c),
            }
        }
        self.take(self.rest.len() - chars.as_str().len());
        Ok(Base::Literal(match text.parse::<char>() {
            _ if quote != '\'' => text.into(),
            Ok(c) => Value::Int(u32::from(c).into()),
            Err(_) => return Err(self.invalid("single quotes hold one character")),
        }))
    }

    /// Skips spaces, and says whether the action's closing delimiter is next.
    fn at_close(&mut self) -> bool {
        self.skip_space();
        self.rest.strip_prefix('-').unwrap_or(self.rest).starts_with(self.right)
    }

    fn close(&mut self) -> Result<(), Error> {
        if !self.at_close() {
            return Err(self.invalid(format!("expected {}", self.right)));
        }
        let trims = self.eat("-");
        self.eat(self.right);
        if trims {
            self.skip_space();
        }
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == MAX_DEPTH {
            return Err(self.invalid(format!("nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn eat_word(&mut self, word: &str) -> bool {
        self.skip_space();
        self.rest[..word_length(self.rest)] == *word && self.eat(word)
    }

    fn word(&mut self) -> &'a str {
        self.take(word_length(self.rest))
    }

    fn skip_space(&mut self) {
        self.take(self.rest.len() - self.rest.trim_start_matches(SPACE).len());
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest.starts_with(text);
        self.take(if is_next { text.len() } else { 0 });
        is_next
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        taken
    }

    fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::Invalid { line: self.line, reason: reason.into() }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word(c)).unwrap_or(text.len())
}

/// Reads what follows a backslash.
fn escaped(chars: &mut std::str::Chars) -> Option<char> {
    let first = chars.next()?;
    let (mut digits, count, radix) = match first {
        '\\' | '"' | '\'' => return Some(first),
        'x' => (String::new(), 2, 16),
        'u' => (String::new(), 4, 16),
        'U' => (String::new(), 8, 16),
        '0'..='3' => (first.to_string(), 2, 8),
        _ => return "\x07\x08\t\n\x0b\x0c\r".chars().nth("abtnvfr".find(first)?),
    };
    digits.extend(chars.take(count));
    char::from_u32(u32::from_str_radix(&digits, radix).ok()?)
}
