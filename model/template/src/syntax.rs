//! A parsed template.

use crate::functions::Function;
use crate::value::Value;

#[derive(Debug)]
pub enum Node {
    Text(String),
    /// Prints its value, unless that goes into a variable.
    Action(Pipeline),
    Block {
        kind: BlockKind,
        subject: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        line: usize,
        name: String,
        argument: Option<Pipeline>,
    },
    Break,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    If,
    With,
    Range,
}

#[derive(Debug)]
pub struct Pipeline {
    pub line: usize,
    /// The variables that take its value. Only `range` has two.
    pub targets: Vec<String>,
    /// `:=` and not `=`.
    pub declares: bool,
    /// Each one's value is the last argument of the next.
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
}

#[derive(Debug)]
pub struct Operand {
    pub base: Base,
    pub fields: Vec<String>,
}

#[derive(Debug)]
pub enum Base {
    Dot,
    Variable(String),
    Literal(Value),
    Function(String, Function),
    /// `and` and `or`, which stop at the first argument with this truth.
    Until(bool),
    Bracketed(Pipeline),
}
