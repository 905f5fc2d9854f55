//! Starts and stops what works beside a runner, and acts on its notes.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::Timestamp;
use tokio::sync::{mpsc, watch};

use super::handle::Wishes;
use super::predecessors;
use super::runner::Runner;
use crate::context::Site;
use crate::hooks::change_script;
use crate::mailbox::{Helper, Note, Notes, Reaction, TaskNote};
use crate::service::{Results, Services};
use crate::state::{Phase, Selection, Supplies, Then};
use crate::{event, hooks};

/// Change scripts that run at once for one allocation. A further one fails.
const MAX_SCRIPTS: usize = 16;

pub struct Helpers {
    pub inbox: mpsc::Receiver<Box<Note>>,
    pub services: Services,
    notes: Notes,
    /// Waits for the predecessors.
    usher: Option<Helper>,
    suppliers: BTreeMap<String, Helper>,
    scripts: Vec<Helper>,
}

impl Helpers {
    pub fn new(site: Arc<Site>, results: watch::Sender<Results>) -> Self {
        let (notes, inbox) = Notes::channel();
        let services = Services::new(site, notes.clone(), results);
        Self {
            inbox,
            services,
            notes,
            usher: None,
            suppliers: BTreeMap::new(),
            scripts: Vec::new(),
        }
    }

    pub fn is_cleared(&self) -> bool {
        self.usher.is_none()
    }
}

impl Runner {
    /// Once, when the runner knows what it has taken over.
    pub(super) fn engage_helpers(&mut self) {
        // Where the record was damaged, tasks can be running in an allocation that looks new.
        let has_begun = self.progress.has_begun();
        self.declare_services(has_begun || !self.progress.is_queued());
        if self.progress.is_queued()
            && !has_begun
            && self.assignment.predecessors().next().is_some()
        {
            let (allocs, notes) = (self.allocs.clone(), self.helpers.notes.clone());
            let wait = predecessors::await_all(allocs, Wishes(self.wishes.clone()), notes);
            self.helpers.usher = Some(Helper::spawn(wait));
        }
    }

    pub(super) fn declare_services(&mut self, may_be_registered: bool) {
        if self.progress.is_finished() {
            return;
        }
        let Err(reason) = self.helpers.services.declare(&self.assignment, may_be_registered) else {
            return;
        };
        if self.progress.has_begun() {
            self.progress.tell_living(event::unregistered(&reason), Timestamp::now());
        } else {
            self.progress.refuse(reason);
        }
    }

    /// Has exactly those run that the progress calls for.
    pub(super) fn direct_helpers(&mut self, now: Timestamp) {
        let (progress, helpers) = (&self.progress, &mut self.helpers);
        helpers.services.follow(progress);
        helpers.usher.take_if(|_| !progress.is_queued());
        helpers.scripts.retain(|script| !script.is_finished() && !progress.is_finished());
        for (task, run) in self
            .assignment
            .tasks()
            .iter()
            .filter_map(|it| Some((it, progress.tasks.get(&it.name)?)))
        {
            if !progress.wants_supplies(run, now) {
                helpers.suppliers.remove(&task.name);
            } else if !helpers.suppliers.contains_key(&task.name) {
                let (site, wishes) = (self.site.clone(), Wishes(self.wishes.clone()));
                let is_awaited = run.supplies == Supplies::Awaited;
                let work =
                    hooks::run(site, wishes, task.clone(), is_awaited, helpers.notes.clone());
                helpers.suppliers.insert(task.name.clone(), Helper::spawn(work));
            }
        }
    }

    /// A task that now awaits fresh supplies needs a supplier that knows it.
    pub(super) fn dismiss_supplier(&mut self, name: &str) {
        if self.progress.tasks.get(name).is_some_and(|task| task.supplies == Supplies::Awaited) {
            self.helpers.suppliers.remove(name);
        }
    }

    pub(super) async fn heed(&mut self, note: Note) {
        let now = Timestamp::now();
        match note {
            Note::News(event) => self.progress.tell_living(event, now),
            Note::Cleared => self.helpers.usher = None,
            Note::Checked(result) => {
                if let Some((tasks, reason)) =
                    self.helpers.services.record(result, &self.progress, now)
                {
                    // It fails only if there is nothing left to restart.
                    let _ = self.progress.restart(&tasks, Then::Retry, &reason, now);
                }
            }
            Note::Task(name, note) => self.heed_for(name, note, now).await,
        }
    }

    async fn heed_for(&mut self, name: String, note: TaskNote, now: Timestamp) {
        let Some(task) = self.progress.tasks.get_mut(&name).filter(|task| !task.is_dead()) else {
            return;
        };
        match note {
            TaskNote::News(event) => task.record(event, now),
            TaskNote::Abort(event) => task.abort(event, now),
            TaskNote::Supplied => task.set_supplies(Supplies::Written),
            TaskNote::Unsupplied(reason) if task.supplies == Supplies::Awaited => {
                task.abort(event::setup_failure(&reason), now);
            }
            TaskNote::Unsupplied(reason) => task.record(event::template(&reason), now),
            // One that is not running finds the new files when it starts.
            TaskNote::Changed(_, _) if task.phase != Phase::Running => {}
            TaskNote::Changed(reason, reaction) => {
                if let Err(failure) = self.react(&name, reason, reaction, now).await {
                    let text = format!("{reason}, but {failure}");
                    self.change(&name, |task| task.record(event::template(&text), now));
                }
            }
        }
    }

    async fn react(
        &mut self,
        name: &str,
        reason: &str,
        how: Reaction,
        now: Timestamp,
    ) -> Result<(), String> {
        let task = Selection::One(name.to_owned());
        match how {
            Reaction::Restart => self.progress.restart(&task, Then::Restart, reason, now)?,
            Reaction::Signal(signal) => {
                let actions = self.progress.signal(&task, signal, now)?;
                self.perform(actions).await;
            }
            Reaction::Script(_) if self.helpers.scripts.len() >= MAX_SCRIPTS => {
                return Err(format!("{MAX_SCRIPTS} change scripts are still running"));
            }
            Reaction::Script(script) => {
                let (site, assignment) = (self.site.clone(), self.assignment.clone());
                let notes = self.helpers.notes.clone();
                let work = change_script::run(site, assignment, name.to_owned(), script, notes);
                self.helpers.scripts.push(Helper::spawn(work));
            }
        }
        Ok(())
    }
}
