//! The difference between two versions of a job, in the shape that `job plan` and `job history`
//! print.
//!
//! It compares the jobs' JSON, so it covers the fields that Drover does not know too. The
//! schema says how the known ones are shown.

mod compare;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::compare::{Pair, pair_up};
use crate::keyword::keywords;
use crate::schema::{Block, Schema};
use crate::{Extra, Job, JobId, Task, TaskGroup};

keywords! {
    DiffKind "invalid diff type" {
        Unchanged = "None",
        Added = "Added",
        Deleted = "Deleted",
        Edited = "Edited",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct JobDiff {
    #[serde(rename = "ID")]
    pub id: JobId,
    #[serde(flatten)]
    pub own: ObjectDiff,
    pub task_groups: Vec<GroupDiff>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupDiff {
    #[serde(flatten)]
    pub own: ObjectDiff,
    pub tasks: Vec<TaskDiff>,
    /// How many allocations a plan would create, destroy and so on.
    pub updates: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskDiff {
    #[serde(flatten)]
    pub own: ObjectDiff,
    pub annotations: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ObjectDiff {
    #[serde(rename = "Type")]
    pub kind: DiffKind,
    pub name: String,
    pub fields: Vec<FieldDiff>,
    /// Only those that differ.
    pub objects: Vec<ObjectDiff>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct FieldDiff {
    #[serde(rename = "Type")]
    pub kind: DiffKind,
    pub name: String,
    pub old: String,
    pub new: String,
    pub annotations: Vec<String>,
}

impl Job {
    /// How it differs from `old`, or from nothing.
    pub fn diff_from(&self, old: Option<&Self>) -> JobDiff {
        let [old, new] = [old, Some(self)].map(|job| serde_json::to_value(job?).ok());
        let jobs = [&old, &new].map(|job| job.as_ref()?.as_object());
        let task_groups: Vec<_> = named(jobs, "TaskGroups").map(group_diff).collect();
        let own = level("", jobs, &Self::SCHEMA, task_groups.iter().map(|group| &group.own));
        JobDiff { id: self.id.clone(), own, task_groups }
    }
}

fn group_diff((name, groups): (String, Pair<Extra>)) -> GroupDiff {
    let task_diff = |(name, tasks): (String, _)| TaskDiff {
        own: level(&name, tasks, &Task::SCHEMA, std::iter::empty()),
        annotations: Vec::new(),
    };
    let tasks: Vec<_> = named(groups, "Tasks").map(task_diff).collect();
    let own = level(&name, groups, &TaskGroup::SCHEMA, tasks.iter().map(|task| &task.own));
    GroupDiff { own, tasks, updates: BTreeMap::new() }
}

/// A job, a group or a task. Unlike the blocks inside it, it leaves its unchanged fields out.
fn level<'a>(
    name: &str,
    sides: Pair<Extra>,
    schema: &Schema,
    mut parts: impl Iterator<Item = &'a ObjectDiff>,
) -> ObjectDiff {
    let mut diff = compare::object(name, sides, schema.fields);
    diff.fields.retain(|field| field.kind != DiffKind::Unchanged);
    if diff.kind == DiffKind::Unchanged && parts.any(|part| part.kind != DiffKind::Unchanged) {
        diff.kind = DiffKind::Edited;
    }
    diff
}

/// The blocks in each side's list, matched by name.
fn named<'a>(
    sides: Pair<'a, Extra>,
    list: &str,
) -> impl Iterator<Item = (String, Pair<'a, Extra>)> {
    let name = |block: &Extra| block.get("Name").and_then(Value::as_str).unwrap_or("").to_owned();
    pair_up(sides.map(|side| side?.get(list)), name)
}
