//! The state together with its copy on disk.

use std::collections::HashSet;
use std::mem::take;

use drover_model::Timestamp;
use openraft::{EntryPayload, StoredMembership};

use crate::disk::Effects;
use crate::raft::command_of;
use crate::state::Changes;
use crate::{
    Applied, Command, CommandResult, Digests, Disk, DiskError, Entry, RestoreStep, State, Topic,
};

pub struct Machine {
    state: State,
    disk: Disk,
    digests: Digests,
}

impl Machine {
    /// Loads the rows. The log's tail beyond them is replayed by Raft.
    pub fn load(disk: Disk) -> Result<Self, DiskError> {
        disk.drop_unused_history()?;
        let (state, digests) = (disk.read_state()?, Digests::default());
        digests.note(state.position());
        Ok(Self { state, disk, digests })
    }

    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Applies committed entries, and writes their rows, their events and the new position in one
    /// batch. Gives each entry's outcome, and the topics that changed.
    pub fn apply(
        &mut self,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<(Vec<CommandResult>, HashSet<Topic>), DiskError> {
        let (mut changes, mut outcomes, mut effects) = (Changes::default(), Vec::new(), Vec::new());
        for entry in entries {
            let cause = command_of(&entry).and_then(|it| it.cause_under(self.state.version()));
            let at = match &entry.payload {
                EntryPayload::Normal(proposal) => proposal.at,
                EntryPayload::Blank | EntryPayload::Membership(_) => Timestamp::NEVER,
            };
            outcomes.push(self.apply_one(entry, &mut changes, &mut effects)?);
            self.digests.note(self.state.position());
            // Kept apart, so that every server has the same events however it batches the log.
            let (rows, removed) = (changes.rows.drain().collect(), take(&mut changes.removed));
            effects.push(Effects { index: self.state.index(), at, cause, rows, removed });
        }
        self.disk.write_changes(self.state.position(), effects)?;
        self.disk.fit_buffers(&self.state)?;
        Ok((outcomes, changes.topics))
    }

    /// A step of a restore is written by itself, since its rows may belong to another family.
    fn apply_one(
        &mut self,
        entry: Entry,
        changes: &mut Changes,
        unwritten: &mut Vec<Effects>,
    ) -> Result<CommandResult, DiskError> {
        let Some(Command::Restore(step)) = command_of(&entry) else {
            return self.apply_and_write_history(entry, changes);
        };
        let gathers = matches!(step, RestoreStep::Rows(_));
        self.disk.write_changes(self.state.position(), take(unwritten))?;
        let outcome = self.apply_and_write_history(entry, changes)?;
        let (position, rows) = (self.state.position(), take(&mut changes.rows));
        if gathers {
            self.disk.write_incoming(position, rows)?;
        } else {
            self.disk.write_and_clear_spare(position, rows)?;
        }
        Ok(outcome)
    }

    fn apply_and_write_history(
        &mut self,
        entry: Entry,
        changes: &mut Changes,
    ) -> Result<CommandResult, DiskError> {
        let outcome = self.state.apply_entry(entry, changes);
        if !changes.history.is_empty() {
            self.disk.write_history(self.state.history_copy, take(&mut changes.history))?;
        }
        Ok(outcome)
    }

    /// Replaces everything with a snapshot.
    pub fn install(&mut self, state: State) -> Result<(), DiskError> {
        self.disk.replace_state(&state, |_| Ok(()))?;
        self.digests.note(state.position());
        self.state = state;
        Ok(())
    }

    /// Makes the rows durable, after which the log that led to them may go.
    pub fn sync(&self) -> Result<(), DiskError> {
        self.disk.sync()
    }
}

impl State {
    pub(crate) fn apply_entry(&mut self, entry: Entry, changes: &mut Changes) -> CommandResult {
        let last = self.position.applied.replace(entry.log_id);
        debug_assert!(last.is_none_or(|last| last.index < entry.log_id.index), "applied twice");
        let (mut seed, mut outcome) = Default::default();
        match entry.payload {
            EntryPayload::Normal(proposal) => {
                seed = proposal.seed;
                outcome = Some(self.apply(*proposal, changes));
            }
            EntryPayload::Membership(membership) => {
                self.position.membership = StoredMembership::new(Some(entry.log_id), membership);
            }
            EntryPayload::Blank => {}
        }
        self.digest_entry(entry.log_id, seed, changes);
        outcome.unwrap_or_else(|| Ok(Applied { index: self.index(), ..Applied::default() }))
    }
}
