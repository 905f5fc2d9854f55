//! Starts a cluster of one server from an imported or restored state.

use drover_model::{ClusterId, ServerId};
use openraft::vote::RaftLeaderId;

use super::{Disk, DiskError, LocalKey, encode};
use crate::{LogId, Peer, State};

impl Disk {
    /// The log starts out as purged, so a server that joins is sent the whole state.
    pub fn bootstrap(&self, mut state: State) -> Result<(), DiskError> {
        let server = ServerId::random();
        let first = LogId::new(RaftLeaderId::new(0, server), 0);
        state.position.applied = Some(first);
        // The leader records its own name and address once it runs.
        state.position.set_only_voter(server, Peer::default());

        self.put_history(state.history_copy, state.history_generation(), state.take_history())?;
        self.replace_state(&state, |batch| {
            batch.put(LocalKey::ServerId.name(), encode(&server)?);
            batch.put(LocalKey::ClusterId.name(), encode(&ClusterId::random())?);
            self.stage_purge(batch, first)
        })
    }
}
