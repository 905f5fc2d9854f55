//! Rules for constraints, affinities and spreads.

use super::{Report, repeats, require};
use crate::{Affinity, Constraint, JobType, MAX_PATTERN_BYTES, Spread, compile_pattern};

const NODE_TARGETS: [&str; 5] =
    ["node.unique.id", "node.unique.name", "node.datacenter", "node.class", "node.pool"];
const TARGET_PREFIXES: [&str; 3] = ["attr.", "meta.", "device."];
/// A short pattern can take milliseconds to compile.
const MAX_PATTERNS: usize = 256;

pub fn check(
    kind: JobType,
    constraints: &[Constraint],
    affinities: &[Affinity],
    spreads: &[Spread],
    report: &mut Report,
) {
    report.numbered("Constraint", constraints, check_constraint);
    report.numbered("Affinity", affinities, check_affinity);
    report.numbered("Spread", spreads, check_spread);
    if kind == JobType::System {
        require!(report, affinities.is_empty(), "System jobs may not have an affinity block");
        require!(report, spreads.is_empty(), "System jobs may not have a spread block");
    }
}

fn check_constraint(constraint: &Constraint, report: &mut Report) {
    let Constraint { l_target, operand, r_target } = constraint;
    match operand.as_str() {
        "" => return report.problem("Missing constraint operand"),
        "distinct_hosts" => return,
        "distinct_property" => require!(
            report,
            r_target.is_empty() || r_target.parse::<u64>().is_ok_and(|count| count >= 1),
            "Distinct Property must have an allowed count of 1 or greater: {r_target}"
        ),
        "is_set" | "is_not_set" => {
            require!(
                report,
                r_target.is_empty(),
                "Operator {operand:?} does not support an RTarget"
            );
        }
        _ => {
            let known = check_comparison(operand, r_target, report);
            require!(report, known, "Unknown constraint type {operand:?}");
        }
    }
    require!(report, !l_target.is_empty(), "no attribute provided but is required by operator");
    match l_target.strip_prefix("${").map(|rest| rest.strip_suffix('}')) {
        None => {}
        Some(None) => {
            report.problem(format_args!("attribute {l_target:?} is missing a closing brace"))
        }
        Some(Some(name)) => require!(
            report,
            NODE_TARGETS.contains(&name)
                || TARGET_PREFIXES.iter().any(|start| name.starts_with(start)),
            "unsupported attribute {l_target:?}"
        ),
    }
}

fn check_affinity(affinity: &Affinity, report: &mut Report) {
    let Affinity { l_target, operand, r_target, weight } = affinity;
    let known = check_comparison(operand, r_target, report);
    require!(report, known, "Unknown affinity operator {operand:?}");
    require!(report, !l_target.is_empty(), "No LTarget provided but is required");
    require!(report, *weight != 0, "Affinity weight cannot be zero");
    require!(
        report,
        (-100..=100).contains(weight),
        "Affinity weight must be within the range [-100,100]"
    );
}

/// Checks the right side of a comparison, and returns whether `operator` is one.
fn check_comparison(operator: &str, value: &str, report: &mut Report) -> bool {
    match operator {
        "=" | "==" | "is" | "!=" | "not" | "<" | "<=" | ">" | ">=" | "set_contains"
        | "set_contains_all" | "set_contains_any" => {
            require!(report, !value.is_empty(), "Operator {operator:?} requires an RTarget");
        }
        "regexp" => check_pattern(value, report),
        "version" => {
            require!(report, is_version_range(value), "Version constraint is invalid: {value:?}");
        }
        "semver" => require!(
            report,
            is_version_range(value) && !value.contains("~>"),
            "Semver constraint is invalid: {value:?}"
        ),
        _ => return false,
    }
    true
}

fn check_pattern(pattern: &str, report: &mut Report) {
    if !report.patterns.insert(pattern.to_owned()) {
        return;
    }
    if report.patterns.len() > MAX_PATTERNS {
        report.problem(format_args!("Job has over {MAX_PATTERNS} different regular expressions"));
    } else if let Err(error) = compile_pattern(pattern, MAX_PATTERN_BYTES) {
        report.problem(format_args!("Regular expression failed to compile: {error}"));
    }
}

/// Whether `text` is like `>= 1.2, < 2.0-beta`.
fn is_version_range(text: &str) -> bool {
    text.split(',').map(str::trim).all(|bound| {
        let operators = [">=", "<=", "!=", "~>", ">", "<", "="];
        let version = operators.iter().find_map(|operator| bound.strip_prefix(operator));
        let version = version.unwrap_or(bound).trim_start();
        let version = version.strip_prefix('v').unwrap_or(version);
        let digits = version.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (numbers, suffix) = version.split_at(digits.unwrap_or(version.len()));
        numbers.split('.').all(|number| number.parse::<u64>().is_ok())
            && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+.~".contains(c))
    })
}

fn check_spread(spread: &Spread, report: &mut Report) {
    require!(report, !spread.attribute.is_empty(), "Missing spread attribute");
    require!(
        report,
        (1..=100).contains(&spread.weight),
        "Spread block must have a positive weight from 0 to 100"
    );
    for (value, ..) in repeats(spread.spread_target.iter().map(|target| &target.value)) {
        report.problem(format_args!("Spread target value {value:?} already defined"));
    }
    let sum: u64 = spread.spread_target.iter().map(|target| u64::from(target.percent)).sum();
    require!(
        report,
        sum <= 100,
        "Sum of spread target percentages must not be greater than 100%; got {sum}%"
    );
}
