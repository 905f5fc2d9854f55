//! Carries out one allocation's decisions: each is saved, then done, then reported.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{AllocReport, ClientStatus, Span, Timestamp};
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::background::Helpers;
use super::handle::{Fate, Handle, MAX_REQUESTS, Pending, Request, Wish};
use super::launch::Failure;
use super::record::Record;
use super::{Allocs, admission, launch};
use crate::alloc_dir::is_task_name;
use crate::assignment::Assignment;
use crate::context::Site;
use crate::process::{Outcome, Process};
use crate::state::{Action, Phase, Progress, Selection, Situation, Step, TaskRun, Then};
use crate::{blocking, event, files, sleep_until, tree};

const ATTACH_RETRY: Duration = Duration::from_secs(1);
/// How long an exit is held back that may be part of the machine's shutdown.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(5);

pub struct Runner {
    pub(super) allocs: Arc<Allocs>,
    pub(super) site: Arc<Site>,
    pub(super) wishes: watch::Receiver<Wish>,
    pub(super) requests: mpsc::Receiver<Pending>,
    pub(super) reports: watch::Sender<AllocReport>,
    pub(super) assignment: Arc<Assignment>,
    pub(super) progress: Progress,
    pub(super) record: Record,
    /// What the servers hold of its status may differ from the last report.
    pub(super) owes_report: bool,
    pub(super) processes: BTreeMap<String, Arc<Process>>,
    pub(super) exits: JoinSet<(String, Outcome)>,
    /// The tasks that a full disk keeps from starting.
    pub(super) full_since: BTreeMap<String, Instant>,
    pub(super) leases: watch::Sender<()>,
    pub(super) helpers: Helpers,
}

impl Runner {
    pub(super) fn new(allocs: Arc<Allocs>, wish: Wish, saved: Option<Progress>) -> (Self, Handle) {
        let (site, assignment) = (allocs.site.clone(), wish.assignment.clone());
        let (wish, wishes) = watch::channel(wish);
        let (requester, requests) = mpsc::channel(MAX_REQUESTS);
        let last_known = saved.as_ref().map(|it| it.report(assignment.id, site.node().id));
        let (reports, report) = watch::channel(last_known.unwrap_or_default());
        let leases = watch::Sender::new(());
        let (results, checks) = watch::channel(BTreeMap::new());
        let fresh = || Progress::new(&assignment, &site.boot_id, Timestamp::now());
        let runner = Self {
            progress: saved.clone().unwrap_or_else(fresh),
            helpers: Helpers::new(site.clone(), results),
            record: Record::new(saved.map(|progress| (assignment.clone(), progress))),
            allocs,
            site,
            wishes,
            requests,
            reports,
            assignment,
            owes_report: true,
            processes: BTreeMap::new(),
            exits: JoinSet::new(),
            full_since: BTreeMap::new(),
            leases: leases.clone(),
        };
        (runner, Handle { wish, requests: requester, report, checks, leases })
    }

    pub async fn run(mut self) {
        let (detach, mut cut_off) = (self.site.detach.clone(), self.site.cut_off.subscribe());
        self.take_over().await;
        self.engage_helpers();
        while !detach.is_cancelled() {
            let fate = self.take_wish().await;
            let (assignment, now) = (self.assignment.clone(), Timestamp::now());
            // Before, so that health is judged with the checks of a task that has just started.
            self.direct_helpers(now);
            let situation = Situation {
                assignment: &assignment,
                is_cleared: self.helpers.is_cleared(),
                checks: self.helpers.services.passing_since(),
                cut_off: *cut_off.borrow_and_update(),
                halted: fate != Fate::AsAssigned,
                max_kill_timeout: self.site.config.max_kill_timeout.into(),
                now,
            };
            let was_queued = self.progress.is_queued();
            let actions = self.progress.advance(&situation);
            // And after, so that services leave the registry before their tasks get a signal.
            self.direct_helpers(now);
            // If it fails the runner goes on: on a full disk, tasks still have to be stopped.
            self.record.save(&self.site, &self.assignment, &self.progress).await;
            if !actions.is_empty() || was_queued != self.progress.is_queued() {
                self.perform(actions).await;
                continue;
            }
            if fate >= Fate::Collect && self.progress.is_finished() {
                return self.delete(fate).await;
            }
            self.report();
            tokio::select! {
                () = sleep_until(self.progress.deadline(&situation)) => {}
                () = tokio::time::sleep(files::WRITE_RETRY), if self.record.failure().is_some() => {}
                () = detach.cancelled() => {}
                Ok(()) = cut_off.changed() => {}
                Ok(()) = self.wishes.changed() => {}
                Some(note) = self.helpers.inbox.recv() => self.heed(*note).await,
                Some(Ok((name, outcome))) = self.exits.join_next() => self.ended(&name, outcome),
                Some((request, reply)) = self.requests.recv() => {
                    // The caller may have gone.
                    let _ = reply.send(self.answer(request).await);
                }
            }
        }
    }

