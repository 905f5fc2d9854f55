//! Requirements such as `>= 1.2, < 2` on versions as nodes report them.
//!
//! Those are looser than Semantic Versioning allows (`22.04`, `5.15.0.1-aws`, `v1.2rc1`), which is
//! why no crate reads them here.

use std::cmp::Ordering;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// A pre-release is in no range, unless the bound is a pre-release of the same version.
    Version,
    /// A pre-release comes just before its release. There is no `~>`.
    Semver,
}

pub fn satisfies(version: &str, requirements: &str, dialect: Dialect) -> bool {
    let Some(version) = Version::parse(version) else { return false };
    requirements.split(',').all(|requirement| {
        let requirement = requirement.trim();
        let bound = requirement.trim_start_matches(['=', '!', '<', '>', '~']);
        let operator = &requirement[..requirement.len() - bound.len()];
        Version::parse(bound.trim()).is_some_and(|bound| version.meets(operator, &bound, dialect))
    })
}

struct Version<'a> {
    numbers: Vec<u64>,
    pre_release: Option<&'a str>,
}

/// A part of a pre-release. Numbers come before words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    Number(u64),
    Word(&'a str),
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let text = text.split_once('+').map_or(text, |(text, _build)| text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (numbers, rest) = text.split_at(end);
        if !rest.chars().all(|c| c.is_ascii_alphanumeric() || "-.~".contains(c)) {
            return None;
        }
        Some(Self {
            numbers: numbers.split('.').map(|n| n.parse().ok()).collect::<Option<_>>()?,
            pre_release: (!rest.is_empty()).then(|| rest.strip_prefix('-').unwrap_or(rest)),
        })
    }

    fn meets(&self, operator: &str, bound: &Self, dialect: Dialect) -> bool {
        let release = self.compare_numbers(bound, self.numbers.len().max(bound.numbers.len()));
        let order = release.then_with(|| match (self.pre_release, bound.pre_release) {
            (Some(own), Some(other)) => parts(own).cmp(parts(other)),
            (own, other) => own.is_none().cmp(&other.is_none()),
        });
        let in_range = dialect == Dialect::Semver
            || self.pre_release.is_none()
            || (bound.pre_release.is_some() && release.is_eq());
        match operator {
            "" | "=" => order.is_eq(),
            "!=" => order.is_ne(),
            "<" => in_range && order.is_lt(),
            "<=" => in_range && order.is_le(),
            ">" => in_range && order.is_gt(),
            ">=" => in_range && order.is_ge(),
            "~>" if dialect == Dialect::Version => {
                let fixed = bound.numbers.len() - 1;
                in_range && order.is_ge() && self.compare_numbers(bound, fixed).is_eq()
            }
            _ => false,
        }
    }

    /// Compares the first `count` numbers, taking missing ones for zero.
    fn compare_numbers(&self, other: &Self, count: usize) -> Ordering {
        let number = |version: &Self, at| version.numbers.get(at).copied().unwrap_or(0);
        (0..count).map(|at| number(self, at)).cmp((0..count).map(|at| number(other, at)))
    }
}

fn parts(pre_release: &str) -> impl Iterator<Item = Part<'_>> {
    pre_release.split('.').map(|part| part.parse().map_or(Part::Word(part), Part::Number))
}
