//! A map for the small tables that every node and allocation holds.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Entry<V> = Arc<(String, V)>;

/// Sorted by name. A `BTreeMap` takes room for eleven entries to hold one, and copies them all when
/// it is cloned; here an entry is one allocation, which maps can share.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SharedMap<V = String>(Box<[Entry<V>]>);

impl<V> SharedMap<V> {
    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.as_str().cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<&V> {
        Some(&self.0[self.position(name).ok()?].1)
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.position(name).is_ok()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> Iter<'_, V> {
        self.0.iter().map(|entry| (&entry.0, &entry.1))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &String> + Clone {
        self.iter().map(|(name, _)| name)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// It takes time in proportion to the map's size, so a large one is better collected.
    pub fn insert(&mut self, name: String, value: V) {
        self.extend([(name, value)]);
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut V>
    where
        V: Clone,
    {
        Some(&mut Arc::make_mut(&mut self.0[self.position(name).ok()?]).1)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V>
    where
        V: Clone,
    {
        self.0.iter_mut().map(|entry| &mut Arc::make_mut(entry).1)
    }

    /// Gives up its own copy of each entry that `other` has too.
    pub fn share_with(&mut self, other: &Self)
    where
        V: PartialEq,
    {
        for entry in &mut self.0 {
            if let Some(twin) = other.position(&entry.0).ok().map(|at| &other.0[at])
                && twin.1 == entry.1
            {
                *entry = twin.clone();
            }
        }
    }
}

type Iter<'a, V> = std::iter::Map<std::slice::Iter<'a, Entry<V>>, fn(&Entry<V>) -> (&String, &V)>;

impl<'a, V> IntoIterator for &'a SharedMap<V> {
    type Item = (&'a String, &'a V);
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Iter<'a, V> {
        self.iter()
    }
}

/// Of entries with one name, the last stands.
impl<V> Extend<(String, V)> for SharedMap<V> {
    fn extend<I: IntoIterator<Item = (String, V)>>(&mut self, new: I) {
        let mut entries = std::mem::take(&mut self.0).into_vec();
        entries.extend(new.into_iter().map(Arc::new));
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        self.0 = entries.into();
    }
}

impl<V> FromIterator<(String, V)> for SharedMap<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<V, const N: usize> From<[(String, V); N]> for SharedMap<V> {
    fn from(entries: [(String, V); N]) -> Self {
        Self::from_iter(entries)
    }
}

impl<V> From<BTreeMap<String, V>> for SharedMap<V> {
    fn from(entries: BTreeMap<String, V>) -> Self {
        Self::from_iter(entries)
    }
}

impl<V> Default for SharedMap<V> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<V> std::ops::Index<&str> for SharedMap<V> {
    type Output = V;

    fn index(&self, name: &str) -> &V {
        self.get(name).expect("an entry of that name")
    }
}

impl<V: fmt::Debug> fmt::Debug for SharedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<V: Serialize> Serialize for SharedMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for SharedMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

struct MapVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for MapVisitor<V> {
    type Value = SharedMap<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<SharedMap<V>, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(json: &str) -> SharedMap<u8> {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn entries_are_sorted_and_the_last_of_a_name_stands() {
        let mut map = map(r#"{"c": 1, "a": 2, "c": 3}"#);
        map.insert("a".into(), 4);
        map.insert("b".into(), 5);
        assert_eq!(serde_json::to_string(&map).unwrap(), r#"{"a":4,"b":5,"c":3}"#);
        assert_eq!((map.get("b"), map.get("d")), (Some(&5), None));
    }

    #[test]
    fn only_equal_entries_are_shared_and_a_change_stays_in_its_map() {
        let (mut ours, theirs) = (map(r#"{"a": 1, "b": 2}"#), map(r#"{"a": 1, "b": 3}"#));
        ours.share_with(&theirs);
        assert!(Arc::ptr_eq(&ours.0[0], &theirs.0[0]));
        *ours.get_mut("a").unwrap() = 7;
        assert_eq!((ours, theirs), (map(r#"{"a": 7, "b": 2}"#), map(r#"{"a": 1, "b": 3}"#)));
    }
}
