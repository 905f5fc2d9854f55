//! The state together with its copy on disk.

use std::collections::HashSet;
use std::mem::take;

use openraft::{EntryPayload, StoredMembership};

use crate::disk::Effects;
use crate::state::Changes;
use crate::{Applied, Disk, DiskError, Entry, Outcome, State, Topic, event};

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

    /// Applies committed entries, and writes their rows, their events and the new position in one
    /// batch. Gives each entry's outcome, and the topics that changed.
    pub fn apply(
        &mut self,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<(Vec<Outcome>, HashSet<Topic>), DiskError> {
        let (mut changes, mut outcomes, mut effects) = (Changes::default(), Vec::new(), Vec::new());
        for entry in entries {
            let cause = event::cause_of(&entry);
            outcomes.push(self.state.apply_entry(entry, &mut changes));
            // Kept apart, so that every server has the same events however it batches the log.
            let (rows, removed) = (changes.rows.drain().collect(), take(&mut changes.removed));
            effects.push(Effects { index: self.state.index(), cause, rows, removed });
        }
        self.disk.write_changes(self.state.position(), effects)?;
        Ok((outcomes, changes.topics))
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
