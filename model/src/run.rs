//! What the history keeps of an allocation that has ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    AllocId, AllocName, Allocation, ClientStatus, DesiredStatus, GroupName, Index, Job, JobId,
    Namespace, NodeId, TaskEvent, TaskState, Timestamp,
};

const KEPT_EVENTS: usize = 5;
/// For each text that a client has written.
const MAX_TEXT_BYTES: usize = 512;

keywords! {
    RunOutcome "invalid outcome" {
        /// Its tasks came to their own end.
        Complete = "complete",
        Failed = "failed",
        /// Its node fell silent, and has not said what became of it.
        Lost = "lost",
        /// The servers ended it, as for an update, a drain or a stopped job.
        Stopped = "stopped",
    }
}

impl RunOutcome {
    /// `None` until its client has ended it, or is given up on.
    pub fn of(alloc: &Allocation) -> Option<Self> {
        let was_cut_short = |task: &TaskState| {
            task.started_at.get().is_none()
                || task.events.iter().any(|event| matches!(&*event.kind, "Killing" | "Killed"))
        };
        // One that was told to stop may have finished before it heard of that.
        let was_stopped = || {
            let tasks = &alloc.task_states;
            alloc.desired_status != DesiredStatus::Run
                && (tasks.is_empty() || tasks.values().any(was_cut_short))
        };
        match alloc.client_status {
            ClientStatus::Complete if was_stopped() => Some(Self::Stopped),
            ClientStatus::Complete => Some(Self::Complete),
            ClientStatus::Failed => Some(Self::Failed),
            ClientStatus::Lost => Some(Self::Lost),
            ClientStatus::Pending | ClientStatus::Running | ClientStatus::Unknown => None,
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Lost)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Run {
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    pub alloc_name: AllocName,
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    #[serde(rename = "ParentID")]
    pub parent_id: JobId,
    pub job_version: u64,
    /// For a child, the version of its parent that launched it, if that was still kept at its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_version: Option<u64>,
    /// Tells apart the jobs that have had one ID.
    pub job_create_index: Index,
    pub task_group: GroupName,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub node_name: String,
    pub outcome: RunOutcome,
    pub description: String,
    pub create_time: Timestamp,
    /// When the servers first took it to have ended. A later report does not move it.
    pub end_time: Timestamp,
    pub tasks: BTreeMap<String, TaskRun>,
    /// Like each task's `stderr`, it is stored apart and filled in by [`Run::with_stderr`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr_error: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskRun {
    pub failed: bool,
    /// Of the last time that it exited.
    pub exit_code: Option<i64>,
    pub signal: i64,
    pub restarts: u64,
    /// Of its last start, by the node's clock.
    pub start_time: Timestamp,
    pub end_time: Timestamp,
    pub events: Vec<RunEvent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RunEvent {
    #[serde(rename = "Type")]
    pub kind: String,
    pub time: Timestamp,
    pub message: String,
}

/// Where a run stands in the history, which is in the order of ending.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RunKey {
    pub end_time: Timestamp,
    pub alloc: AllocId,
}

/// The end of each failed task's standard error. It may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunStderr {
    pub run: RunKey,
    pub tasks: BTreeMap<String, String>,
    /// Why some are missing.
    pub error: String,
}

impl Run {
    /// `job` is the version that the allocation ran. `None` if it has not ended.
    pub fn new(alloc: &Allocation, job: &Job, end_time: Timestamp) -> Option<Self> {
        let outcome = RunOutcome::of(alloc)?;
        let description = match outcome {
            RunOutcome::Complete | RunOutcome::Failed => &alloc.client_description,
            RunOutcome::Lost | RunOutcome::Stopped => &alloc.desired_description,
        };
        let tasks = alloc.task_states.iter().map(|(name, task)| (shortened(name), task.into()));
        Some(Self {
            alloc_id: alloc.id,
            alloc_name: alloc.name.clone(),
            namespace: alloc.namespace.clone(),
            job_id: alloc.job_id.clone(),
            parent_id: job.parent_id.clone(),
            job_version: job.version,
            parent_version: None,
            job_create_index: job.create_index,
            task_group: alloc.task_group.clone(),
            node_id: alloc.node_id,
            node_name: shortened(&alloc.node_name),
            outcome,
            description: shortened(description),
            create_time: alloc.create_time,
            end_time,
            tasks: tasks.collect(),
            stderr_error: String::new(),
        })
    }

