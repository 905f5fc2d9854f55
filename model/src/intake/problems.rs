//! Collecting all that is wrong with a job, so that its author can fix it in one go.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

/// The most problems, and the most warnings, that are reported for one job.
const MAX_FINDINGS: usize = 100;

/// Why a job is refused. It prints in the layout of Nomad's lists of errors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobProblems(Vec<String>);

impl JobProblems {
    pub fn one(problem: impl Display) -> Self {
        Self(vec![problem.to_string()])
    }

    /// Never empty.
    pub fn list(&self) -> &[String] {
        &self.0
    }
}

impl Display for JobProblems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => f.write_str("1 error occurred:")?,
            count => write!(f, "{count} errors occurred:")?,
        }
        self.0.iter().try_for_each(|problem| write!(f, "\n\t* {problem}"))
    }
}

impl std::error::Error for JobProblems {}

#[derive(Default)]
pub struct Report {
    /// The blocks around the one that is being checked, outermost first.
    scopes: Vec<String>,
    problems: Vec<String>,
    warnings: Vec<String>,
    /// The regular expressions that have been checked.
    pub patterns: BTreeSet<String>,
}

impl Report {
    pub fn problem(&mut self, problem: impl Display) {
        record(&mut self.problems, &self.scopes, "validation failed", problem);
    }

    pub fn warn(&mut self, warning: impl Display) {
        record(&mut self.warnings, &self.scopes, "has warnings", warning);
    }

    /// Puts `scope`, such as `Task web`, before all that `check` finds.
    pub fn within(&mut self, scope: impl Display, check: impl FnOnce(&mut Self)) {
        self.scopes.push(scope.to_string());
        check(self);
        self.scopes.pop();
    }

    /// Checks each item within a scope such as `Template 2`.
    pub fn numbered<T>(
        &mut self,
        noun: &str,
        items: impl IntoIterator<Item = T>,
        mut check: impl FnMut(T, &mut Self),
    ) {
        for (item, number) in items.into_iter().zip(1..) {
            self.within(format_args!("{noun} {number}"), |report| check(item, report));
        }
    }

    /// The warnings, unless there are problems.
    pub fn finish(self) -> Result<Vec<String>, JobProblems> {
        if self.problems.is_empty() { Ok(self.warnings) } else { Err(JobProblems(self.problems)) }
    }
}

fn record(findings: &mut Vec<String>, scopes: &[String], heading: &str, finding: impl Display) {
    if findings.len() < MAX_FINDINGS {
        let prefix: String = scopes.iter().map(|scope| format!("{scope} {heading}: ")).collect();
        findings.push(format!("{prefix}{finding}"));
    }
}

/// Reports a problem unless the condition holds.
macro_rules! require {
    ($report:expr, $condition:expr, $($problem:tt)+) => {
        if !$condition {
            $report.problem(format_args!($($problem)+));
        }
    };
}

pub(super) use require;
