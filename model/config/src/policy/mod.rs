//! The rules of an ACL policy, in Nomad's syntax.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use drover_model::{
    Capability, Grant, Level, Operation, PoolCapability, Rule, Rules, VariableCapability,
    VariableRule, VolumeCapability,
};

use crate::Error;
use crate::hcl1::{self, Entry};
use drover_source::suggestion;

const FILE: &str = "rules";
const BLOCKS: [&str; 10] = [
    "namespace",
    "node",
    "node_pool",
    "node_rpc",
    "host_volume",
    "agent",
    "operator",
    "plugin",
    "quota",
    "sentinel",
];

/// Unlike Nomad it refuses a key that it does not know, which may be a misspelt `deny`.
pub fn parse(source: &str) -> Result<Rules, Error> {
    let mut rules = Rules::default();
    let mut seen = BTreeSet::new();
    for block in &hcl1::parse(source, FILE)? {
        match block.key.as_str() {
            "namespace" => {
                for named in patterns(block, "")? {
                    rules.namespaces.push(rule(named, &["variables"], namespace_grants)?);
                    rules.variables.extend(variable_rules(named)?);
                }
            }
            "node_pool" => {
                for named in patterns(block, "_")? {
                    rules.node_pools.push(rule(named, &[], pool_grants)?);
                }
            }
            "host_volume" => {
                for named in patterns(block, "_.")? {
                    rules.host_volumes.push(rule(named, &[], volume_grants)?);
                }
            }
            key if !seen.insert(key) => return Err(invalid(block, "may appear only once")),
            "node" => rules.node = Some(plain_level(block)?),
            "node_rpc" => rules.node_rpc = Some(plain_level(block)?),
            "plugin" => rules.plugin = level(block)?,
            "agent" => rules.agent = Some(plain_level(block)?),
            "operator" => {
                rules.operations = rule(block, &[], operator_grants)?.grants;
                rules.operator = level(block)?;
            }
            "quota" => rules.quota = level(block)?,
            // These apply to features that Drover does not have.
            "sentinel" => drop(level(block)?),
            _ => return Err(unknown(block, &BLOCKS)),
        }
    }
    Ok(rules)
}

fn namespace_grants(level: Level) -> Option<Vec<Capability>> {
    use Capability::*;
    let scaling = [ReadJob, ReadJobScaling, ListScalingPolicies, ReadScalingPolicy];
    let read = [ListJobs, ParseJob, CsiListVolume, CsiReadVolume, HostVolumeRead];
    let scale = [ScaleJob, SubmitRecommendation];
    let tasks = [SubmitJob, DispatchJob, ReadLogs, ReadFs, AllocExec, AllocLifecycle];
    let volumes = [CsiMountVolume, CsiWriteVolume, HostVolumeCreate];
    match level {
        Level::Read => Some([&scaling[..], &read].concat()),
        Level::Scale => Some([&scaling[..], &scale].concat()),
        Level::Write => Some([&scaling[..], &read, &scale, &tasks, &volumes].concat()),
        _ => None,
    }
}

fn pool_grants(level: Level) -> Option<Vec<PoolCapability>> {
    use PoolCapability::*;
    read_or_write(level, &[Read], &[Write, Delete])
}

fn volume_grants(level: Level) -> Option<Vec<VolumeCapability>> {
    use VolumeCapability::*;
    read_or_write(level, &[MountReadOnly], &[MountReadWrite])
}

fn operator_grants(level: Level) -> Option<Vec<Operation>> {
    use Operation::*;
    read_or_write(level, &[LicenseRead, KeyringRead], &[SnapshotSave, KeyringRotate, KeyringDelete])
}

fn read_or_write<G: Grant>(level: Level, read: &[G], write: &[G]) -> Option<Vec<G>> {
    match level {
        Level::Read => Some(read.to_vec()),
        Level::Write => Some([read, write].concat()),
        _ => None,
    }
}

