//! A bounded map whose entries all last equally long.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use drover_model::Timestamp;

/// Beyond this the oldest entry goes.
const MAX_ENTRIES: usize = 10_000;

pub struct Expiring<K, V> {
    entries: HashMap<K, (V, Timestamp)>,
    /// The oldest first. It may have keys that were taken since.
    order: VecDeque<(K, Timestamp)>,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), order: VecDeque::new() }
    }
}

impl<K: Copy + Eq + Hash, V> Expiring<K, V> {
    /// Says whether the key is new. If it is not, nothing changes.
    pub fn insert(&mut self, key: K, value: V, expiry: Timestamp, now: Timestamp) -> bool {
        if self.entries.contains_key(&key) {
            return false;
        }
        while let Some(&(oldest, end)) = self.order.front()
            && (end <= now || self.order.len() >= MAX_ENTRIES)
        {
            self.order.pop_front();
            self.entries.remove(&oldest);
        }
        self.order.push_back((key, expiry));
        self.entries.insert(key, (value, expiry));
        true
    }

    pub fn take(&mut self, key: &K, now: Timestamp) -> Option<V> {
        self.entries.remove(key).filter(|(_, expiry)| now < *expiry).map(|(value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_taken_once_while_it_is_young_and_has_room() {
        let (mut map, now, end) = (Expiring::default(), Timestamp(1), Timestamp(9));
        assert!((0..=MAX_ENTRIES).all(|key| map.insert(key, (), end, now)));
        assert!(!map.insert(1, (), end, now));
        assert_eq!([0, 1, 1].map(|key| map.take(&key, now)), [None, Some(()), None]);
        assert_eq!(map.take(&2, end), None);
        map.insert(0, (), Timestamp(20), end);
        assert_eq!((map.entries.len(), map.order.len()), (1, 1));
    }
}
