//! A server whose data cannot be relied on, until a leader has repaired it.

use serde::{Deserialize, Serialize};

use super::journal::JOURNAL;
use super::{ALL_ROWS, Disk, DiskError, LocalKey, encode};
use crate::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Repair {
    /// The data is a copy, so it may lack entries and votes that others count on.
    Copied,
    /// A copy that is accepted as it is, by an operator or because the server has no peers.
    Trusted,
    /// The state is not the cluster's, and is dropped at the next start.
    Differs,
    /// It has been dropped. The server has kept its ID and its vote.
    Rebuilding,
}

impl Disk {
    pub fn repair(&self) -> Result<Option<Repair>, DiskError> {
        Ok(self.local(LocalKey::Repair)?.flatten())
    }

    pub fn set_repair(&self, repair: Option<Repair>) -> Result<(), DiskError> {
        self.set_local(LocalKey::Repair, &repair)
    }

    /// Drops the state, the log, the journal and the history, for a leader to send them again.
    pub fn start_rebuilding(&self) -> Result<(), DiskError> {
        self.replace_state(&State::default(), |batch| {
            batch.put(LocalKey::Repair.name(), encode(&Repair::Rebuilding)?);
            batch.delete(LocalKey::Founders.name());
            batch.delete_range_cf(self.family(JOURNAL), ALL_ROWS.start, ALL_ROWS.end);
            self.stage_empty_history(batch);
            self.stage_empty_log(batch);
            Ok(())
        })
    }
}
