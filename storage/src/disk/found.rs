//! Makes an empty database that of a cluster's only server, with a state that came from elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{ClusterId, ServerId};
use openraft::vote::RaftLeaderId;
use openraft::{Membership, StoredMembership};

use super::{Disk, DiskError, LocalKey, encode};
use crate::{LogId, Peer, State};

impl Disk {
    /// The log starts out as purged, so a server that joins is sent the whole state.
    pub fn found(&self, mut state: State) -> Result<(), DiskError> {
        let server = ServerId::random();
        let first = LogId::new(RaftLeaderId::new(0, server), 0);
        // The leader notes its own name and address once it runs.
        let alone = Membership::new(
            vec![BTreeSet::from([server])],
            BTreeMap::from([(server, Peer::default())]),
        );
        state.position.applied = Some(first);
        state.position.membership =
            StoredMembership::new(Some(first), alone.expect("the one voter is listed"));

        self.replace_state(&state, |batch| {
            batch.put(LocalKey::ServerId.name(), encode(&server)?);
            batch.put(LocalKey::ClusterId.name(), encode(&ClusterId::random())?);
            self.stage_purge(batch, first)
        })
    }
}
