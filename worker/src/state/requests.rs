//! Restarts and signals that are asked for, by an operator, a check or a template.

use drover_model::{Span, Timestamp};
use nix::sys::signal::Signal;

use super::progress::{Action, Progress, Stage};
use super::task::{Phase, Role, Then};
use crate::event;

/// The tasks that an operator or a check means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    One(String),
    Running,
    /// Also those that have finished, which then run again in the usual order.
    All,
}

impl Selection {
    /// An empty name stands for the running ones.
    pub fn named(task: String) -> Self {
        if task.is_empty() { Self::Running } else { Self::One(task) }
    }
}

impl Progress {
    /// When the last of these tasks started, if they are running and none is being stopped.
    pub fn running_since(&self, selection: &Selection) -> Option<Timestamp> {
        let mut tasks = self.select(selection).ok()?.into_iter().map(|name| &self.tasks[&name]);
        tasks.try_fold(Timestamp::NEVER, |since, task| {
            (task.phase == Phase::Running).then(|| since.max(task.state.started_at.0))
        })
    }

    /// `then` says whether it counts against the tasks' policy.
    pub fn restart(
        &mut self,
        selection: &Selection,
        then: Then,
        reason: &str,
        now: Timestamp,
    ) -> Result<(), String> {
        if self.stage != Stage::Active {
            return Err("the allocation is not running".to_owned());
        }
        for name in self.select(selection)? {
            let Some(task) = self.tasks.get_mut(&name) else { continue };
            task.record(event::restart_signaled(reason), now);
            task.has_started &= *selection != Selection::All;
            match task.phase {
                Phase::Dead => task.restart("", Span::ZERO, now),
                _ => task.stop(then, Span::ZERO, now),
            }
        }
        Ok(())
    }

    pub fn signal(
        &mut self,
        selection: &Selection,
        signal: Signal,
        now: Timestamp,
    ) -> Result<Vec<Action>, String> {
        let names = self.select(selection)?;
        for (_, task) in self.tasks.iter_mut().filter(|(name, _)| names.contains(name)) {
            task.record(event::signaling(signal), now);
        }
        Ok(names.into_iter().map(|name| Action::Signal(name, signal)).collect())
    }

    fn select(&self, selection: &Selection) -> Result<Vec<String>, String> {
        let chosen = self.tasks.iter().filter(|(name, task)| match selection {
            Selection::One(wanted) => wanted == *name && task.has_process(),
            Selection::Running => task.has_process(),
            Selection::All => task.role != Role::Poststop,
        });
        let names: Vec<_> = chosen.map(|(name, _)| name.clone()).collect();
        match selection {
            Selection::One(name) if !self.tasks.contains_key(name) => {
                Err(format!("unknown task name {name:?}"))
            }
            _ if names.is_empty() => Err("Task not running".to_owned()),
            _ => Ok(names),
        }
    }
}
