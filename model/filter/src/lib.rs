//! The expressions that filter a list, such as `Status == "running" and "gpu" in Meta`. No I/O.
//!
//! A row is anything that serializes, and only the fields that an expression names are looked at.
//! This crate is internal to Drover and has no stable interface.

mod eval;
mod parse;
mod pick;
mod syntax;
#[cfg(test)]
mod tests;

use std::str::FromStr;

pub use self::pick::{Fields, Lazy};
use self::syntax::Expression;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid filter: {0}")]
    Invalid(String),
    /// The caller said not to go on.
    #[error("the filter was interrupted")]
    Interrupted,
}

impl Error {
    fn invalid(why: impl std::fmt::Display) -> Self {
        Self::Invalid(why.to_string())
    }
}

#[derive(Debug)]
pub struct Filter(Expression);

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse::expression(text).map(Self)
    }
}

impl Filter {
    /// The paths that it looks at, each from the outside in.
    pub fn selectors(&self) -> Vec<&[String]> {
        let (mut found, mut unread) = (Vec::new(), vec![&self.0]);
        while let Some(expression) = unread.pop() {
            match expression {
                Expression::Or(parts) | Expression::And(parts) => unread.extend(parts),
                Expression::Not(inner) => unread.push(inner),
                Expression::Test(selector, _) => found.push(&selector[..]),
                Expression::Any(selector, _, inner) => {
                    found.push(&selector[..]);
                    unread.push(inner);
                }
            }
        }
        found
    }

    /// A field is taken from the first of the row's parts that has it. Nested `any` and `all` can
    /// take very long, so `may_go_on` is asked before each step.
    pub fn matches(
        &self,
        row: &[&dyn Fields],
        may_go_on: &dyn Fn() -> bool,
    ) -> Result<bool, Error> {
        eval::Scope { row, may_go_on, bound: &[] }.holds(&self.0)
    }
}
