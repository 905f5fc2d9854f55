//! Restarts and signals that an operator, a check or a template asks for.

use drover_model::{Span, Timestamp};
use nix::sys::signal::Signal;

use super::progress::{Action, Progress};
use super::task::{AfterStop, Phase, Role};
use crate::event;

/// The tasks that a request applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskSelector {
    One(String),
    Running,
    /// Also those that have finished, which then run again in the usual order.
    All,
}

impl TaskSelector {
    /// An empty name selects all running tasks.
    pub fn from_name(task: String) -> Self {
        if task.is_empty() { Self::Running } else { Self::One(task) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the allocation is not running")]
    AllocNotRunning,
    #[error("unknown task name {0:?}")]
    UnknownTask(String),
    #[error("Task not running")]
    TaskNotRunning,
}

impl Progress {
    /// When the last of these tasks started, if they are running and none is being stopped.
    pub fn running_since(&self, selector: &TaskSelector) -> Option<Timestamp> {
        let mut tasks = self.select(selector).ok()?.into_iter().map(|name| &self.tasks[&name]);
        tasks.try_fold(Timestamp::NEVER, |since, task| {
            (task.phase == Phase::Running).then(|| since.max(task.state.started_at.0))
        })
    }

    /// `then` decides whether the restart counts against the tasks' restart policy.
    pub fn restart(
        &mut self,
        selector: &TaskSelector,
        then: AfterStop,
        reason: &str,
        now: Timestamp,
    ) -> Result<(), RequestError> {
        if !self.is_active() {
            return Err(RequestError::AllocNotRunning);
        }
        for name in self.select(selector)? {
            let Some(task) = self.tasks.get_mut(&name) else { continue };
            task.record(event::restart_signaled(reason), now);
            task.has_started &= *selector != TaskSelector::All;
            match task.phase {
                Phase::Dead => task.restart("", Span::ZERO, now),
                _ => task.stop(then, Span::ZERO, now),
            }
        }
        Ok(())
    }

    pub fn signal(
        &mut self,
        selector: &TaskSelector,
        signal: Signal,
        now: Timestamp,
    ) -> Result<Vec<Action>, RequestError> {
        let names = self.select(selector)?;
        for (_, task) in self.tasks.iter_mut().filter(|(name, _)| names.contains(name)) {
            task.record(event::signaling(signal), now);
        }
        Ok(names.into_iter().map(|name| Action::Signal(name, signal)).collect())
    }

    fn select(&self, selector: &TaskSelector) -> Result<Vec<String>, RequestError> {
        let chosen = self.tasks.iter().filter(|(name, task)| match selector {
            TaskSelector::One(wanted) => wanted == *name && task.has_process(),
            TaskSelector::Running => task.has_process(),
            TaskSelector::All => task.role != Role::Poststop,
        });
        let names: Vec<_> = chosen.map(|(name, _)| name.clone()).collect();
        match selector {
            TaskSelector::One(name) if !self.tasks.contains_key(name) => {
                Err(RequestError::UnknownTask(name.clone()))
            }
            _ if names.is_empty() => Err(RequestError::TaskNotRunning),
            _ => Ok(names),
        }
    }
}
