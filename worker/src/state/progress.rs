//! Decides what an allocation's tasks do next. It touches nothing, and is told the time.

use std::collections::BTreeMap;

use drover_model::{
    AllocId, AllocReport, ClientStatus, NodeId, Span, TaskEvent, TaskStatus, Timestamp,
};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::health::{Evidence, HealthWatch};
use super::task::{Phase, Role, Supplies, TaskRun, Then};
use crate::assignment::Assignment;
use crate::event;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub tasks: BTreeMap<String, TaskRun>,
    /// The boot of the machine in which this was last true.
    pub boot_id: String,
    /// Nothing starts until a server has said that the allocation still belongs here.
    unconfirmed: bool,
    pub(super) stage: Stage,
    health: Option<HealthWatch>,
    /// Why it is to fail once it has left the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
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
pub struct Situation<'a> {
    pub assignment: &'a Assignment,
    /// Its predecessors have stopped, and their disk has arrived.
    pub is_cleared: bool,
    /// Since when all its checks have passed, if they do.
    pub checks: Option<Timestamp>,
    /// When the node's last heartbeat ran out, or will, while no server answers.
    pub cut_off: Option<Timestamp>,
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

impl Situation<'_> {
    /// The limit that the job sets on running without servers, and when it is reached.
    fn stranded_at(&self) -> Option<(Span, Timestamp)> {
        let limit = self.assignment.stop_when_cut_off()?;
        Some((limit, self.cut_off? + limit))
    }
}

