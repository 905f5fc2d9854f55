//! Runs one allocation. Each decision is saved, then carried out, then reported.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{AllocReport, ClientStatus, NetworkStatus, Span, Task, Timestamp};
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::allocs::Allocs;
use super::background::Background;
use super::handle::{AllocHandle, MAX_REQUESTS, QueuedRequest, Request};
use super::record::Record;
use super::{admission, launch};
use crate::alloc_dir::is_task_name;
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::desired::{DesiredState, DesiredWatch, Teardown};
use crate::driver::{Prepared, StartError, TaskHandle};
use crate::process::Outcome;
use crate::runtime::{AbortOnDrop, blocking, sleep_until};
use crate::state::{
    Action, AfterStop, Conditions, HookStatus, Phase, Progress, RequestError, StopStep, TaskRun,
    TaskSelector,
};
use crate::{event, files, hooks, task_api, tree};

const ATTACH_RETRY: Duration = Duration::from_secs(1);
/// How long an exit is held back that may be part of the machine's shutdown.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(5);

pub struct Runner {
    allocs: Arc<Allocs>,
    ctx: Arc<NodeContext>,
    desired: watch::Receiver<DesiredState>,
    requests: mpsc::Receiver<QueuedRequest>,
    reports: watch::Sender<AllocReport>,
    assignment: Arc<Assignment>,
    progress: Progress,
    record: Record,
    /// The servers' copy of the status may differ from the last report, so it is sent again.
    needs_report: bool,
    running: BTreeMap<String, Arc<dyn TaskHandle>>,
    api_sockets: BTreeMap<String, AbortOnDrop>,
    exits: JoinSet<(String, Outcome)>,
    /// Since when a full disk has kept each task from starting.
    full_since: BTreeMap<String, Instant>,
    network: Option<Arc<NetworkStatus>>,
    leases: watch::Sender<()>,
    background: Background,
}

impl Runner {
    pub fn new(
        allocs: Arc<Allocs>,
        desired: DesiredState,
        saved: Option<Progress>,
    ) -> (Self, AllocHandle) {
        let (ctx, assignment) = (allocs.ctx.clone(), desired.assignment.clone());
        let (sender, desired) = watch::channel(desired);
        let (requester, requests) = mpsc::channel(MAX_REQUESTS);
        let last_known = saved.as_ref().map(|it| it.report(assignment.id, ctx.node().id));
        let (reports, report) = watch::channel(last_known.unwrap_or_default());
        let leases = watch::Sender::new(());
        let (results, checks) = watch::channel(BTreeMap::new());
        let fresh =
            || Progress::new(&assignment, hooks::are_needed, &ctx.boot_id, Timestamp::now());
        let runner = Self {
            progress: saved.clone().unwrap_or_else(fresh),
            background: Background::new(ctx.clone(), DesiredWatch(desired.clone()), results),
            record: Record::new(saved.map(|progress| (assignment.clone(), progress))),
            allocs,
            ctx,
            desired,
            requests,
            reports,
            assignment,
            needs_report: true,
            running: BTreeMap::new(),
            api_sockets: BTreeMap::new(),
            exits: JoinSet::new(),
            full_since: BTreeMap::new(),
            network: None,
            leases: leases.clone(),
        };
        (runner, AllocHandle { desired: sender, requests: requester, report, checks, leases })
    }

