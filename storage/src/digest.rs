//! A running hash of what a replica has applied, by which servers find that they differ.
//!
//! It starts from the key and the index of every row, and then takes in each entry's ID and seed and
//! the keys that it changed. Values are left out, since two builds may encode one row differently.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use drover_model::Id;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::state::Changes;
use crate::{EntryVersion, LogId, Position, State};

/// A server that is further behind than this is compared once it has caught up.
const KEPT_DIGESTS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(u64);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The digests after the latest entries, each with its place in the log.
#[derive(Clone, Default)]
pub struct Digests(Arc<Mutex<VecDeque<(u64, Digest)>>>);

impl Digests {
    pub(crate) fn note(&self, position: &Position) {
        let mut kept = self.0.lock();
        if kept.len() == KEPT_DIGESTS {
            kept.pop_front();
        }
        kept.extend(position.applied.map(|id| id.index).zip(position.digest));
    }

    /// The last one at or before an index of the log.
    pub fn up_to(&self, index: u64) -> Option<(u64, Digest)> {
        self.0.lock().iter().rev().find(|(at, _)| *at <= index).copied()
    }
}

impl State {
    /// `changes` are those of this entry alone.
    pub(crate) fn digest_entry(&mut self, entry: LogId, seed: impl Id, changes: &Changes) {
        if self.version() < EntryVersion::V2 {
            return;
        }
        let before = self.position.digest.map_or_else(
            || sum(self.rows().map(|row| hash(&row.key(), row.modify_index()))),
            |digest| digest.0,
        );
        let changed = sum(changes.rows.iter().map(|(key, row)| hash(key, row.is_some().into())));
        let step = (entry.leader_id.term, self.index(), seed.bits(), changed);
        self.position.digest = Some(Digest(hash(&step, before)));
    }
}

fn hash(value: &impl Serialize, seed: u64) -> u64 {
    xxh3_64_with_seed(&rmp_serde::to_vec(value).expect("plain data"), seed)
}

/// A sum does not depend on the order.
fn sum(hashes: impl Iterator<Item = u64>) -> u64 {
    hashes.fold(0, u64::wrapping_add)
}