    pub fn key(&self) -> RunKey {
        RunKey { end_time: self.end_time, alloc: self.alloc_id }
    }

    pub fn with_stderr(mut self, RunStderr { mut tasks, error, .. }: RunStderr) -> Self {
        self.tasks.iter_mut().for_each(|(name, task)| task.stderr = tasks.remove(name));
        Self { stderr_error: error, ..self }
    }
}

impl From<&TaskState> for TaskRun {
    fn from(task: &TaskState) -> Self {
        let exit = task.events.iter().rfind(|event| event.kind == "Terminated");
        let last_events = &task.events[task.events.len().saturating_sub(KEPT_EVENTS)..];
        Self {
            failed: task.failed,
            exit_code: exit.map(|event| event.exit_code),
            signal: exit.map_or(0, |event| event.signal),
            restarts: task.restarts,
            start_time: task.started_at.0,
            end_time: task.finished_at.0,
            events: last_events.iter().map(RunEvent::from).collect(),
            stderr: None,
        }
    }
}

impl From<&TaskEvent> for RunEvent {
    fn from(event: &TaskEvent) -> Self {
        let TaskEvent { kind, time, message, display_message, .. } = event;
        let message = if display_message.is_empty() { message } else { display_message };
        Self { kind: shortened(kind), time: *time, message: shortened(message) }
    }
}

impl Allocation {
    /// The tasks whose standard error may say why it failed.
    pub fn failed_tasks(&self) -> impl Iterator<Item = &str> {
        let tasks = self.task_states.iter();
        tasks.filter(|(_, it)| it.failed && it.started_at.get().is_some()).map(|(name, _)| &**name)
    }
}

/// The IDs of the periodic and parameterized jobs that a job with this ID descends from.
pub fn ancestor_ids(id: &str) -> impl Iterator<Item = &str> {
    let marks = id.match_indices("/periodic-").chain(id.match_indices("/dispatch-"));
    marks.map(|(at, _)| &id[..at])
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::from_json;

    fn run(desired: &str, client: &str, events: Value) -> Option<Run> {
        let task = json!({"StartedAt": "2024-05-06T07:08:09Z", "Events": events});
        let alloc =
            json!({"DesiredStatus": desired, "ClientStatus": client, "TaskStates": {"t": task}});
        Run::new(&from_json(alloc).unwrap(), &Job::default(), Timestamp(1))
    }

    #[test]
    fn work_that_finished_by_itself_was_not_stopped() {
        for (desired, client, last_event, expected) in [
            ("run", "complete", "Terminated", Some(RunOutcome::Complete)),
            ("run", "complete", "Killed", Some(RunOutcome::Complete)),
            ("stop", "complete", "Terminated", Some(RunOutcome::Complete)),
            ("stop", "complete", "Killed", Some(RunOutcome::Stopped)),
            ("evict", "failed", "Killed", Some(RunOutcome::Failed)),
            ("stop", "lost", "Started", Some(RunOutcome::Lost)),
            ("stop", "running", "Killing", None),
        ] {
            let outcome = run(desired, client, json!([{"Type": last_event}])).map(|it| it.outcome);
            assert_eq!(outcome, expected, "{desired} {client} {last_event}");
        }
    }

    #[test]
    fn the_last_exit_outlasts_its_event_and_texts_are_cut() {
        let exits = [1, 7].map(|code| json!({"Type": "Terminated", "ExitCode": code}));
        let later = vec![json!({"Message": "€".repeat(200)}); KEPT_EVENTS];
        let run = run("run", "failed", [exits.to_vec(), later].concat().into()).unwrap();
        let task = &run.tasks["t"];
        assert_eq!((task.exit_code, task.events.len()), (Some(7), KEPT_EVENTS));
        assert_eq!(task.events[0].message, "€".repeat(170));
    }

    #[test]
    fn a_child_of_a_child_has_two_ancestors() {
        let ancestors = |id| Vec::from_iter(ancestor_ids(id));
        assert_eq!(ancestors("a/b/dispatch-1-x/periodic-2"), ["a/b/dispatch-1-x", "a/b"]);
        assert!(ancestors("a/periodic").is_empty());
    }
}
