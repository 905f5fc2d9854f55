//! Carries out one allocation's decisions: each is saved, then done, then reported.

use std::collections::BTreeMap;
use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{AllocId, AllocReport, ClientStatus, TaskEvent, Timestamp};
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::dir::is_task_name;
use super::env::Environment;
use super::progress::{Action, Progress, Situation};
use super::task::{Phase, Step, TaskRun};
use super::{Allocs, Fate, Handle, Pending, Request, Site, Wish, event, needs, raw_exec};
use crate::assignment::Assignment;
use crate::process::{Outcome, Process};
use crate::{blocking, store};

const ATTACH_RETRY: Duration = Duration::from_secs(1);

pub struct Runner {
    allocs: Arc<Allocs>,
    site: Arc<Site>,
    wishes: watch::Receiver<Wish>,
    requests: mpsc::Receiver<Pending>,
    reports: watch::Sender<AllocReport>,
    assignment: Arc<Assignment>,
    progress: Progress,
    /// What is on disk.
    saved: Option<Progress>,
    /// The servers have changed the allocation, and perhaps what they hold of its status.
    owes_report: bool,
    processes: BTreeMap<String, Arc<Process>>,
    exits: JoinSet<(String, Outcome)>,
}

impl Runner {
    pub(super) fn new(
        allocs: Arc<Allocs>,
        wishes: watch::Receiver<Wish>,
        requests: mpsc::Receiver<Pending>,
        reports: watch::Sender<AllocReport>,
        saved: Option<Progress>,
    ) -> Self {
        let (site, assignment) = (allocs.site.clone(), wishes.borrow().assignment.clone());
        let fresh = || Progress::new(&assignment, &site.boot_id, Timestamp::now());
        Self {
            progress: saved.clone().unwrap_or_else(fresh),
            allocs,
            site,
            wishes,
            requests,
            reports,
            assignment,
            saved,
            owes_report: false,
            processes: BTreeMap::new(),
            exits: JoinSet::new(),
        }
    }

    pub async fn run(mut self) {
        let detach = self.site.detach.clone();
        self.take_over().await;
        while !detach.is_cancelled() {
            let fate = self.take_wish().await;
            let (blocker, now) = (self.blocker(), Timestamp::now());
            let actions = self.progress.advance(&Situation {
                assignment: &self.assignment,
                blocker: blocker.as_ref().map(|(id, _)| *id),
                halted: fate != Fate::AsAssigned,
                max_kill_timeout: self.site.max_kill_timeout,
                now,
            });
            self.save().await;
            if !actions.is_empty() {
                self.perform(actions).await;
                continue;
            }
            if fate == Fate::Remove && self.progress.is_finished() {
                return self.delete().await;
            }
            self.report();
            self.wait(self.progress.deadline(now), blocker.map(|(_, handle)| handle)).await;
        }
    }

