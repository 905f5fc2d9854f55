//! A policy's rules, and how the rules of several policies combine.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    Access, Capability, Grant, Operation, PoolCapability, VariableCapability, VolumeCapability,
    wildcard_match,
};

keywords! {
    /// The shorthand `policy = ".."`.
    Level "unknown policy" {
        Deny = "deny",
        List = "list",
        Read = "read",
        Scale = "scale",
        Write = "write",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub namespaces: Vec<Rule<Capability>>,
    pub variables: Vec<VariableRule>,
    pub node_pools: Vec<Rule<PoolCapability>>,
    pub host_volumes: Vec<Rule<VolumeCapability>>,
    pub node: Option<Level>,
    pub node_rpc: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Level>,
    pub agent: Option<Level>,
    pub operator: Option<Level>,
    pub operations: BTreeSet<Operation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Level>,
}

/// What is granted on the names that match a pattern, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule<G: Grant> {
    pub pattern: String,
    pub grants: BTreeSet<G>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariableRule {
    /// A pattern too.
    pub namespace: String,
    pub path: Rule<VariableCapability>,
}

/// How loosely a pattern fits a name that it matches. Only an exact match scores zero.
pub(super) type Distance = usize;

pub(super) fn distance(pattern: &str, name: &str) -> Option<Distance> {
    wildcard_match(pattern, name).then(|| {
        let literal = pattern.bytes().filter(|byte| *byte != b'*').count();
        usize::from(pattern.contains('*')) + name.len() - literal
    })
}

/// Only the closest pattern counts, with all that any policy says under it. Between two that are
/// as close, the first in alphabetical order does.
pub(super) fn closest_allows<'a, K: Ord + Copy, G: Grant + 'a>(
    matches: impl Iterator<Item = (K, &'a BTreeSet<G>)> + Clone,
    wanted: G,
) -> bool {
    let closest = matches.clone().map(|(rank, _)| rank).min();
    let deciding = matches.filter(move |(rank, _)| Some(*rank) == closest);
    allows(deciding.flat_map(|(_, grants)| grants.iter().copied()), wanted)
}

pub(super) fn rules_allow<'a, G: Grant + 'a>(
    rules: impl Iterator<Item = &'a Rule<G>> + Clone,
    name: &str,
    wanted: G,
) -> bool {
    let rank = |rule: &'a Rule<G>| Some((distance(&rule.pattern, name)?, &rule.pattern));
    closest_allows(rules.filter_map(|rule| Some((rank(rule)?, &rule.grants))), wanted)
}

/// Whether the closest pattern for `name` says `deny`.
pub(super) fn rules_deny<'a, G: Grant + 'a>(
    rules: impl Iterator<Item = &'a Rule<G>> + Clone,
    name: &str,
) -> bool {
    let rank = |rule: &'a Rule<G>| Some((distance(&rule.pattern, name)?, &rule.pattern));
    let Some(closest) = rules.clone().filter_map(rank).min() else { return false };
    rules.filter(|&rule| rank(rule) == Some(closest)).any(|rule| rule.grants.contains(&G::DENY))
}

/// Whether there is any name for which the rules grant `wanted`.
pub(super) fn rules_ever_allow<'a, G: Grant + 'a>(
    rules: impl Iterator<Item = &'a Rule<G>> + Clone,
    wanted: G,
) -> bool {
    let granting = |rule: &&Rule<G>| allows(rule.grants.iter().copied(), wanted);
    rules.clone().filter(granting).any(|rule| {
        !rules.clone().any(|other| other.pattern == rule.pattern && other.grants.contains(&G::DENY))
    })
}

pub(super) fn allows<G: Grant>(mut held: impl Iterator<Item = G> + Clone, wanted: G) -> bool {
    !held.clone().any(|grant| grant == G::DENY) && held.any(|grant| grant.includes(wanted))
}

impl Grant for Level {
    const DENY: Self = Self::Deny;

    fn includes(self, wanted: Self) -> bool {
        self == wanted
            || matches!(
                (self, wanted),
                (Self::Write, Self::Read) | (Self::Write | Self::Read, Self::List)
            )
    }
}

impl From<Access> for Level {
    fn from(access: Access) -> Self {
        match access {
            Access::Read => Self::Read,
            Access::Write => Self::Write,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_as_far_from_a_name_as_its_stars_cover() {
        for (pattern, name, expected) in [
            ("web", "web", Some(0)),
            ("web", "web-1", None),
            ("web*", "web", Some(1)),
            ("*", "web", Some(4)),
            ("*-web", "prod-web", Some(5)),
            ("a*b*c", "a-b-b-c", Some(5)),
            ("ab*ba", "aba", None),
            ("a*b*b", "ab", None),
            ("**", "", Some(1)),
        ] {
            assert_eq!(distance(pattern, name), expected, "{pattern} on {name}");
        }
    }
}
