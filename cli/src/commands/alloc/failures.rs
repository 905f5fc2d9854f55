//! Why the allocations of a deployment fail, in their tasks' own words.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use drover_model::{
    ClientStatus, Deployment, DeploymentStatus, GroupName, TaskEvent, TaskState, TaskStatus,
};
use drover_rpc::methods::alloc::AllocStub;

use super::files::{frames, last_lines};
use crate::api::Api;
use crate::progress::Progress;
use crate::table::short;
use crate::terminal::{self, escape};

const TAIL_LINES: usize = 10;
const TAIL_BYTES: usize = 4 << 10;
/// The report must not hold the command up for long, whatever has become of the node.
const PATIENCE: Duration = Duration::from_secs(5);
/// The events that say why a task ended or could not start. What follows them only says so again.
const CAUSES: [&str; 6] = [
    "Terminated",
    "Driver Failure",
    "Setup Failure",
    "Failed Validation",
    "Failed Artifact Download",
    "Task hook failed",
];

/// The groups whose failure has been reported. One allocation speaks for each.
#[derive(Default)]
pub struct Failures(BTreeSet<GroupName>);

impl Failures {
    /// It reports at a group's first unhealthy allocation, since the deployment may last long after.
    pub fn report_new(&mut self, api: &Api, deployment: &Deployment, progress: &Progress) {
        let has_failed = deployment.status == DeploymentStatus::Failed;
        let is_ill =
            |name: &&GroupName| has_failed || deployment.task_groups[*name].unhealthy_allocs > 0;
        let groups = deployment.task_groups.keys().filter(is_ill);
        let new = Vec::from_iter(groups.filter(|name| self.0.insert(GroupName::clone(name))));
        if new.is_empty() {
            return;
        }
        let allocs = api.at(&["deployment", "allocations", &deployment.id.to_string()]);
        // The deployment's own outcome is still reported without them.
        let Ok(allocs) = allocs.within(PATIENCE).get::<Vec<AllocStub>>() else { return };
        for group in new {
            let ill = allocs.iter().filter(|it| it.task_group == *group && is_unhealthy(it));
            if let Some(alloc) = ill.max_by_key(|alloc| alloc.create_index) {
                let report = explain(api, alloc);
                progress.suspend(|| terminal::warn(report));
            }
        }
    }
}

fn is_unhealthy(alloc: &AllocStub) -> bool {
    alloc.client_status == ClientStatus::Failed
        || alloc.deployment_status.as_ref().is_some_and(|it| it.healthy == Some(false))
}

fn explain(api: &Api, alloc: &AllocStub) -> String {
    let title = format!("Allocation {} of {} is unhealthy", short(alloc.id), alloc.name);
    let tasks = alloc.task_states.iter().flat_map(|tasks| tasks.iter());
    let rank = |task: &TaskState| (task.failed, task.restarts, task.state == TaskStatus::Pending);
    let Some((name, task)) = tasks.max_by_key(|(_, task)| rank(task)) else {
        return escape(&format!("{title}: {}", alloc.client_description), &[]);
    };
    let why = cause(&task.events).map(|event| format!("{}: {}", event.kind, describe(event)));
    let mut report = escape(&format!("{title}. Task \"{name}\": {}", why.unwrap_or_default()), &[]);
    match end_of_stderr(api, alloc, name) {
        Ok(text) if text.trim().is_empty() => {}
        Ok(text) => {
            report += "\nIts standard error ends with:";
            text.lines().for_each(|line| report += &format!("\n  {line}"));
        }
        // A task that never started has no log.
        Err(_) if task.started_at.get().is_none() => {}
        Err(error) => {
            let error = error.to_string();
            report += "\nIts standard error cannot be read: ";
            report += error.lines().next().unwrap_or_default();
        }
    }
    report
}

/// A task that the client has killed ends with a signal, so the reason for the kill comes first.
fn cause(events: &[TaskEvent]) -> Option<&TaskEvent> {
    let latest = |is_it: fn(&TaskEvent) -> bool| events.iter().rev().find(|event| is_it(event));
    latest(|event| event.fails_task && event.kind == "Killing")
        .or_else(|| latest(|event| CAUSES.contains(&event.kind.as_str())))
        .or(events.last())
}

pub fn describe(event: &TaskEvent) -> &str {
    if event.display_message.is_empty() { &event.message } else { &event.display_message }
}

fn end_of_stderr(api: &Api, alloc: &AllocStub, task: &str) -> Result<String> {
    let log = api.at(&["client", "fs", "logs", &alloc.id.to_string()]).with("task", task);
    let log = log.with("type", "stderr").with("origin", "end").with("offset", TAIL_BYTES);
    let mut end = Vec::new();
    for frame in frames(log.with("follow", false), Some(PATIENCE))? {
        end.extend(frame?);
        if end.len() >= TAIL_BYTES {
            break;
        }
    }
    let start = end.len() - last_lines(&end, TAIL_LINES).unwrap_or(end.len());
    Ok(String::from_utf8_lossy(&end[start..]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_not_what_followed_from_it() {
        for (kinds, expected) in [
            ("Started,Terminated,Not Restarting!,Alloc Unhealthy", "Terminated"),
            ("Driver Failure,Not Restarting!,Killing", "Driver Failure"),
            ("Started,Killing!,Terminated,Killed", "Killing"),
            ("Started,Alloc Unhealthy", "Alloc Unhealthy"),
        ] {
            let event = |kind: &str| TaskEvent {
                kind: kind.trim_end_matches('!').to_owned(),
                fails_task: kind.ends_with('!'),
                ..TaskEvent::default()
            };
            let events = Vec::from_iter(kinds.split(',').map(event));
            assert_eq!(cause(&events).unwrap().kind, expected);
        }
    }
}
