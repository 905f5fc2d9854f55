//! The state together with its copy on disk.

use std::collections::HashSet;
use std::mem::take;

use openraft::{EntryPayload, StoredMembership};

use crate::state::Changes;
use crate::{
    Applied, Command, Disk, DiskError, Entry, Outcome, Proposal, RestoreStep, State, Topic,
};

pub struct Machine {
    state: State,
    disk: Disk,
}

impl Machine {
    /// Loads the rows. The log's tail beyond them is replayed by Raft.
    pub fn load(disk: Disk) -> Result<Self, DiskError> {
        Ok(Self { state: disk.read_state()?, disk })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Applies committed entries, and writes their rows and the new position in one batch. Gives
    /// each entry's outcome, and the topics that changed.
    pub fn apply(
        &mut self,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<(Vec<Outcome>, HashSet<Topic>), DiskError> {
        let mut changes = Changes::default();
        let outcomes = entries.into_iter().map(|entry| self.apply_one(entry, &mut changes));
        let outcomes = outcomes.collect::<Result<_, _>>()?;
        self.disk.write_changes(self.state.position(), changes.rows)?;
        Ok((outcomes, changes.topics))
    }

    /// A step of a restore is written by itself, since its rows may belong to another family.
    fn apply_one(&mut self, entry: Entry, changes: &mut Changes) -> Result<Outcome, DiskError> {
        let EntryPayload::Normal(Proposal { command: Command::Restore(step), .. }) = &entry.payload
        else {
            return Ok(self.state.apply_entry(entry, changes));
        };
        let gathers = matches!(step, RestoreStep::Rows(_));
        self.disk.write_changes(self.state.position(), take(&mut changes.rows))?;
        let outcome = self.state.apply_entry(entry, changes);
        let (position, rows) = (self.state.position(), take(&mut changes.rows));
        if gathers {
            self.disk.write_incoming(position, rows)?;
        } else {
            self.disk.write_and_clear_spare(position, rows)?;
        }
        Ok(outcome)
    }

    /// Replaces everything with a snapshot.
    pub fn install(&mut self, state: State) -> Result<(), DiskError> {
        self.disk.replace_state(&state)?;
        self.state = state;
        Ok(())
    }

    /// Makes the rows durable, after which the log that led to them may go.
    pub fn sync(&self) -> Result<(), DiskError> {
        self.disk.sync()
    }
}

impl State {
    pub(crate) fn apply_entry(&mut self, entry: Entry, changes: &mut Changes) -> Outcome {
        self.position.applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Normal(proposal) => return self.apply(proposal, changes),
            EntryPayload::Membership(membership) => {
                self.position.membership = StoredMembership::new(Some(entry.log_id), membership);
            }
            EntryPayload::Blank => {}
        }
        Ok(Applied { index: self.index(), ..Applied::default() })
    }
}