    /// Picks up whatever an earlier agent left running.
    async fn take_over(&mut self) {
        let now = Timestamp::now();
        let is_restored = self.record.exists();
        if !is_restored {
            let refusal = admission::refusal(&self.assignment, &self.site.node());
            if let Some(reason) = refusal.filter(|_| self.assignment.should_run()) {
                self.progress.refuse(reason);
            }
        }
        let boot_id = std::mem::replace(&mut self.progress.boot_id, self.site.boot_id.clone());
        let has_rebooted = boot_id != self.site.boot_id;
        let mut was_cut_off = has_rebooted;
        self.progress.resume();

        for (name, task) in self.progress.tasks.clone() {
            // Where the record is damaged or behind, this is the only trace of a process.
            let has_run = is_task_name(&name) && self.run_dir(&name).exists();
            if !task.has_process() && !has_run {
                continue;
            }
            let Some(process) = self.attach(&name).await else { return };
            if is_restored && !task.has_process() && !process.is_supervised() {
                continue;
            }
            if !matches!(task.phase, Phase::Running | Phase::Stopping { .. }) {
                self.change(&name, |task| task.started(now));
            }
            if process.is_supervised() {
                // The last agent may have saved this step and not lived to take it.
                if matches!(task.phase, Phase::Stopping { step: Step::Forced, .. }) {
                    process.signal(Signal::SIGKILL);
                }
                self.watch(name, process);
                continue;
            }
            let outcome = process.ended().await;
            // A machine that shuts down in order ends its tasks by signal, and supervisors record that.
            // An exit code of 0 may then be no more than the task's answer to the signal.
            let is_done =
                task.is_done(&outcome, self.assignment.job.kind) && !outcome.is_after_sigterm();
            if outcome == Outcome::Lost {
                was_cut_off = true;
                self.change(&name, |task| task.cut_off(event::lost(), now));
            } else if has_rebooted && !is_done {
                self.change(&name, |task| task.cut_off(event::interrupted(), now));
            } else {
                self.ended(&name, outcome);
            }
        }
        if was_cut_off {
            self.progress.await_confirmation(now);
        }
    }

    /// A failure says nothing about the task, which must not be started twice. So it tries until
    /// it knows, or until the worker shuts down.
    async fn attach(&self, name: &str) -> Option<Process> {
        loop {
            match Process::attach(self.run_dir(name)) {
                Ok(process) => return Some(process),
                Err(error) => self.complain("attach to a task", &error),
            }
            self.site.detach.run_until_cancelled(tokio::time::sleep(ATTACH_RETRY)).await?;
        }
    }

    async fn take_wish(&mut self) -> Fate {
        let wish = self.wishes.borrow_and_update().clone();
        if wish.confirmed {
            self.progress.confirm();
        }
        if !Arc::ptr_eq(&wish.assignment, &self.assignment) {
            self.assignment = wish.assignment;
            self.owes_report = true;
            self.declare_services(false);
            if self.assignment.client_status == ClientStatus::Unknown {
                self.progress.tell_living(event::reconnected(), Timestamp::now());
            }
        }
        wish.fate
    }

    async fn answer(&mut self, request: Request) -> Result<(), String> {
        let now = Timestamp::now();
        match request {
            Request::Restart(tasks) => {
                let reason = match tasks {
                    Selection::One(_) => "User requested task to restart",
                    Selection::Running => "User requested running tasks to restart",
                    Selection::All => "User requested all tasks to restart",
                };
                self.progress.restart(&tasks, Then::Restart, reason, now)
            }
            Request::Signal(tasks, signal) => {
                let actions = self.progress.signal(&tasks, signal, now)?;
                self.perform(actions).await;
                Ok(())
            }
        }
    }