    async fn wait(&mut self, deadline: Option<Timestamp>, blocker: Option<Handle>) {
        let due = async {
            match deadline {
                Some(at) => tokio::time::sleep((at - Timestamp::now()).to_std()).await,
                None => pending().await,
            }
        };
        let unblocked = async {
            match blocker {
                Some(handle) => handle.finished().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = due => {}
            () = unblocked => {}
            () = self.site.detach.cancelled() => {}
            Ok(()) = self.wishes.changed() => {}
            Some(Ok((name, outcome))) = self.exits.join_next() => self.ended(&name, outcome),
            Some((request, reply)) = self.requests.recv() => {
                // The caller may have gone.
                let _ = reply.send(self.answer(request).await);
            }
        }
    }

    /// Picks up whatever an earlier agent left running.
    async fn take_over(&mut self) {
        let now = Timestamp::now();
        let is_restored = self.saved.is_some();
        if !is_restored {
            self.save_assignment().await;
            let refusal = needs::refusal(&self.assignment, &self.site.node);
            if let Some(reason) = refusal.filter(|_| self.assignment.should_run()) {
                return self.progress.refuse(&reason, now);
            }
        }
        let boot_id = std::mem::replace(&mut self.progress.boot_id, self.site.boot_id.clone());
        let mut was_cut_off = boot_id != self.site.boot_id;
        for (name, task) in self.progress.tasks.clone() {
            // Where the record was damaged, the run's directory is the only trace of a process.
            let is_unrecorded = !is_restored && is_task_name(&name) && self.run_dir(&name).exists();
            if !task.has_process() && !is_unrecorded {
                continue;
            }
            let Some(process) = self.attach(&name).await else { return };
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
            match process.ended().await {
                Outcome::Lost => {
                    was_cut_off = true;
                    self.change(&name, |task| task.cut_off(now));
                }
                outcome => self.ended(&name, outcome),
            }
        }
        if was_cut_off && is_restored {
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
            self.save_assignment().await;
            if self.assignment.client_status == ClientStatus::Unknown {
                self.progress.tell_living(event::reconnected(), Timestamp::now());
            }
        }
        wish.fate
    }

    fn blocker(&self) -> Option<(AllocId, Handle)> {
        let mut here =
            self.assignment.predecessors().filter_map(|id| Some((id, self.allocs.get(id)?)));
        here.find(|(_, handle)| !handle.is_finished())
    }

    async fn answer(&mut self, request: Request) -> Result<(), String> {
        let now = Timestamp::now();
        match request {
            Request::Restart(tasks) => self.progress.restart(&tasks, now),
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
                    self.processes.get(&name).inspect(|process| process.signal(signal));
                }
                Action::Launch(name) => match self.launch(&name).await {
                    Ok(process) => {
                        tracing::info!(alloc_id = %self.assignment.id, task = name, "task started");
                        self.change(&name, |task| task.started(Timestamp::now()));
                        self.watch(name, process);
                    }
                    Err(cause) => {
                        let (alloc_id, reason) = (self.assignment.id, &cause.display_message);
                        tracing::warn!(%alloc_id, task = name, reason, "task failed to start");
                        self.change(&name, |task| task.fail(*cause, Timestamp::now()));
                    }
                },
            }
        }
    }

    async fn launch(&self, name: &str) -> Result<Process, Box<TaskEvent>> {
        let (site, assignment, owned) =
            (self.site.clone(), self.assignment.clone(), name.to_owned());
        let launch = blocking(move || {
            let task = assignment
                .task(&owned)
                .ok_or_else(|| event::setup_failure("the task has left its job"))?;
            let dir = site.alloc_dir(assignment.id);
            // All at once, since a prestart task may write into the directory of a later one.
            assignment.tasks().iter().try_for_each(|task| dir.build(task)).map_err(|error| {
                event::setup_failure(&format!("cannot build {}: {error}", dir.path().display()))
            })?;
            let inherited = std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            let env = Environment::new(&site.node, &site.region, inherited);
            raw_exec::launch(task, env.for_task(&assignment, task, &dir), &dir)
                .map_err(|reason| Box::new(event::failed_validation(&reason)))
        });
        let launched = Process::launch(self.run_dir(name), launch.await?).await;
        launched.map_err(|error| event::driver_failure(&error.to_string()).into())
    }

    fn watch(&mut self, name: String, process: Process) {
        let process = Arc::new(process);
        self.processes.insert(name.clone(), process.clone());
        self.exits.spawn(async move { (name, process.ended().await) });
    }

    fn ended(&mut self, name: &str, outcome: Outcome) {
        tracing::info!(alloc_id = %self.assignment.id, task = name, ?outcome, "task ended");
        self.processes.remove(name);
        if let Some((run, task)) = self.progress.tasks.get_mut(name).zip(self.assignment.task(name))
        {
            run.ended(outcome, task, self.assignment.job.kind, Timestamp::now(), rand::random());
        }
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut TaskRun)) {
        self.progress.tasks.get_mut(name).map(change);
    }

    /// If it fails the runner goes on: on a full disk, tasks still have to be stopped.
    async fn save(&mut self) {
        if self.saved.as_ref() == Some(&self.progress) {
            return;
        }
        let (site, id, progress) = (self.site.clone(), self.assignment.id, self.progress.clone());
        let saved = blocking(move || {
            // After a crash, the last run's outcome must not pass for that of the one to come.
            for (name, _) in progress.tasks.iter().filter(|(_, task)| task.phase == Phase::Starting)
            {
                store::remove_tree(&site.store.run_dir(id, name))?;
            }
            site.store.save_progress(id, &progress).map(|()| progress)
        });
        self.saved =
            saved.await.inspect_err(|error| self.complain("save its progress", error)).ok();
    }

    async fn save_assignment(&self) {
        let (site, assignment) = (self.site.clone(), self.assignment.clone());
        if let Err(error) = blocking(move || site.store.save_assignment(&assignment)).await {
            self.complain("save the allocation", &error);
        }
    }

    fn report(&mut self) {
        let report = self.progress.report(self.assignment.id, self.site.node.id);
        if std::mem::take(&mut self.owes_report) || *self.reports.borrow() != report {
            self.site.outbox.put(report.clone());
            self.reports.send_replace(report);
        }
    }

    async fn delete(self) {
        let (site, id) = (self.site.clone(), self.assignment.id);
        // The record goes last, so that the next agent finishes what this one does not.
        let deleted = blocking(move || {
            store::remove_tree(site.alloc_dir(id).path()).and_then(|()| site.store.forget(id))
        });
        if let Err(error) = deleted.await {
            self.complain("delete the allocation's files", &error);
        }
        self.site.outbox.forget(id);
        self.allocs.handles.lock().remove(&id);
    }

    fn run_dir(&self, task: &str) -> PathBuf {
        self.site.store.run_dir(self.assignment.id, task)
    }

    fn complain(&self, what: &str, error: &io::Error) {
        tracing::error!(alloc_id = %self.assignment.id, %error, "the worker cannot {what}");
    }
}
