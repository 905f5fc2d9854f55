//! One task's way from waiting to dead. It touches nothing, and is told the time.

use drover_model::{Hook, JobType, Span, Task, TaskEvent, TaskState, TaskStatus, Time, Timestamp};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::restart::{RestartTracker, Verdict};
use crate::blocks::TaskBlocks;
use crate::event;
use crate::process::{Outcome, parse_signal};

const MAX_EVENTS: usize = 10;

/// A task's place in its group's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Prestart { sidecar: bool },
    Main { leader: bool },
    Poststart { sidecar: bool },
    Poststop,
}

impl Role {
    fn of(task: &Task) -> Self {
        match task.lifecycle.map(|lifecycle| (lifecycle.hook, lifecycle.sidecar)) {
            None => Self::Main { leader: task.leader },
            Some((Hook::Prestart, sidecar)) => Self::Prestart { sidecar },
            Some((Hook::Poststart, sidecar)) => Self::Poststart { sidecar },
            Some((Hook::Poststop, _)) => Self::Poststop,
        }
    }

    pub fn is_sidecar(self) -> bool {
        matches!(self, Self::Prestart { sidecar: true } | Self::Poststart { sidecar: true })
    }

    /// Whether a clean exit is the end of the task, and not a reason to restart it.
    pub fn runs_once(self, job: JobType) -> bool {
        match self {
            Self::Main { .. } => job.runs_to_completion(),
            hook => !hook.is_sidecar(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// For its turn, and for the end of any restart delay.
    Waiting {
        until: Timestamp,
    },
    /// This is on disk before the process exists, so that no agent starts it a second time.
    Starting,
    Running,
    Stopping {
        step: Step,
        then: Then,
    },
    Dead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Delayed { until: Timestamp },
    Signalled { until: Timestamp },
    Forced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Then {
    Restart,
    /// Restart if the policy allows, as after a failure.
    Retry,
    End,
}

/// Whether the task has its payload, identities and templates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Supplies {
    #[default]
    NotNeeded,
    Awaited,
    Written,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRun {
    pub role: Role,
    pub phase: Phase,
    /// Whether it has started since the group last began, which lets later tasks go ahead.
    pub has_started: bool,
    #[serde(default)]
    pub supplies: Supplies,
    pub state: TaskState,
    tracker: RestartTracker,
}

impl TaskRun {
    pub fn new(task: &Task, now: Timestamp) -> Self {
        let is_needy = TaskBlocks::of(task).is_ok_and(|blocks| blocks.need_supplies());
        let mut run = Self {
            role: Role::of(task),
            phase: Phase::Waiting { until: Timestamp::NEVER },
            has_started: false,
            supplies: if is_needy { Supplies::Awaited } else { Supplies::NotNeeded },
            state: TaskState::default(),
            tracker: RestartTracker::new(now),
        };
        run.record(event::received(), now);
        run
    }

    pub fn is_dead(&self) -> bool {
        self.phase == Phase::Dead
    }

    pub fn has_process(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Running | Phase::Stopping { .. })
    }

    /// Whether a run with this outcome has done all that the task is for.
    pub fn is_done(&self, outcome: &Outcome, job: JobType) -> bool {
        matches!(outcome, Outcome::Exited(exit) if exit.code == 0) && self.role.runs_once(job)
    }

    pub fn record(&mut self, event: TaskEvent, now: Timestamp) {
        self.state.failed |= event.fails_task;
        if self.state.events.len() >= MAX_EVENTS {
            self.state.events.remove(0);
        }
        self.state.events.push(TaskEvent { time: now, ..event });
    }

    pub fn set_supplies(&mut self, supplies: Supplies) {
        if self.supplies != Supplies::NotNeeded {
            self.supplies = supplies;
        }
    }

    pub fn started(&mut self, now: Timestamp) {
        self.set_supplies(Supplies::Written);
        self.phase = Phase::Running;
        self.has_started = true;
        self.state.state = TaskStatus::Running;
        self.state.started_at = Time(now);
        self.record(event::started(), now);
    }

    /// Takes back a start that has not happened, to try it again later.
    pub fn postpone(&mut self, until: Timestamp) {
        self.phase = Phase::Waiting { until };
    }

    /// Meaningful before its first start, when nothing else sets a time to wait for.
    pub fn is_postponed(&self) -> bool {
        matches!(self.phase, Phase::Waiting { until } if until != Timestamp::NEVER)
    }

    /// Ends the task for a reason that another try would not cure.
    pub fn fail(&mut self, cause: TaskEvent, now: Timestamp) {
        let says_so = cause.fails_task;
        self.record(cause, now);
        if !says_so {
            self.record(event::not_restarting("Error was unrecoverable"), now);
        }
        self.end(now);
    }

    /// Fails the task, and stops it if it is running.
    pub fn abort(&mut self, cause: TaskEvent, now: Timestamp) {
        if !self.is_dead() {
            self.record(cause, now);
            self.stop(Then::End, Span::ZERO, now);
        }
    }

    pub fn ended(
        &mut self,
        outcome: Outcome,
        task: &Task,
        job: JobType,
        now: Timestamp,
        chance: f64,
    ) {
        let is_done = self.is_done(&outcome, job);
        let exit = match outcome {
            Outcome::NotStarted(reason) => return self.fail(event::driver_failure(&reason), now),
            Outcome::Exited(exit) => Some(exit),
            Outcome::Lost => None,
        };
        self.record(exit.map_or_else(event::lost, event::terminated), now);
        if task.restart_policy.render_templates {
            self.set_supplies(Supplies::Awaited);
        }
        match self.phase {
            Phase::Stopping { then: Then::End, .. } => {
                self.record(event::killed(), now);
                self.end(now);
            }
            Phase::Stopping { then: Then::Restart, .. } => self.restart("", Span::ZERO, now),
            Phase::Running if is_done => self.end(now),
            _ => match self.tracker.judge(&task.restart_policy, now, chance) {
                Verdict::Restart { after, reason } => self.restart(reason, after, now),
                Verdict::Fail(reason) => self.fail(event::not_restarting(&reason), now),
            },
        }
    }

    /// The task vanished while no agent ran, as in a reboot. That is not held against it.
    pub fn cut_off(&mut self, cause: TaskEvent, now: Timestamp) {
        self.record(cause, now);
        match self.phase {
            Phase::Stopping { then: Then::End, .. } => self.end(now),
            _ => self.restart("", Span::ZERO, now),
        }
    }

    pub fn restart(&mut self, reason: &str, after: Span, now: Timestamp) {
        self.phase = Phase::Waiting { until: now + after };
        self.state.state = TaskStatus::Pending;
        self.state.restarts += 1;
        self.state.last_restart = Time(now);
        self.state.finished_at = Time::default();
        self.record(event::restarting(reason, after), now);
    }

    /// Begins to stop the task, if it has not begun.
    pub fn stop(&mut self, then: Then, delay: Span, now: Timestamp) {
        match &mut self.phase {
            Phase::Waiting { .. } if then == Then::End => self.end(now),
            Phase::Running => {
                if delay > Span::ZERO {
                    self.record(event::shutdown_delay(delay), now);
                }
                self.phase = Phase::Stopping { step: Step::Delayed { until: now + delay }, then };
            }
            Phase::Stopping { step, then: planned } if then == Then::End => {
                *planned = then;
                if let Step::Delayed { until } = step {
                    *until = (now + delay).min(*until);
                }
            }
            _ => {}
        }
    }

    /// The signal that a stopping task is due, if any.
    pub fn escalate(&mut self, task: &Task, max_timeout: Span, now: Timestamp) -> Option<Signal> {
        let Phase::Stopping { step, then } = self.phase else { return None };
        let (step, signal) = match step {
            Step::Delayed { until } if until <= now => {
                let timeout = task.kill_timeout.min(max_timeout);
                if then == Then::End {
                    self.record(event::killing(timeout), now);
                }
                let signal = parse_signal(&task.kill_signal).unwrap_or(Signal::SIGINT);
                (Step::Signalled { until: now + timeout }, signal)
            }
            Step::Signalled { until } if until <= now => (Step::Forced, Signal::SIGKILL),
            _ => return None,
        };
        self.phase = Phase::Stopping { step, then };
        Some(signal)
    }

    /// When it next has something to do of its own accord.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        match self.phase {
            Phase::Waiting { until } => Some(until).filter(|until| *until > now),
            Phase::Stopping {
                step: Step::Delayed { until } | Step::Signalled { until }, ..
            } => Some(until),
            _ => None,
        }
    }

    fn end(&mut self, now: Timestamp) {
        self.phase = Phase::Dead;
        self.state.state = TaskStatus::Dead;
        self.state.finished_at = Time(now);
    }
}
