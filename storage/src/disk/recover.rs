//! Turns one survivor of a lost quorum into a cluster of its own.

use drover_model::{ClusterId, ServerId, Timestamp};

use super::{Disk, DiskError, HistoryWrite, LocalKey, encode};
use crate::position::index_far_above;
use crate::state::Changes;
use crate::{LogId, State};

/// A recovery that is worked out, and not yet written.
pub struct Recovery {
    disk: Disk,
    server: ServerId,
    last: LogId,
    history: Vec<HistoryWrite>,
    /// The state after all of this server's log.
    pub state: State,
    /// Entries that it had not applied. They may never have been committed, and are kept.
    pub unapplied: usize,
}

impl Recovery {
    /// `None` if the server has never been part of a cluster.
    pub fn prepare(disk: Disk) -> Result<Option<Self>, DiskError> {
        let mut state = disk.read_state()?;
        let next = state.position.applied.map_or(0, |id| id.index + 1);
        let tail = disk.read_log(next.., usize::MAX)?;
        let (unapplied, mut history) = (tail.len(), Vec::new());
        for entry in tail {
            let mut changes = Changes::default();
            // A refusal is an outcome like any other, and its caller is long gone.
            let _ = state.apply_entry(entry, &mut changes);
            history.append(&mut changes.history);
        }
        let found = disk.local(LocalKey::ServerId)?.zip(state.position.applied);
        Ok(found.map(|(server, last)| Self { disk, server, last, history, state, unapplied }))
    }

    /// The names of the servers that are left behind.
    pub fn other_servers(&self) -> Vec<&str> {
        let members = self.state.position.membership.nodes();
        members.filter(|(id, _)| **id != self.server).map(|(_, peer)| peer.name.as_str()).collect()
    }

    /// The new ID keeps the old servers out, should they return with their old logs.
    pub fn commit(mut self, cluster: ClusterId, now: Timestamp) -> Result<(), DiskError> {
        let position = &mut self.state.position;
        let peer = position.membership.get_node(&self.server).cloned().unwrap_or_default();
        position.set_only_voter(self.server, peer);
        position.index_offset += index_far_above(position.index(), now) - position.index();

        self.disk.write_history(self.state.history_copy, self.history)?;
        self.disk.replace_state(&self.state, |batch| {
            batch.put(LocalKey::ClusterId.name(), encode(&cluster)?);
            batch.delete(LocalKey::Founders.name());
            batch.delete(LocalKey::Repair.name());
            self.disk.stage_purge(batch, self.last)
        })
    }
}
