//! An expression, as a tree.

use regex::Regex;

/// Fields, keys and positions, from the outside in. It is never empty.
pub type Selector = Vec<String>;

#[derive(Debug)]
pub enum Expression {
    Or(Vec<Self>),
    And(Vec<Self>),
    Not(Box<Self>),
    Test(Selector, Test),
    /// `all` is read as "not any that is not".
    Any(Selector, Binding, Box<Self>),
}

/// A value is text until it meets a field, whose type says how to read it.
#[derive(Debug)]
pub enum Test {
    Equals(String),
    Contains(String),
    Matches(Regex),
    IsEmpty,
    IsNil,
}

#[derive(Debug)]
pub enum Binding {
    /// A list's item, or a map's key.
    One(String),
    /// The position or the key, and the item.
    Both(String, String),
}

impl Expression {
    pub fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Self::Not(Box::new(self)) } else { self }
    }
}