impl Progress {
    pub fn new(assignment: &Assignment, boot_id: &str, now: Timestamp) -> Self {
        let tasks =
            assignment.tasks().iter().map(|task| (task.name.clone(), TaskRun::new(task, now)));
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

    pub fn is_queued(&self) -> bool {
        self.stage == Stage::Queued
    }

    /// Whether the services of a task, or else those of the group, belong in the registry.
    pub fn is_serving(&self, task: Option<&str>) -> bool {
        let is_up = |name| self.tasks.get(name).is_some_and(|task| task.phase == Phase::Running);
        self.stage == Stage::Active && task.map_or(!self.unconfirmed, is_up)
    }

    /// Whether a task's files are to be written now, or kept up to date.
    pub fn wants_supplies(&self, task: &TaskRun, now: Timestamp) -> bool {
        match task.supplies {
            Supplies::NotNeeded => false,
            Supplies::Awaited => self.may_start(task, now),
            Supplies::Written => !task.is_dead(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.tasks.values().any(|task| task.has_started)
    }

    /// Has the allocation fail before anything runs.
    pub fn refuse(&mut self, reason: String) {
        self.refusal.get_or_insert(reason);
    }

    /// A new agent knows nothing of the checks so far, and so judges health from the beginning.
    pub fn resume(&mut self) {
        self.health.take_if(|health| health.verdict.is_none());
    }

    pub fn await_confirmation(&mut self, now: Timestamp) {
        // What was written just before a power cut may be lost, and tokens may have run out.
        let idle = self.tasks.values_mut().filter(|task| !task.has_process());
        idle.for_each(|task| task.set_supplies(Supplies::Awaited));
        if !std::mem::replace(&mut self.unconfirmed, true) {
            self.tell_living(event::waiting_for_server(), now);
        }
    }

    pub fn confirm(&mut self) {
        self.unconfirmed = false;
    }

    pub fn tell_living(&mut self, event: TaskEvent, now: Timestamp) {
        let living = self.tasks.values_mut().filter(|task| !task.is_dead());
        living.for_each(|task| task.record(event.clone(), now));
    }

    /// Takes every step that is due.
    pub fn advance(&mut self, situation: &Situation) -> Vec<Action> {
        if self.stage == Stage::Queued && !situation.is_cleared && !situation.halted {
            return Vec::new();
        }
        if let Some(reason) = self.refusal.take().filter(|_| !self.has_begun()) {
            let cause = event::setup_failure(&reason);
            self.tasks.values_mut().for_each(|task| task.fail(cause.clone(), situation.now));
        }
        self.consider_stranding(situation);
        self.consider_ending(situation);
        if self.stage == Stage::Queued {
            self.begin(situation.now);
        }
        self.judge_health(situation);
        self.stop_in_order(situation);

        let Situation { assignment, max_kill_timeout, now, .. } = *situation;
        let mut actions = Vec::new();
        for task in assignment.tasks() {
            let is_due = self.tasks.get(&task.name).is_some_and(|run| self.may_start(run, now));
            let Some(run) = self.tasks.get_mut(&task.name) else { continue };
            if is_due && run.supplies != Supplies::Awaited {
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
    pub fn deadline(&self, situation: &Situation) -> Option<Timestamp> {
        let (now, stranded) = (situation.now, situation.stranded_at().map(|(_, at)| at));
        let own = match self.stage {
            Stage::Ending { from } => [Some(from).filter(|from| *from > now), None],
            Stage::Active if !self.unconfirmed => {
                let evidence =
                    Evidence { tasks: self.tasks.values().collect(), checks: situation.checks };
                [stranded, self.health.as_ref().and_then(|health| health.deadline(&evidence))]
            }
            Stage::Active => [stranded, None],
            Stage::Queued => [None, None],
        };
        self.tasks.values().map(|task| task.deadline(now)).chain(own).flatten().min()
    }

    /// The tasks fail, so that servers which had not given the node up replace them.
    fn consider_stranding(&mut self, situation: &Situation) {
        let Some((limit, at)) = situation.stranded_at() else { return };
        if at <= situation.now && !matches!(self.stage, Stage::Ending { .. }) {
            let living =
                self.tasks.values_mut().filter(|it| !it.is_dead() && it.role != Role::Poststop);
            living.for_each(|task| task.record(event::cut_off(limit), situation.now));
        }
    }

    fn consider_ending(&mut self, situation: &Situation) {
        let Situation { assignment, halted, now, .. } = *situation;
        let is_wanted = assignment.should_run() && !halted;
        match self.stage {
            Stage::Ending { from } if skips_delays(situation) => {
                self.stage = Stage::Ending { from: from.min(now) };
            }
            Stage::Ending { .. } => {}
            Stage::Queued if !is_wanted => {
                // Nothing has run, so poststop tasks have nothing to clean up after.
                self.tasks.values_mut().for_each(|task| task.stop(Then::End, Span::ZERO, now));
                self.stage = Stage::Ending { from: now };
            }
            _ if !is_wanted => {
                let delay = assignment.group().and_then(|group| group.shutdown_delay);
                let is_serving = self.tasks.values().any(TaskRun::has_process);
                let delay =
                    delay.filter(|&it| it > Span::ZERO && is_serving && !skips_delays(situation));
                if let Some(delay) = delay {
                    self.tell_living(event::shutdown_delay(delay), now);
                }
                self.stage = Stage::Ending { from: now + delay.unwrap_or_default() };
            }
            _ => {
                let Some(cause) = self.own_end() else { return };
                // A failure has to reach the deployment, and an ending allocation is not judged.
                self.watch_health(situation);
                for task in self.tasks.values_mut() {
                    if !task.is_dead() && !task.state.failed && task.role != Role::Poststop {
                        task.record(cause.clone(), now);
                    }
                }
                self.stage = Stage::Ending { from: now };
            }
        }
    }

    /// Why the tasks that are left should stop, though the servers have not asked for it.
    fn own_end(&self) -> Option<TaskEvent> {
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

    /// Each task that has to wait its turn says so.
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

    fn judge_health(&mut self, situation: &Situation) {
        if self.stage == Stage::Active && !self.unconfirmed {
            self.watch_health(situation);
        }
    }

    fn watch_health(&mut self, situation: &Situation) {
        let Situation { assignment, checks, now, .. } = *situation;
        // Each deployment that takes the allocation over needs a verdict of its own.
        let deployment = assignment.deployment_id.get();
        if self.health.as_ref().is_none_or(|old| deployment.is_some_and(|id| id != old.deployment))
        {
            self.health = HealthWatch::begin(assignment, now);
        }
        let evidence = Evidence { tasks: self.tasks.values().collect(), checks };
        let fault = self.health.as_mut().and_then(|health| health.judge(&evidence, now));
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
    fn stop_in_order(&mut self, situation: &Situation) {
        let Situation { assignment, halted, now, .. } = *situation;
        let Stage::Ending { from } = self.stage else { return };
        let rank = |task: &TaskRun| match task.role {
            Role::Main { leader: true } => 0,
            role => 1 + u8::from(role.is_sidecar()),
        };
        let turn = self.tasks.values().filter(|task| task.has_process()).map(rank).min();
        for (name, task) in &mut self.tasks {
            let is_spared = task.role == Role::Poststop && !halted;
            if !is_spared && (!task.has_process() || (from <= now && Some(rank(task)) == turn)) {
                let delay = assignment.task(name).filter(|_| !skips_delays(situation));
                task.stop(Then::End, delay.map_or(Span::ZERO, |task| task.shutdown_delay), now);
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
            deployment_status: self.health.as_ref().and_then(|health| health.verdict.clone()),
            network_status: None,
        }
    }
}

fn skips_delays(situation: &Situation) -> bool {
    situation.halted || situation.assignment.desired_transition.no_shutdown_delay
}
