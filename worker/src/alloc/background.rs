//! An allocation's background work: services, hooks, change scripts and the wait for predecessors.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{ChangeScript, Task, Timestamp};
use tokio::sync::{mpsc, watch};

use super::allocs::Allocs;
use super::{change_script, launch, predecessors};
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::desired::DesiredWatch;
use crate::hooks::HookContext;
use crate::mailbox::{ChangeAction, Mailbox, Message, TaskMessage};
use crate::runtime::AbortOnDrop;
use crate::service::{Exec, Results, Services};
use crate::state::{Action, AfterStop, HookStatus, Phase, Progress, TaskRun, TaskSelector};
use crate::{event, hooks};

/// Change scripts that run at once for one allocation. A further one fails.
const MAX_SCRIPTS: usize = 16;

pub struct Background {
    pub inbox: mpsc::Receiver<Box<Message>>,
    pub services: Services,
    ctx: Arc<NodeContext>,
    desired: DesiredWatch,
    mailbox: Mailbox,
    predecessors: Option<AbortOnDrop>,
    hooks: BTreeMap<String, AbortOnDrop>,
    scripts: Vec<AbortOnDrop>,
}

impl Background {
    pub fn new(
        ctx: Arc<NodeContext>,
        desired: DesiredWatch,
        results: watch::Sender<Results>,
    ) -> Self {
        let (mailbox, inbox) = Mailbox::channel();
        let (node, watch) = (ctx.clone(), desired.clone());
        let exec: Exec =
            Arc::new(move |task, line| launch::exec(&node, &watch.assignment(), task, line, false));
        let alloc_id = desired.assignment().id;
        let services = Services::new(ctx.clone(), alloc_id, mailbox.clone(), results, exec);
        let (predecessors, hooks, scripts) = Default::default();
        Self { inbox, services, ctx, desired, mailbox, predecessors, hooks, scripts }
    }

    pub fn predecessors_done(&self) -> bool {
        self.predecessors.is_none()
    }

    /// Is called once, after the runner has attached to any tasks that are already running.
    pub fn start(
        &mut self,
        allocs: &Arc<Allocs>,
        assignment: &Assignment,
        progress: &mut Progress,
    ) {
        // If the record was damaged, tasks can be running in an allocation that looks new.
        let is_new = progress.is_queued() && !progress.has_begun();
        self.declare_services(assignment, progress, !is_new);
        if is_new && assignment.predecessors().next().is_some() {
            let wait =
                predecessors::await_all(allocs.clone(), self.desired.clone(), self.mailbox.clone());
            self.predecessors = Some(AbortOnDrop::spawn(wait));
        }
    }

    pub fn declare_services(
        &mut self,
        assignment: &Assignment,
        progress: &mut Progress,
        may_be_registered: bool,
    ) {
        if progress.is_finished() {
            return;
        }
        let Err(reason) = self.services.declare(assignment, may_be_registered) else { return };
        if progress.has_begun() {
            progress.record_for_live_tasks(event::unregistered(&reason), Timestamp::now());
        } else {
            progress.refuse(reason);
        }
    }

    /// Starts the work that the progress calls for, and stops the rest.
    pub fn reconcile(&mut self, assignment: &Assignment, progress: &Progress, now: Timestamp) {
        self.services.follow(progress);
        self.predecessors.take_if(|_| !progress.is_queued());
        self.scripts.retain(|script| !script.is_finished() && !progress.is_finished());
        for task in assignment.tasks() {
            let Some(run) = progress.tasks.get(&task.name) else { continue };
            if !progress.runs_hooks(run, now) {
                self.stop_hooks(&task.name);
            } else if !self.hooks.contains_key(&task.name) {
                self.start_hooks(task, run.hooks == HookStatus::Pending);
            }
        }
    }