fn variable_rules(namespace: &Entry) -> Result<Vec<VariableRule>, Error> {
    let mut rules = Vec::new();
    for variables in entries(namespace)?.into_iter().filter(|entry| entry.key == "variables") {
        for paths in only(variables, &["path"])? {
            for path in entries(paths)? {
                if path.key.is_empty() || path.key.starts_with('/') {
                    return Err(invalid(path, "is no variable path: leave out any leading slash"));
                }
                only(path, &["capabilities"])?;
                let path = rule::<VariableCapability>(path, &[], |_| None)?;
                rules.push(VariableRule { namespace: namespace.key.clone(), path });
            }
        }
    }
    Ok(rules)
}

/// What a block grants by its `policy` and its `capabilities`.
fn rule<G: Grant + FromStr<Err: Display>>(
    block: &Entry,
    other_keys: &[&str],
    expand: fn(Level) -> Option<Vec<G>>,
) -> Result<Rule<G>, Error> {
    let mut grants = BTreeSet::new();
    for entry in only(block, &[&["policy", "capabilities"], other_keys].concat())? {
        if entry.key == "capabilities" {
            for word in entry.value.texts().map_err(|why| invalid(entry, why))? {
                grants.insert(word.parse().map_err(|error| at(entry, error))?);
            }
        }
    }
    match level(block)? {
        Some(Level::Deny) => grants.extend([G::DENY]),
        Some(level) => grants.extend(expand(level).ok_or_else(|| no_such_level(block, level))?),
        None => {}
    }
    Ok(Rule { pattern: block.key.clone(), grants })
}

fn level(block: &Entry) -> Result<Option<Level>, Error> {
    let given: Vec<_> = entries(block)?.into_iter().filter(|entry| entry.key == "policy").collect();
    match given[..] {
        [] => Ok(None),
        [entry] => match entry.value.text().map_err(|why| invalid(entry, why))? {
            "" => Ok(None),
            word => word.parse().map(Some).map_err(|error| at(entry, error)),
        },
        [_, again, ..] => Err(invalid(again, "may appear only once")),
    }
}

/// Of a block that has nothing else.
fn plain_level(block: &Entry) -> Result<Level, Error> {
    only(block, &["policy"])?;
    match level(block)? {
        Some(level @ (Level::Deny | Level::Read | Level::Write)) => Ok(level),
        Some(level) => Err(no_such_level(block, level)),
        None => Err(invalid(block, "needs a policy: read, write or deny")),
    }
}

/// The labelled blocks in `block`. A label has letters, digits, dashes, stars and `punctuation`.
fn patterns<'a>(block: &'a Entry, punctuation: &str) -> Result<Vec<&'a Entry>, Error> {
    let allowed =
        |c: char| c.is_ascii_alphanumeric() || "-*".contains(c) || punctuation.contains(c);
    let all = entries(block)?;
    for named in &all {
        if named.value.entries().is_err() {
            return Err(invalid(block, "needs a name or a pattern in quotes before its brace"));
        }
        if !(1..=128).contains(&named.key.len()) || !named.key.chars().all(allowed) {
            return Err(invalid(named, format_args!("is no name or pattern for a {}", block.key)));
        }
    }
    Ok(all)
}

fn only<'a>(block: &'a Entry, keys: &[&str]) -> Result<Vec<&'a Entry>, Error> {
    let all = entries(block)?;
    match all.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
        Some(entry) => Err(unknown(entry, keys)),
        None => Ok(all),
    }
}

fn entries(block: &Entry) -> Result<Vec<&Entry>, Error> {
    block.value.entries().map_err(|why| invalid(block, why))
}

fn no_such_level(block: &Entry, level: Level) -> Error {
    invalid(block, format_args!("cannot have the policy \"{level}\""))
}

fn unknown(entry: &Entry, known: &[&str]) -> Error {
    let hint = suggestion(&entry.key, known.iter().copied());
    at(entry, format_args!("unknown key {:?}{hint}", entry.key))
}

fn invalid(entry: &Entry, why: impl Display) -> Error {
    at(entry, format_args!("{:?} {why}", entry.key))
}

fn at(entry: &Entry, message: impl Display) -> Error {
    Error::at(FILE, entry.line, message.to_string())
}

#[cfg(test)]
mod tests;
