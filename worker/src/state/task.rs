//! The state machine of one task.

use drover_model::{Hook, JobType, Span, Task, TaskEvent, TaskState, TaskStatus, Time, Timestamp};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::restart::{RestartDecision, RestartTracker};
use crate::assignment::Job;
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
    /// Waiting for the tasks that start before it, and for the end of any restart delay.
    Waiting {
        until: Timestamp,
    },
    /// This is on disk before the process exists, so that no agent starts it a second time.
    Starting,
    Running,
    Stopping {
        step: StopStep,
        then: AfterStop,
    },
    Dead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopStep {
    Delayed { until: Timestamp },
    Signalled { until: Timestamp },
    Forced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AfterStop {
    Restart,
    /// Restart if the policy allows, as after a failure.
    Retry,
    End,
}

/// Whether the task's hooks have prepared it to start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookStatus {
    #[default]
    NotNeeded,
    #[serde(rename = "Awaited")]
    Pending,
    #[serde(rename = "Written")]
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRun {
    pub role: Role,
    pub phase: Phase,
    /// Whether it has started since the group last began, which lets later tasks go ahead.
    pub has_started: bool,
    #[serde(default, rename = "supplies")]
    pub hooks: HookStatus,
    pub state: TaskState,
    tracker: RestartTracker,
}

impl TaskRun {
    pub fn new(task: &Task, has_hooks: bool, now: Timestamp) -> Self {
        let mut run = Self {
            role: Role::of(task),
            phase: Phase::Waiting { until: Timestamp::NEVER },
            has_started: false,
            hooks: if has_hooks { HookStatus::Pending } else { HookStatus::NotNeeded },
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

    pub fn set_hooks(&mut self, hooks: HookStatus) {
        if self.hooks != HookStatus::NotNeeded {
            self.hooks = hooks;
        }
    }

    pub fn started(&mut self, now: Timestamp) {
        self.set_hooks(HookStatus::Done);
        self.phase = Phase::Running;
        self.has_started = true;
        self.state.state = TaskStatus::Running;
        self.state.started_at = Time(now);
        self.record(event::started(), now);
    }

    /// Cancels a start that has not happened yet, and tries again at `until`.
    pub fn postpone(&mut self, until: Timestamp) {
        self.phase = Phase::Waiting { until };
    }

    /// This is only meaningful before the first start, since restart delays also set `until`.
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
            self.stop(AfterStop::End, Span::ZERO, now);
        }
    }

    pub fn ended(
        &mut self,
        outcome: Outcome,
        task: &Task,
        job: JobType,
        now: Timestamp,
        random: f64,
    ) {
        let is_done = self.is_done(&outcome, job);
        let exit = match outcome {
            Outcome::NotStarted(reason) => return self.fail(event::driver_failure(&reason), now),
            Outcome::Exited(exit) => Some(exit),
            Outcome::Lost => None,
        };
        self.record(exit.map_or_else(event::lost, event::terminated), now);
        if task.restart_policy.render_templates {
            self.set_hooks(HookStatus::Pending);
        }
        match self.phase {
            Phase::Stopping { then: AfterStop::End, .. } => {
                self.record(event::killed(), now);
                self.end(now);
            }
            Phase::Stopping { then: AfterStop::Restart, .. } => self.restart("", Span::ZERO, now),
            Phase::Running if is_done => self.end(now),
            _ => self.follow_restart_policy(task, now, random),
        }
    }

    /// Something that the task needs in order to start has failed, which counts as a failed run.
    pub fn retry_start(&mut self, cause: TaskEvent, task: &Task, now: Timestamp, random: f64) {
        self.record(cause, now);
        if matches!(self.phase, Phase::Waiting { .. }) {
            self.follow_restart_policy(task, now, random);
        }
    }

    fn follow_restart_policy(&mut self, task: &Task, now: Timestamp, random: f64) {
        match self.tracker.decide(&task.restart_policy, now, random) {
            RestartDecision::Restart { after, reason } => self.restart(reason, after, now),
            RestartDecision::Fail(reason) => self.fail(event::not_restarting(&reason), now),
        }
    }

    /// The task vanished while no agent ran, as in a reboot. That is not held against it.
    pub fn interrupt(&mut self, cause: TaskEvent, job: &Job, now: Timestamp) {
        self.record(cause, now);
        match self.phase {
            Phase::Stopping { then: AfterStop::End, .. } => self.end(now),
            _ if job.is_step_run() => {
                self.fail(event::not_restarting("A step is tried only once"), now);
            }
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
    pub fn stop(&mut self, then: AfterStop, delay: Span, now: Timestamp) {
        match &mut self.phase {
            Phase::Waiting { .. } if then == AfterStop::End => self.end(now),
            Phase::Running => {
                if delay > Span::ZERO {
                    self.record(event::shutdown_delay(delay), now);
                }
                self.phase =
                    Phase::Stopping { step: StopStep::Delayed { until: now + delay }, then };
            }
            Phase::Stopping { step, then: planned } if then == AfterStop::End => {
                *planned = then;
                if let StopStep::Delayed { until } = step {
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
            StopStep::Delayed { until } if until <= now => {
                let timeout = task.kill_timeout.min(max_timeout);
                if then == AfterStop::End {
                    self.record(event::killing(timeout), now);
                }
                let signal = parse_signal(&task.kill_signal).unwrap_or(Signal::SIGINT);
                (StopStep::Signalled { until: now + timeout }, signal)
            }
            StopStep::Signalled { until } if until <= now => (StopStep::Forced, Signal::SIGKILL),
            _ => return None,
        };
        self.phase = Phase::Stopping { step, then };
        Some(signal)
    }

    /// When its next timer expires.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        match self.phase {
            Phase::Waiting { until } => Some(until).filter(|until| *until > now),
            Phase::Stopping {
                step: StopStep::Delayed { until } | StopStep::Signalled { until },
                ..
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
