//! The comparisons that constraints and affinities make.

use std::borrow::Cow;
use std::cmp::Ordering;

use drover_model::{MAX_PATTERN_BYTES, Node, compile_pattern};
use regex::Regex;

use super::version::{self, Dialect};

/// One side of a comparison: literal text, or a property of the node such as `${meta.rack}`.
#[derive(Clone, Copy)]
pub struct Target<'a>(pub &'a str);

impl<'a> Target<'a> {
    pub fn of<'v>(self, node: &'v Node) -> Option<Cow<'v, str>>
    where
        'a: 'v,
    {
        let Some(property) = self.property() else { return Some(self.0.into()) };
        let value = match property.split_once('.')? {
            ("node", "unique.id") => return Some(node.id.to_string().into()),
            ("node", "unique.name") => &node.name,
            ("node", "datacenter") => &node.datacenter,
            ("node", "class") => &node.node_class,
            ("node", "pool") => &node.node_pool,
            ("attr", key) => node.attributes.get(key)?,
            ("meta", key) => node.meta.get(key)?,
            _ => return None,
        };
        Some(value.into())
    }

    /// Whether nodes of one cohort can differ in it.
    fn is_unique(self) -> bool {
        let key = self.property().and_then(|property| property.split_once('.'));
        key.is_some_and(|(_, key)| key.starts_with("unique."))
    }

    pub fn property(self) -> Option<&'a str> {
        self.0.strip_prefix("${").map(|rest| rest.strip_suffix('}').unwrap_or(rest))
    }
}

pub struct Condition<'a> {
    left: Target<'a>,
    operator: &'a str,
    right: Target<'a>,
    /// The compiled right side, if it is a valid pattern that is the same for every node.
    pattern: Option<Regex>,
}

impl<'a> Condition<'a> {
    pub fn new(left: &'a str, operator: &'a str, right: &'a str) -> Self {
        let (left, right) = (Target(left), Target(right));
        let is_pattern = operator == "regexp" && right.property().is_none();
        let pattern =
            is_pattern.then(|| compile_pattern(right.0, MAX_PATTERN_BYTES).ok()).flatten();
        Self { left, operator, right, pattern }
    }

    /// An unknown operator, or a pattern or version that cannot be read, holds nowhere.
    pub fn holds(&self, node: &Node) -> bool {
        self.holds_between(self.left.of(node).as_deref(), self.right.of(node).as_deref())
    }

    pub fn sides(&self) -> [Target<'a>; 2] {
        [self.left, self.right]
    }

    /// Whether it holds on all the nodes of a cohort or on none.
    pub fn is_shared(&self) -> bool {
        !self.left.is_unique() && !self.right.is_unique()
    }

    /// Whether it holds if its sides have these values.
    pub fn holds_between(&self, left: Option<&str>, right: Option<&str>) -> bool {
        match (self.operator, left, right) {
            ("is_set", left, _) => left.is_some(),
            ("is_not_set", left, _) => left.is_none(),
            ("!=" | "not", left, right) => left != right,
            (_, Some(left), Some(right)) => self.compare(left, right),
            _ => false,
        }
    }

    /// Whether it asks about a fingerprinted attribute that the node does not report.
    pub fn lacks_attribute(&self, node: &Node) -> bool {
        let mut sides = [self.left, self.right].into_iter();
        sides.any(|side| side.0.starts_with("${attr.") && side.of(node).is_none())
    }

    fn compare(&self, left: &str, right: &str) -> bool {
        let is_in_left = |wanted| items(left).any(|item| item == wanted);
        match self.operator {
            "=" | "==" | "is" => left == right,
            "<" => order(left, right).is_lt(),
            "<=" => order(left, right).is_le(),
            ">" => order(left, right).is_gt(),
            ">=" => order(left, right).is_ge(),
            "version" => version::satisfies(left, right, Dialect::Version),
            "semver" => version::satisfies(left, right, Dialect::Semver),
            "set_contains" | "set_contains_all" => items(right).all(is_in_left),
            "set_contains_any" => items(right).any(is_in_left),
            "regexp" if self.right.property().is_some() => {
                compile_pattern(right, MAX_PATTERN_BYTES)
                    .is_ok_and(|pattern| pattern.is_match(left))
            }
            "regexp" => self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(left)),
            _ => false,
        }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

/// As numbers if both are numbers, and otherwise as text.
fn order(left: &str, right: &str) -> Ordering {
    let integers = || Some(left.parse::<i64>().ok()?.cmp(&right.parse().ok()?));
    let floats = || left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?);
    integers().or_else(floats).unwrap_or_else(|| left.cmp(right))
}