    pub async fn run(mut self) {
        let (detach, mut disconnected_at) =
            (self.ctx.detach.clone(), self.ctx.disconnected_at.subscribe());
        self.restore_tasks().await;
        self.read_network().await;
        self.background.start(&self.allocs, &self.assignment, &mut self.progress);
        let mut has_undone_hooks = false;
        while !detach.is_cancelled() {
            let teardown = self.read_desired_state().await;
            let (assignment, now) = (self.assignment.clone(), Timestamp::now());
            // Reconcile before advancing, so that health includes the checks of a task that has
            // just started.
            self.background.reconcile(&assignment, &self.progress, now);
            let conditions = Conditions {
                assignment: &assignment,
                predecessors_done: self.background.predecessors_done(),
                checks: self.background.services.passing_since(),
                disconnected_at: *disconnected_at.borrow_and_update(),
                halted: teardown != Teardown::None,
                max_kill_timeout: self.ctx.config.max_kill_timeout.into(),
                now,
            };
            let was_queued = self.progress.is_queued();
            let actions = self.progress.advance(&conditions);
            // Reconcile again, so that services leave the registry before their tasks get a signal.
            self.background.reconcile(&assignment, &self.progress, now);
            // The runner goes on if this fails, because tasks still have to be stopped on a full
            // disk.
            self.record.save(&self.ctx, &self.assignment, &self.progress).await;
            if !actions.is_empty() || was_queued != self.progress.is_queued() {
                self.perform(actions).await;
                continue;
            }
            if self.progress.is_finished() && !std::mem::replace(&mut has_undone_hooks, true) {
                self.undo_hooks().await;
                self.release_network().await;
            }
            if teardown >= Teardown::Collect && self.progress.is_finished() {
                return self.delete(teardown).await;
            }
            self.report();
            tokio::select! {
                () = sleep_until(self.progress.deadline(&conditions)) => {}
                () = tokio::time::sleep(files::WRITE_RETRY), if self.record.failure().is_some() => {}
                () = detach.cancelled() => {}
                Ok(()) = disconnected_at.changed() => {}
                Ok(()) = self.desired.changed() => {}
                Some(message) = self.background.inbox.recv() => {
                    let actions = self.background.handle(*message, &assignment, &mut self.progress);
                    self.perform(actions).await;
                }
                Some(Ok((name, outcome))) = self.exits.join_next() => self.ended(&name, outcome),
                Some((request, reply)) = self.requests.recv() => {
                    // The caller may have gone.
                    let _ = reply.send(self.handle_request(request).await);
                }
            }
        }
    }

    /// Attaches to the tasks that an earlier agent started.
    async fn restore_tasks(&mut self) {
        let (assignment, now) = (self.assignment.clone(), Timestamp::now());
        let is_restored = self.record.exists();
        if !is_restored {
            let refusal = admission::refusal(&self.assignment, &self.ctx.node());
            if let Some(reason) = refusal.filter(|_| self.assignment.should_run()) {
                self.progress.refuse(reason);
            }
        }
        let boot_id = std::mem::replace(&mut self.progress.boot_id, self.ctx.boot_id.clone());
        let has_rebooted = boot_id != self.ctx.boot_id;
        let mut was_interrupted = has_rebooted;
        self.progress.resume();

        for (name, task) in self.progress.tasks.clone() {
            // Where the record is damaged or behind, this is the only trace of a process.
            let has_run = is_task_name(&name) && self.run_dir(&name).exists();
            if !task.has_process() && !has_run {
                continue;
            }
            let Some(handle) = self.attach(&name).await else { return };
            if is_restored && !task.has_process() && !handle.is_live() {
                continue;
            }
            if !matches!(task.phase, Phase::Running | Phase::Stopping { .. }) {
                self.change(&name, |task| task.started(now));
            }
            if handle.is_live() {
                // The last agent may have died between saving this step and sending the signal.
                if matches!(task.phase, Phase::Stopping { step: StopStep::Forced, .. }) {
                    handle.signal(Signal::SIGKILL);
                }
                self.open_api_socket(&name).await;
                self.watch(name, handle);
                continue;
            }
            let outcome = handle.wait().await;
            // A machine that shuts down in order ends its tasks by signal, and supervisors record that.
            // An exit code of 0 may then be no more than the task's answer to the signal.
            let is_done =
                task.is_done(&outcome, self.assignment.job.kind) && !outcome.is_after_sigterm();
            if outcome == Outcome::Lost {
                was_interrupted = true;
                self.change(&name, |task| task.interrupt(event::lost(), &assignment.job, now));
            } else if has_rebooted && !is_done {
                self.change(&name, |task| {
                    task.interrupt(event::interrupted(), &assignment.job, now)
                });
            } else {
                self.ended(&name, outcome);
            }
        }
        if was_interrupted {
            self.progress.await_confirmation(now);
        }
    }

    /// Retries until it succeeds or the worker shuts down. After a failure the task may still be
    /// running, and it must not be started twice.
    async fn attach(&self, name: &str) -> Option<Arc<dyn TaskHandle>> {
        loop {
            match self.ctx.drivers.of_started(self.assignment.task(name)).attach(self.run_dir(name))
            {
                Ok(handle) => return Some(handle),
                Err(error) => self.log_error("attach to a task", &error),
            }
            self.ctx.detach.run_until_cancelled(tokio::time::sleep(ATTACH_RETRY)).await?;
        }
    }

