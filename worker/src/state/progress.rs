//! The state machine of an allocation.

use std::collections::BTreeMap;

use drover_model::{
    AllocId, AllocReport, ClientStatus, NodeId, Span, Task, TaskEvent, TaskStatus, Timestamp,
};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::health::{HealthInputs, HealthWatch};
use super::task::{AfterStop, HookStatus, Phase, Role, TaskRun};
use crate::assignment::Assignment;
use crate::event;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub tasks: BTreeMap<String, TaskRun>,
    /// The boot ID under which this was last saved, which shows whether the machine has rebooted.
    pub boot_id: String,
    /// Nothing starts until a server has said that the allocation still belongs here.
    unconfirmed: bool,
    stage: Stage,
    health: Option<HealthWatch>,
    /// Why the allocation was refused. It fails with this reason once its predecessors are done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// Waiting for its predecessors. It cannot finish here, even if it is stopped or refused: its
    /// own replacement waits for it alone, and takes the disk from it.
    Queued,
    Active,
    /// The tasks are stopped in order, from the end of the group's shutdown delay.
    Ending {
        from: Timestamp,
    },
}

/// What the decisions depend on, beside the progress so far.
pub struct Conditions<'a> {
    pub assignment: &'a Assignment,
    /// Its predecessors have stopped, and their disk has arrived.
    pub predecessors_done: bool,
    /// Since when all its checks have passed, if they do.
    pub checks: Option<Timestamp>,
    /// While no server answers, the time at which the last good heartbeat expires.
    pub disconnected_at: Option<Timestamp>,
    /// The allocation or the agent is going away: no delays, and no poststop tasks.
    pub halted: bool,
    pub max_kill_timeout: Span,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Its result must be recorded before the next step.
    Launch(String),
    Signal(String, Signal),
}

impl Conditions<'_> {
    /// The limit that the job sets on running without servers, and when it is reached.
    fn disconnect_deadline(&self) -> Option<(Span, Timestamp)> {
        let limit = self.assignment.stop_on_client_after()?;
        Some((limit, self.disconnected_at? + limit))
    }
}

