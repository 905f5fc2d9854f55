//! The difference between two versions of a job, as an indented outline.

use anyhow::Result;
use drover_model::{DiffKind, FieldDiff, JobDiff, ObjectDiff};

use crate::table::is_verbose;
use crate::terminal;

pub fn print(diff: &JobDiff) -> Result<()> {
    outline(diff, is_verbose()).iter().try_for_each(|line| terminal::line(line))
}

/// Without `all`, it leaves out what is unchanged, and what is inside a new job, group or task.
fn outline(job: &JobDiff, all: bool) -> Vec<String> {
    let mut outline = Outline { lines: Vec::new(), all };
    outline.level(0, &format!("Job {:?}", &*job.id), &job.own);
    for group in &job.task_groups {
        let updates = group.updates.iter().filter(|(_, count)| **count > 0);
        let updates: Vec<_> = updates.map(|(what, count)| format!("{count} {what}")).collect();
        outline.level(
            1,
            &format!("Group {:?}{}", group.own.name, in_parentheses(&updates)),
            &group.own,
        );
        for task in &group.tasks {
            let title = format!("Task {:?}{}", task.own.name, in_parentheses(&task.annotations));
            outline.level(2, &title, &task.own);
        }
    }
    outline.lines
}

struct Outline {
    lines: Vec<String>,
    all: bool,
}

impl Outline {
    fn level(&mut self, depth: usize, title: &str, diff: &ObjectDiff) {
        self.add(depth, diff.kind, title);
        if self.all || diff.kind == DiffKind::Edited {
            self.contents(depth + 1, diff);
        }
    }

    fn contents(&mut self, depth: usize, diff: &ObjectDiff) {
        for FieldDiff { kind, name, old, new, annotations } in &diff.fields {
            let value = match kind {
                DiffKind::Unchanged if !self.all => continue,
                DiffKind::Unchanged | DiffKind::Added => format!("{new:?}"),
                DiffKind::Deleted => format!("{old:?}"),
                DiffKind::Edited => format!("{old:?} => {new:?}"),
            };
            self.add(depth, *kind, &format!("{name}: {value}{}", in_parentheses(annotations)));
        }
        for object in &diff.objects {
            self.add(depth, object.kind, &object.name);
            self.contents(depth + 1, object);
        }
    }

    fn add(&mut self, depth: usize, kind: DiffKind, text: &str) {
        let mark = match kind {
            DiffKind::Unchanged => ' ',
            DiffKind::Added => '+',
            DiffKind::Deleted => '-',
            DiffKind::Edited => '~',
        };
        self.lines.push(format!("{mark} {}{text}", "  ".repeat(depth)));
    }
}

fn in_parentheses(notes: &[String]) -> String {
    if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) }
}