    async fn read_desired_state(&mut self) -> Teardown {
        let desired = self.desired.borrow_and_update().clone();
        if desired.confirmed {
            self.progress.confirm();
        }
        if !Arc::ptr_eq(&desired.assignment, &self.assignment) {
            self.assignment = desired.assignment;
            self.needs_report = true;
            self.background.declare_services(&self.assignment, &mut self.progress, false);
            if self.assignment.client_status == ClientStatus::Unknown {
                self.progress.record_for_live_tasks(event::reconnected(), Timestamp::now());
            }
        }
        desired.teardown
    }

    async fn handle_request(&mut self, request: Request) -> Result<(), RequestError> {
        let now = Timestamp::now();
        match request {
            Request::Restart(tasks) => {
                let reason = match tasks {
                    TaskSelector::One(_) => "User requested task to restart",
                    TaskSelector::Running => "User requested running tasks to restart",
                    TaskSelector::All => "User requested all tasks to restart",
                };
                self.progress.restart(&tasks, AfterStop::Restart, reason, now)
            }
            Request::Signal(tasks, signal) => {
                let actions = self.progress.signal(&tasks, signal, now)?;
                self.perform(actions).await;
                Ok(())
            }
        }
    }

    async fn perform(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Signal(name, signal) => {
                    let signal = self.stop_signal(&name, signal).await.unwrap_or(signal);
                    self.running.get(&name).inspect(|handle| handle.signal(signal));
                }
                Action::Launch(name) => self.start(name).await,
            }
        }
    }

    /// The driver's choice, if `planned` only stands in for a `kill_signal` that the job lacks.
    async fn stop_signal(&self, name: &str, planned: Signal) -> Option<Signal> {
        let task = self.assignment.task(name).filter(|task| task.kill_signal.is_empty())?.clone();
        let phase = self.progress.tasks.get(name)?.phase;
        if planned != Signal::SIGINT || !matches!(phase, Phase::Stopping { .. }) {
            return None;
        }
        let (ctx, run_dir) = (self.ctx.clone(), self.run_dir(name));
        blocking(move || ctx.drivers.of_started(Some(&task)).stop_signal(&run_dir)).await
    }

    async fn read_network(&mut self) {
        if self.assignment.own_network().is_some() {
            let namespace = self.ctx.store.network(self.assignment.id);
            self.network = blocking(move || namespace.status()).await.map(Arc::new);
        }
    }

    /// It comes before the last report, on which the servers give the mapped ports to others.
    async fn release_network(&self) {
        if self.assignment.own_network().is_some() {
            let namespace = self.ctx.store.network(self.assignment.id);
            blocking(move || namespace.release()).await;
        }
    }

    async fn start(&mut self, name: String) {
        let (launched, now) = (self.launch(&name).await, Timestamp::now());
        self.read_network().await;
        let full_since = self.full_since.remove(&name);
        let cause = match launched {
            Ok(handle) => {
                tracing::info!(alloc_id = %self.assignment.id, task = name, "task started");
                self.change(&name, |task| task.started(now));
                if self.network.is_some() || self.assignment.tasks().iter().any(Task::is_contained)
                {
                    // A service may have been waiting for the address.
                    self.background.declare_services(&self.assignment, &mut self.progress, false);
                }
                return self.watch(name, handle);
            }
            Err(StartError::Fatal(cause)) => *cause,
            Err(StartError::DiskFull(error)) => {
                let (reason, since) = (error.to_string(), full_since.unwrap_or_else(Instant::now));
                if since.elapsed() > files::FULL_DISK_TIMEOUT {
                    event::setup_failure(&reason)
                } else {
                    self.change(&name, |task| {
                        if full_since.is_none() {
                            task.record(event::waiting_for_disk_space(&reason), now);
                        }
                        task.postpone(now + Span::from(files::WRITE_RETRY));
                    });
                    self.full_since.insert(name, since);
                    return;
                }
            }
        };
        let (alloc_id, reason) = (self.assignment.id, &cause.display_message);
        tracing::warn!(%alloc_id, task = name, reason, "task failed to start");
        self.change(&name, |task| task.fail(cause, now));
    }

    async fn launch(&mut self, name: &str) -> Result<Arc<dyn TaskHandle>, StartError> {
        // If the start is not saved, the next agent would run the task a second time.
        if let Some(error) = self.record.failure() {
            return Err(StartError::from_io(error, event::setup_failure));
        }
        let Prepared { launch, warning } =
            launch::prepare(&self.ctx, &self.assignment, name).await?;
        if let Some(warning) = warning {
            self.change(name, |task| task.record(warning, Timestamp::now()));
        }
        self.open_api_socket(name).await;
        let started = launch::start(&self.ctx, &self.assignment, name, launch).await;
        started.inspect_err(|_| _ = self.api_sockets.remove(name))
    }

    async fn open_api_socket(&mut self, name: &str) {
        let socket = task_api::serve(&self.ctx, self.assignment.id, name).await;
        self.api_sockets.extend(socket.map(|socket| (name.to_owned(), socket)));
    }

    fn watch(&mut self, name: String, handle: Arc<dyn TaskHandle>) {
        let shutting_down = self.ctx.shutting_down.clone();
        self.running.insert(name.clone(), handle.clone());
        self.exits.spawn(async move {
            let outcome = handle.wait().await;
            if outcome.is_after_sigterm() {
                // If the machine is shutting down, this agent is next. Only the one after it can
                // tell, by the boot ID, whether the task was cut off.
                tokio::time::sleep(SHUTDOWN_WAIT).await;
                if shutting_down.is_cancelled() {
                    std::future::pending().await
                }
            }
            (name, outcome)
        });
    }

    fn ended(&mut self, name: &str, outcome: Outcome) {
        let exit_code = if let Outcome::Exited(exit) = &outcome { Some(exit.code) } else { None };
        tracing::info!(alloc_id = %self.assignment.id, task = name, exit_code, "task ended");
        self.running.remove(name);
        self.api_sockets.remove(name);
        if let Some((run, task)) = self.progress.tasks.get_mut(name).zip(self.assignment.task(name))
        {
            run.ended(outcome, task, self.assignment.job.kind, Timestamp::now(), rand::random());
            if run.hooks == HookStatus::Pending {
                // The hooks have to start again, so that they write every file afresh.
                self.background.stop_hooks(name);
            }
        }
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut TaskRun)) {
        self.progress.tasks.get_mut(name).map(change);
    }

    fn report(&mut self) {
        let report = self.progress.report(self.assignment.id, self.ctx.node().id);
        let report = AllocReport { network_status: self.network.clone(), ..report };
        if std::mem::take(&mut self.needs_report) || *self.reports.borrow() != report {
            self.ctx.outbox.put(report.clone());
            self.reports.send_replace(report);
        }
    }

    async fn undo_hooks(&self) {
        let (ctx, assignment) = (self.ctx.clone(), self.assignment.clone());
        let has_hooks = self.progress.tasks.values().any(|it| it.hooks != HookStatus::NotNeeded);
        blocking(move || {
            if has_hooks {
                hooks::undo(&ctx, &assignment);
            }
            ctx.unmount_secrets(&assignment);
        })
        .await;
    }

    async fn delete(mut self, teardown: Teardown) {
        let (ctx, id) = (self.ctx.clone(), self.assignment.id);
        self.report();
        if ctx.detach.run_until_cancelled(self.leases.closed()).await.is_none() {
            return;
        }
        let last = self.reports.borrow().clone();
        // The record goes last, so that the next agent finishes what this one does not. On a full
        // disk there is room for the report only once the directory has gone.
        let deleted = blocking(move || {
            tree::remove(ctx.alloc_dir(id).path())?;
            if teardown == Teardown::Collect {
                ctx.store.save_last_report(&last)?;
            }
            ctx.store.forget(id)
        });
        let unsaved = deleted.await.err().map(|error| {
            self.log_error("delete the allocation's files", &error);
            self.reports.borrow().clone()
        });
        self.allocs.retire(id, unsaved);
    }

    fn run_dir(&self, task: &str) -> PathBuf {
        self.ctx.store.run_dir(self.assignment.id, task)
    }

    fn log_error(&self, what: &str, error: &io::Error) {
        tracing::error!(alloc_id = %self.assignment.id, %error, "the worker cannot {what}");
    }
}