    pub(super) async fn perform(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Signal(name, signal) => {
                    self.processes.get(&name).inspect(|process| process.signal(signal));
                }
                Action::Launch(name) => self.start(name).await,
            }
        }
    }

    async fn start(&mut self, name: String) {
        let (launched, now) = (self.launch(&name).await, Timestamp::now());
        let full_since = self.full_since.remove(&name);
        let cause = match launched {
            Ok(process) => {
                tracing::info!(alloc_id = %self.assignment.id, task = name, "task started");
                self.change(&name, |task| task.started(now));
                return self.watch(name, process);
            }
            Err(Failure::Final(cause)) => *cause,
            Err(Failure::DiskFull(error)) => {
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

    async fn launch(&mut self, name: &str) -> Result<Process, Failure> {
        // The next agent would run a task again whose start is not on record.
        if let Some(error) = self.record.failure() {
            return Err(Failure::of(error, event::setup_failure));
        }
        let (site, assignment, owned) =
            (self.site.clone(), self.assignment.clone(), name.to_owned());
        let (launch, warning) =
            blocking(move || launch::of_task(&site, &assignment, &owned)).await?;
        if let Some(warning) = warning {
            self.change(name, |task| task.record(warning, Timestamp::now()));
        }
        let launched = Process::launch(self.run_dir(name), launch).await;
        launched.map_err(|error| Failure::of(error, event::driver_failure))
    }

    fn watch(&mut self, name: String, process: Process) {
        let (process, leaving) = (Arc::new(process), self.site.leaving.clone());
        self.processes.insert(name.clone(), process.clone());
        self.exits.spawn(async move {
            let outcome = process.ended().await;
            if outcome.is_after_sigterm() {
                // If the machine is shutting down, this agent is next. Only the one after it can
                // tell, by the boot ID, whether the task was cut off.
                tokio::time::sleep(SHUTDOWN_WAIT).await;
                if leaving.is_cancelled() {
                    std::future::pending().await
                }
            }
            (name, outcome)
        });
    }

    fn ended(&mut self, name: &str, outcome: Outcome) {
        let exit_code = if let Outcome::Exited(exit) = &outcome { Some(exit.code) } else { None };
        tracing::info!(alloc_id = %self.assignment.id, task = name, exit_code, "task ended");
        self.processes.remove(name);
        if let Some((run, task)) = self.progress.tasks.get_mut(name).zip(self.assignment.task(name))
        {
            run.ended(outcome, task, self.assignment.job.kind, Timestamp::now(), rand::random());
        }
        self.dismiss_supplier(name);
    }

    pub(super) fn change(&mut self, name: &str, change: impl FnOnce(&mut TaskRun)) {
        self.progress.tasks.get_mut(name).map(change);
    }

    fn report(&mut self) {
        let report = self.progress.report(self.assignment.id, self.site.node().id);
        if std::mem::take(&mut self.owes_report) || *self.reports.borrow() != report {
            self.site.outbox.put(report.clone());
            self.reports.send_replace(report);
        }
    }

    async fn delete(mut self, fate: Fate) {
        let (site, id) = (self.site.clone(), self.assignment.id);
        self.report();
        if site.detach.run_until_cancelled(self.leases.closed()).await.is_none() {
            return;
        }
        let last = self.reports.borrow().clone();
        // The record goes last, so that the next agent finishes what this one does not. On a full
        // disk there is room for the report only once the directory has gone.
        let deleted = blocking(move || {
            tree::remove(site.alloc_dir(id).path())?;
            if fate == Fate::Collect {
                site.store.save_last_report(&last)?;
            }
            site.store.forget(id)
        });
        let unsaved = deleted.await.err().map(|error| {
            self.complain("delete the allocation's files", &error);
            self.reports.borrow().clone()
        });
        self.allocs.retire(id, unsaved);
    }

    fn run_dir(&self, task: &str) -> PathBuf {
        self.site.store.run_dir(self.assignment.id, task)
    }

    fn complain(&self, what: &str, error: &io::Error) {
        tracing::error!(alloc_id = %self.assignment.id, %error, "the worker cannot {what}");
    }
}