impl Progress {
    pub fn new(
        assignment: &Assignment,
        has_hooks: fn(&Task) -> bool,
        boot_id: &str,
        now: Timestamp,
    ) -> Self {
        let tasks = assignment
            .tasks()
            .iter()
            .map(|task| (task.name.clone(), TaskRun::new(task, has_hooks(task), now)));
        Self {
            tasks: tasks.collect(),
            boot_id: boot_id.to_owned(),
            unconfirmed: false,
            stage: Stage::Queued,
            health: None,
            refusal: None,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.tasks.values().all(TaskRun::is_dead)
    }

    pub fn is_active(&self) -> bool {
        self.stage == Stage::Active
    }

    pub fn is_queued(&self) -> bool {
        self.stage == Stage::Queued
    }

    /// Whether the services of a task, or else those of the group, belong in the registry.
    pub fn is_serving(&self, task: Option<&str>) -> bool {
        let is_up = |name| self.tasks.get(name).is_some_and(|task| task.phase == Phase::Running);
        self.stage == Stage::Active && task.map_or(!self.unconfirmed, is_up)
    }

    /// Whether a task's hooks should be running, to prepare its start or to keep its files current.
    pub fn runs_hooks(&self, task: &TaskRun, now: Timestamp) -> bool {
        match task.hooks {
            HookStatus::NotNeeded => false,
            HookStatus::Pending => self.may_start(task, now),
            HookStatus::Done => !task.is_dead(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.tasks.values().any(|task| task.has_started)
    }

    /// Fails the allocation before any task runs.
    pub fn refuse(&mut self, reason: String) {
        self.refusal.get_or_insert(reason);
    }

    /// A new agent knows nothing of the checks so far, and so judges health from the beginning.
    pub fn resume(&mut self) {
        self.health.take_if(|health| health.result.is_none());
    }

    pub fn await_confirmation(&mut self, now: Timestamp) {
        // What was written just before a power cut may be lost, and tokens may have run out.
        let idle = self.tasks.values_mut().filter(|task| !task.has_process());
        idle.for_each(|task| task.set_hooks(HookStatus::Pending));
        if !std::mem::replace(&mut self.unconfirmed, true) {
            self.record_for_live_tasks(event::waiting_for_server(), now);
        }
    }

    pub fn confirm(&mut self) {
        self.unconfirmed = false;
    }

    pub fn record_for_live_tasks(&mut self, event: TaskEvent, now: Timestamp) {
        let living = self.tasks.values_mut().filter(|task| !task.is_dead());
        living.for_each(|task| task.record(event.clone(), now));
    }

    /// Takes every step that is due.
    pub fn advance(&mut self, conditions: &Conditions) -> Vec<Action> {
        if self.stage == Stage::Queued && !conditions.predecessors_done && !conditions.halted {
            return Vec::new();
        }
        if let Some(reason) = self.refusal.take().filter(|_| !self.has_begun()) {
            let cause = event::setup_failure(&reason);
            self.tasks.values_mut().for_each(|task| task.fail(cause.clone(), conditions.now));
        }
        self.fail_if_disconnected(conditions);
        self.consider_ending(conditions);
        if self.stage == Stage::Queued {
            self.begin(conditions.now);
        }
        self.update_health(conditions);
        self.stop_in_order(conditions);

        let Conditions { assignment, max_kill_timeout, now, .. } = *conditions;
        let mut actions = Vec::new();
        for task in assignment.tasks() {
            let is_due = self.tasks.get(&task.name).is_some_and(|run| self.may_start(run, now));
            let Some(run) = self.tasks.get_mut(&task.name) else { continue };
            if is_due && run.hooks != HookStatus::Pending {
                if run.state.started_at.get().is_none() && !run.is_postponed() {
                    run.record(event::building_directory(), now);
                }
                run.phase = Phase::Starting;
                actions.push(Action::Launch(task.name.clone()));
            } else if let Some(signal) = run.escalate(task, max_kill_timeout, now) {
                actions.push(Action::Signal(task.name.clone(), signal));
            }
        }
        actions
    }

    /// When to advance again, if nothing else happens first. It takes the last advance's situation.
    pub fn deadline(&self, conditions: &Conditions) -> Option<Timestamp> {
        let (now, disconnect) =
            (conditions.now, conditions.disconnect_deadline().map(|(_, at)| at));
        let own = match self.stage {
            Stage::Ending { from } => [Some(from).filter(|from| *from > now), None],
            Stage::Active if !self.unconfirmed => {
                let inputs = HealthInputs {
                    tasks: self.tasks.values().collect(),
                    checks: conditions.checks,
                };
                [disconnect, self.health.as_ref().and_then(|health| health.deadline(&inputs))]
            }
            Stage::Active => [disconnect, None],
            Stage::Queued => [None, None],
        };
        self.tasks.values().map(|task| task.deadline(now)).chain(own).flatten().min()
    }

    /// The tasks fail, so that servers which had not given the node up replace them.
    fn fail_if_disconnected(&mut self, conditions: &Conditions) {
        let Some((limit, at)) = conditions.disconnect_deadline() else { return };
        if at <= conditions.now && !matches!(self.stage, Stage::Ending { .. }) {
            let living =
                self.tasks.values_mut().filter(|it| !it.is_dead() && it.role != Role::Poststop);
            living.for_each(|task| task.record(event::disconnected(limit), conditions.now));
        }
    }

    fn consider_ending(&mut self, conditions: &Conditions) {
        let Conditions { assignment, halted, now, .. } = *conditions;
        let is_wanted = assignment.should_run() && !halted;
        match self.stage {
            Stage::Ending { from } if skips_delays(conditions) => {
                self.stage = Stage::Ending { from: from.min(now) };
            }
            Stage::Ending { .. } => {}
            Stage::Queued if !is_wanted => {
                // Nothing has run, so poststop tasks have nothing to clean up after.
                self.tasks.values_mut().for_each(|task| task.stop(AfterStop::End, Span::ZERO, now));
                self.stage = Stage::Ending { from: now };
            }
            _ if !is_wanted => {
                let delay = assignment.group().and_then(|group| group.shutdown_delay);
                let is_serving = self.tasks.values().any(TaskRun::has_process);
                let delay =
                    delay.filter(|&it| it > Span::ZERO && is_serving && !skips_delays(conditions));
                if let Some(delay) = delay {
                    self.record_for_live_tasks(event::shutdown_delay(delay), now);
                }
                self.stage = Stage::Ending { from: now + delay.unwrap_or_default() };
            }
            _ => {
                let Some(cause) = self.stop_reason() else { return };
                // A failure has to reach the deployment, and an ending allocation is not judged.
                self.watch_health(conditions);
                for task in self.tasks.values_mut() {
                    if !task.is_dead() && !task.state.failed && task.role != Role::Poststop {
                        task.record(cause.clone(), now);
                    }
                }
                self.stage = Stage::Ending { from: now };
            }
        }
    }

    /// Why the remaining tasks should stop, though the servers have not asked for it.
    fn stop_reason(&self) -> Option<TaskEvent> {
        if let Some((name, _)) = self.tasks.iter().find(|(_, task)| task.state.failed) {
            return Some(event::sibling_failed(name));
        }
        let mut tasks = self.tasks.values();
        if tasks.clone().any(|task| task.role == Role::Main { leader: true } && task.is_dead()) {
            return Some(event::leader_dead());
        }
        let is_done = tasks.all(|t| t.is_dead() || t.role.is_sidecar() || t.role == Role::Poststop);
        is_done.then(event::main_tasks_dead)
    }

    /// Activates the allocation, and records an event for each task that has to wait for others.
    fn begin(&mut self, now: Timestamp) {
        self.stage = Stage::Active;
        let has_prestart = self.tasks.values().any(|it| matches!(it.role, Role::Prestart { .. }));
        for task in self.tasks.values_mut().filter(|task| !task.has_started) {
            let awaited = match task.role {
                Role::Main { .. } if has_prestart => "the prestart tasks",
                Role::Poststart { .. } => "the main tasks to start",
                Role::Poststop => "the other tasks to end",
                _ => continue,
            };
            task.record(event::waiting_for_turn(awaited), now);
        }
    }

    fn update_health(&mut self, conditions: &Conditions) {
        if self.stage == Stage::Active && !self.unconfirmed {
            self.watch_health(conditions);
        }
    }

    fn watch_health(&mut self, conditions: &Conditions) {
        let Conditions { assignment, checks, now, .. } = *conditions;
        // Each deployment that takes the allocation over needs a result of its own.
        let deployment = assignment.deployment_id.get();
        if self.health.as_ref().is_none_or(|old| deployment.is_some_and(|id| id != old.deployment))
        {
            self.health = HealthWatch::begin(assignment, now);
        }
        let inputs = HealthInputs { tasks: self.tasks.values().collect(), checks };
        let fault = self.health.as_mut().and_then(|health| health.evaluate(&inputs, now));
        if let Some(fault) = fault.filter(|_| deployment.is_some()) {
            let any_failed = self.tasks.values().any(|task| task.state.failed);
            for task in self.tasks.values_mut() {
                let is_late = !any_failed && !task.is_dead() && task.role != Role::Poststop;
                if task.state.failed || is_late {
                    task.record(event::unhealthy(&fault), now);
                }
            }
        }
    }

    /// The leader stops first and the sidecars last, since the others may need them to the end.
    fn stop_in_order(&mut self, conditions: &Conditions) {
        let Conditions { assignment, halted, now, .. } = *conditions;
        let Stage::Ending { from } = self.stage else { return };
        let rank = |task: &TaskRun| match task.role {
            Role::Main { leader: true } => 0,
            role => 1 + u8::from(role.is_sidecar()),
        };
        let turn = self.tasks.values().filter(|task| task.has_process()).map(rank).min();
        for (name, task) in &mut self.tasks {
            let is_spared = task.role == Role::Poststop && !halted;
            if !is_spared && (!task.has_process() || (from <= now && Some(rank(task)) == turn)) {
                let delay = assignment.task(name).filter(|_| !skips_delays(conditions));
                task.stop(
                    AfterStop::End,
                    delay.map_or(Span::ZERO, |task| task.shutdown_delay),
                    now,
                );
            }
        }
    }

    fn may_start(&self, task: &TaskRun, now: Timestamp) -> bool {
        if self.unconfirmed || !matches!(task.phase, Phase::Waiting { until } if until <= now) {
            return false;
        }
        let mut others = self.tasks.values();
        match (self.stage, task.role) {
            (Stage::Ending { .. }, Role::Poststop) => {
                others.all(|other| other.is_dead() || other.role == Role::Poststop)
            }
            (Stage::Active, Role::Prestart { .. }) => true,
            (Stage::Active, Role::Main { .. }) => others.all(|other| match other.role {
                Role::Prestart { sidecar: true } => other.has_started,
                Role::Prestart { sidecar: false } => other.is_dead(),
                _ => true,
            }),
            (Stage::Active, Role::Poststart { .. }) => {
                others.all(|other| other.has_started || !matches!(other.role, Role::Main { .. }))
            }
            _ => false,
        }
    }

    /// It is terminal only once every task is dead, because servers then give its ports to others.
    pub fn report(&self, id: AllocId, node_id: NodeId) -> AllocReport {
        let any = |status| self.tasks.values().any(|task| task.state.state == status);
        let (client_status, description) = if self.tasks.is_empty() {
            (ClientStatus::Failed, "The built-in worker cannot read this allocation's tasks")
        } else if any(TaskStatus::Running) {
            (ClientStatus::Running, "Tasks are running")
        } else if any(TaskStatus::Pending) {
            (ClientStatus::Pending, "No tasks have started")
        } else if self.tasks.values().any(|task| task.state.failed) {
            (ClientStatus::Failed, "Failed tasks")
        } else {
            (ClientStatus::Complete, "All tasks have completed")
        };
        let states = self.tasks.iter().map(|(name, task)| (name.clone(), task.state.clone()));
        AllocReport {
            id,
            node_id,
            client_status,
            client_description: description.to_owned(),
            task_states: states.collect(),
            deployment_status: self.health.as_ref().and_then(|health| health.result.clone()),
            network_status: None,
        }
    }
}

fn skips_delays(conditions: &Conditions) -> bool {
    conditions.halted || conditions.assignment.desired_transition.no_shutdown_delay
}