    fn start_hooks(&mut self, task: &Task, is_starting: bool) {
        let context = HookContext {
            ctx: self.ctx.clone(),
            desired: self.desired.clone(),
            task: task.clone(),
            mailbox: self.mailbox.clone(),
            is_starting,
            vault: watch::Sender::default(),
        };
        self.hooks.insert(task.name.clone(), AbortOnDrop::spawn(hooks::run(context)));
    }

    pub fn stop_hooks(&mut self, task: &str) {
        self.hooks.remove(task);
    }

    /// Applies a message to the progress, and returns what the runner has to do about it.
    pub fn handle(
        &mut self,
        message: Message,
        assignment: &Arc<Assignment>,
        progress: &mut Progress,
    ) -> Vec<Action> {
        let now = Timestamp::now();
        match message {
            Message::Event(event) => progress.record_for_live_tasks(event, now),
            Message::PredecessorsDone => self.predecessors = None,
            Message::Checked { result, is_fault } => {
                if let Some((tasks, reason)) = self.services.record(result, is_fault, progress, now)
                {
                    // It fails only if there is nothing left to restart.
                    let _ = progress.restart(&tasks, AfterStop::Retry, &reason, now);
                }
            }
            Message::Task(name, message) => {
                if matches!(message, TaskMessage::Retry(_)) {
                    self.stop_hooks(&name);
                }
                let run = progress.tasks.get_mut(&name).filter(|task| !task.is_dead());
                let update = |(run, task)| update_task(run, task, message, now);
                let Some((reason, action)) = run.zip(assignment.task(&name)).and_then(update)
                else {
                    return Vec::new();
                };
                let selector = TaskSelector::One(name.clone());
                let failure = match action {
                    ChangeAction::Restart => progress
                        .restart(&selector, AfterStop::Restart, reason, now)
                        .err()
                        .map(|it| it.to_string()),
                    ChangeAction::Signal(signal) => match progress.signal(&selector, signal, now) {
                        Ok(actions) => return actions,
                        Err(error) => Some(error.to_string()),
                    },
                    ChangeAction::Script(script) => {
                        self.run_script(assignment, &name, script).err()
                    }
                };
                if let Some((failure, task)) = failure.zip(progress.tasks.get_mut(&name)) {
                    task.record(event::template(&format!("{reason}, but {failure}")), now);
                }
            }
        }
        Vec::new()
    }

    fn run_script(
        &mut self,
        assignment: &Arc<Assignment>,
        task: &str,
        script: ChangeScript,
    ) -> Result<(), String> {
        if self.scripts.len() >= MAX_SCRIPTS {
            return Err(format!("{MAX_SCRIPTS} change scripts are still running"));
        }
        let (ctx, mailbox) = (self.ctx.clone(), self.mailbox.clone());
        let work = change_script::run(ctx, assignment.clone(), task.to_owned(), script, mailbox);
        self.scripts.push(AbortOnDrop::spawn(work));
        Ok(())
    }
}

/// Returns the change that a running task has to be told of, with its reason, if there is one.
fn update_task(
    task: &mut TaskRun,
    spec: &Task,
    message: TaskMessage,
    now: Timestamp,
) -> Option<(&'static str, ChangeAction)> {
    match message {
        TaskMessage::Event(event) => task.record(event, now),
        TaskMessage::Abort(event) => task.abort(event, now),
        TaskMessage::Retry(cause) => task.retry_start(cause, spec, now, rand::random()),
        TaskMessage::HooksDone => task.set_hooks(HookStatus::Done),
        TaskMessage::HookFailed(reason) if task.hooks == HookStatus::Pending => {
            task.abort(event::setup_failure(&reason), now);
        }
        TaskMessage::HookFailed(reason) => task.record(event::template(&reason), now),
        // A task that is not running finds the new files when it starts.
        TaskMessage::Changed(..) if task.phase != Phase::Running => {}
        TaskMessage::Changed(reason, action) => return Some((reason, action)),
    }
    None
}
