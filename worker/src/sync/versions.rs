//! Tracks which version of each allocation the node has, so that a stale reply never stops a task.

use std::collections::BTreeMap;

use drover_model::{AllocId, Index};

/// The version of each allocation, which is its `AllocModifyIndex`.
pub type Versions = BTreeMap<AllocId, Index>;

pub struct VersionTracker {
    known: Versions,
    /// The highest index in any reply so far.
    newest: Index,
    /// The index of the last list that was carried out in full.
    cursor: Index,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub fetch: Vec<(AllocId, Index)>,
    pub remove: Vec<AllocId>,
}

impl VersionTracker {
    pub fn new(known: Versions) -> Self {
        Self { newest: known.values().copied().max().unwrap_or(0), known, cursor: 0 }
    }

    pub fn cursor(&self) -> Index {
        self.cursor
    }

    /// Makes the next call fetch the whole list, since the servers may have lost their state. They
    /// can then add allocations at once, but remove none until their index passes the highest seen.
    pub fn rewind(&mut self) {
        self.cursor = 0;
    }

    /// What to fetch and remove for a list, or `None` if the list is not newer than the last one.
    pub fn changes(&mut self, index: Index, listed: &Versions) -> Option<Changes> {
        if index <= self.cursor {
            return None;
        }
        let mut changes = Changes::default();
        if index > self.newest {
            self.newest = index;
            let gone = self.known.extract_if(.., |id, _| !listed.contains_key(id));
            changes.remove = gone.map(|(id, _)| id).collect();
        }
        let listed = listed.iter().map(|(id, version)| (*id, *version));
        changes.fetch = listed.filter(|(id, version)| self.is_newer(*id, *version)).collect();
        Some(changes)
    }

    /// Whether to act on a fetched allocation, which the list had at version `listed`.
    pub fn accept(&mut self, id: AllocId, listed: Index, fetched: Index) -> bool {
        let fresh = fetched >= listed && self.is_newer(id, fetched);
        if fresh {
            self.known.insert(id, fetched);
            self.newest = self.newest.max(fetched);
        }
        fresh
    }

    /// Records that the list at `index` has been carried out in full.
    pub fn mark_done(&mut self, index: Index) {
        self.cursor = index;
    }

    fn is_newer(&self, id: AllocId, version: Index) -> bool {
        self.known.get(&id).is_none_or(|known| version > *known)
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Id;

    use super::*;

    fn id(number: u128) -> AllocId {
        AllocId::from_bits(number)
    }

    fn versions(pairs: &[(u128, Index)]) -> Versions {
        pairs.iter().map(|&(number, version)| (id(number), version)).collect()
    }

    #[test]
    fn only_a_list_newer_than_all_others_removes() {
        let mut tracker = VersionTracker::new(versions(&[(1, 10), (2, 20)]));
        assert_eq!(tracker.changes(15, &versions(&[(1, 10)])), Some(Changes::default()));
        assert_eq!(tracker.changes(20, &versions(&[])), Some(Changes::default()));
        assert_eq!(tracker.changes(21, &versions(&[(2, 20)])).unwrap().remove, [id(1)]);
        tracker.mark_done(21);
        assert_eq!(tracker.changes(21, &versions(&[])), None);
    }

    #[test]
    fn a_fetch_that_is_older_than_the_list_is_refused_and_repeated() {
        let mut tracker = VersionTracker::new(versions(&[(1, 10)]));
        let listed = versions(&[(1, 30)]);
        assert_eq!(tracker.changes(30, &listed).unwrap().fetch, [(id(1), 30)]);
        assert!(!tracker.accept(id(1), 30, 20));
        assert_eq!(tracker.changes(30, &listed).unwrap().fetch, [(id(1), 30)]);
        assert!(tracker.accept(id(1), 30, 40));
        // The fetch showed that history has reached 40.
        assert_eq!(tracker.changes(35, &versions(&[])), Some(Changes::default()));
    }

    #[test]
    fn servers_that_start_anew_add_work_and_remove_none() {
        let mut tracker = VersionTracker::new(versions(&[(1, 100)]));
        tracker.mark_done(100);
        tracker.rewind();
        let changes = Changes { fetch: vec![(id(2), 5)], remove: vec![] };
        assert_eq!(tracker.changes(5, &versions(&[(2, 5)])), Some(changes));
    }
}
