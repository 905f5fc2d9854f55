//! What all tables have in common, and the macro that declares them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use drover_model::Index;
use imbl::{OrdMap, OrdSet};

use super::{Key, Row, State, Topic};
use crate::disk::HistoryWrite;
use crate::event::EventName;
use crate::{EntryVersion, Position};

pub(super) type Topics = HashSet<Topic>;

/// What a run of commands did: the rows to write or delete, and the topics whose readers to wake.
#[derive(Default)]
pub(crate) struct Changes {
    pub rows: HashMap<Key, Option<Row>>,
    /// The removed rows that make an event, as they last were.
    pub removed: Vec<(EventName, Row)>,
    pub history: Vec<HistoryWrite>,
    pub topics: Topics,
}

/// Rows by key, and the secondary indexes that the table's `on_change` method derives from them.
#[derive(Clone)]
pub(super) struct Table<K, R, I = ()> {
    rows: OrdMap<K, R>,
    pub indexes: I,
}

impl<K: Ord + Clone, R: Clone, I: Default> Table<K, R, I> {
    pub fn new() -> Self {
        Self { rows: OrdMap::new(), indexes: I::default() }
    }

    /// Returns the row that was there. Only [`State::put`] and [`State::remove`] may call it.
    pub fn replace(&mut self, key: &K, row: Option<&R>) -> Option<R> {
        replace(&mut self.rows, key, row)
    }
}

/// Inserts a value or, given none, removes the key.
pub(super) fn replace<K: Ord + Clone, V: Clone>(
    map: &mut OrdMap<K, V>,
    key: &K,
    value: Option<&V>,
) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    }
}

impl<K, R, I> Deref for Table<K, R, I> {
    type Target = OrdMap<K, R>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

/// A row that has just been added, replaced or removed.
pub(super) struct RowChange<'a, R> {
    pub old: Option<&'a R>,
    pub new: Option<&'a R>,
    /// The new row or, after a removal, the old one.
    pub row: &'a R,
}

impl<R> RowChange<'_, R> {
    /// Updates an index in which a row has at most one entry. An index that is already right stays
    /// shared with earlier states.
    pub fn update_set<T: Ord + Clone>(&self, set: &mut OrdSet<T>, entry: impl Fn(&R) -> Option<T>) {
        let (old, new) = (self.old.and_then(&entry), self.new.and_then(&entry));
        if old != new {
            let was_listed = old.is_none_or(|old| set.remove(&old).is_some());
            debug_assert!(was_listed, "an index lacks the entry of a stored row");
            set.extend(new);
        }
    }

    /// The same for an index with values.
    pub fn update_map<K: Ord + Clone, V: Clone>(
        &self,
        map: &mut OrdMap<K, V>,
        entry: impl Fn(&R) -> Option<(K, V)>,
    ) {
        if let Some((key, _)) = self.old.and_then(&entry) {
            map.remove(&key);
        }
        map.extend(self.new.and_then(&entry));
    }
}

/// Adds to a counter. Going below zero is a bug, but only tests and the simulation panic for it: an
/// older release, an import or a restore may have left the count wrong, and a panic while applying
/// the log would stop every server at every start.
#[track_caller]
pub(crate) fn adjust(counter: &mut u32, step: i32) {
    debug_assert!(counter.checked_add_signed(step).is_some(), "cannot add {step} to {counter}");
    *counter = counter.saturating_add_signed(step);
}

/// Declares [`State`], [`Row`], [`Key`] and [`Topic`] from one entry for each table. The entry's
/// own name becomes the topic that changes with any of its rows.
///
/// | Part | Says |
/// |---|---|
/// | `name` | What operators call its rows |
/// | `field` | Its [`Table`] in the state |
/// | `range` | Optional: the name of a method of `State` that reads its rows in order of key |
/// | `row` | Its variant in `Row` and `Key`, which is stored and so can never be renamed |
/// | `key` | A row's key. With `()`, the table has one row |
/// | `modify_index` | What the digest takes from a row, besides its key |
/// | `events` | Its [`Events`](crate::event::Events) |
/// | `indexes` | Optional: the type of its secondary indexes |
/// | `on_change` | Optional: a method of `State` that updates indexes and wakes other topics |
/// | `builtin` | Optional: the rows that every state starts with |
macro_rules! tables {
    (
        for $row:ident, $state:ident;
        $($(#[$doc:meta])* $table:ident {
            name: $name:expr, field: $field:ident, $(range: $range:ident,)?
            row: $variant:ident($row_type:ty),
            key: $key_type:ty = $key:expr, modify_index: $modify_index:expr, events: $events:expr,
            $(indexes: $indexes:ty,)? $(on_change: $on_change:ident,)? $(builtin: $builtin:expr,)?
        })*
        @keyed_topics {$(
            $(#[$keyed_doc:meta])* $keyed:ident($($part:ident: $part_type:ty),*) in $parent:ident
                => $changed_at:expr,
        )*}
        @other_topics { $($(#[$other_doc:meta])* $other:ident,)* }
    ) => {
        /// The state as readers see it: immutable, and cheap to clone since tables share structure.
        #[derive(Clone)]
        pub struct State {
            pub(crate) position: crate::Position,
            $($field: table::Table<$key_type, $row_type $(, $indexes)?>,)*
            /// When each topic without a key last changed.
            changed: imbl::OrdMap<Topic, Index>,
            /// The index at which the rows were loaded. Earlier changes all count as made then.
            loaded_at: Index,
            /// The rows that a restore has received so far.
            incoming: Option<Arc<State>>,
            /// Which copy of the history on this server's disk goes with it. It is not replicated.
            pub(crate) history_copy: u64,
        }

        /// The unit that is stored and sent in snapshots. All else in the state is derived.
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum Row { $($variant($row_type),)* }

        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[allow(clippy::enum_variant_names, reason = "each is named as its row is")]
        pub(crate) enum Key { $($variant($key_type),)* }

        /// A part of the state that has its own index, so that a change wakes only its readers.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Topic {
            $($(#[$doc])* $table,)*
            $($(#[$keyed_doc])* $keyed($($part_type),*),)*
            $($(#[$other_doc])* $other,)*
        }

        impl serde::Serialize for Key {
            /// The key `()` is stored as the variant's name alone.
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                match self {$(
                    Self::$variant(_) if size_of::<$key_type>() == 0 => {
                        out.serialize_str(stringify!($variant))
                    }
                    Self::$variant(key) => {
                        out.serialize_newtype_variant("Key", 0, stringify!($variant), key)
                    }
                )*}
            }
        }

        #[allow(unused_variables, reason = "some tables say the same of every row")]
        impl Row {
            /// What operators call rows of its kind.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant($row) => $name,)* }
            }

            /// The topic of its whole table.
            pub(crate) fn topic(&self) -> Topic {
                match self { $(Self::$variant(_) => Topic::$table,)* }
            }

            pub(crate) fn key(&self) -> Key {
                match self { $(Self::$variant($row) => Key::$variant($key),)* }
            }

            pub(crate) fn modify_index(&self) -> Index {
                match self { $(Self::$variant($row) => $modify_index,)* }
            }

            pub(crate) fn written_event(&self, cause: Option<EventType>) -> Option<EventName> {
                match self { $(Self::$variant(row) => ($events.written)(row, cause),)* }
            }

            pub(crate) fn removed_event(&self, cause: Option<EventType>) -> Option<EventName> {
                match self { $(Self::$variant(row) => ($events.removed)(row, cause),)* }
            }

            /// What an event about this row shows.
            pub fn event_subject(&self) -> Option<crate::EventSubject> {
                match self { $(Self::$variant(row) => ($events.subject)(row),)* }
            }

            /// Serializes the row without the name of its variant.
            pub fn serialize_value<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                match self { $(Self::$variant(row) => serde::Serialize::serialize(row, out),)* }
            }
        }

        impl State {
            /// A state with only the built-in rows. [`State::load`] adds those that were stored.
            pub fn at(position: crate::Position) -> Self {
                let is_restoring = position.restores.incoming.is_some();
                let mut state = Self {
                    loaded_at: position.index(),
                    incoming: is_restoring.then(Arc::default),
                    position,
                    changed: Default::default(),
                    history_copy: 0,
                    $($field: table::Table::new(),)*
                };
                $($(for row in $builtin { state.load(Row::$variant(row.into())); })?)*
                state
            }

            $($(pub fn $range(
                &self,
                keys: impl std::ops::RangeBounds<$key_type>,
            ) -> impl DoubleEndedIterator<Item = &$row_type> {
                self.$field.range(keys).map(|(_, row)| row)
            })?)*

            /// Every row, for a snapshot.
            pub fn rows(&self) -> impl Iterator<Item = Row> + '_ {
                let tables: [Box<dyn Iterator<Item = Row> + Send>; _] =
                    [$(Box::new(self.$field.values().cloned().map(Row::$variant))),*];
                tables.into_iter().flatten()
            }

            /// Adds a row, or replaces the one with its key.
            #[allow(unused_variables, reason = "some tables have no `on_change`")]
            pub(crate) fn put(&mut self, row: &Row, topics: &mut Topics) {
                self.touch(row.topic(), topics);
                match row {$(Row::$variant($row) => {
                    let old = self.$field.replace(&$key, Some($row));
                    let change = RowChange { old: old.as_ref(), new: Some($row), row: $row };
                    $(self.$on_change(change, topics);)?
                })*}
            }

            /// Removes a row, and returns it.
            pub(crate) fn remove(&mut self, key: &Key, topics: &mut Topics) -> Option<Row> {
                match key {$(Key::$variant(key) => {
                    self.touch(Topic::$table, topics);
                    let old = self.$field.replace(key, None)?;
                    $(let change = RowChange { old: Some(&old), new: None, row: &old };
                    self.$on_change(change, topics);)?
                    Some(Row::$variant(old))
                })*}
            }

            /// An index since which `topic` has not changed. It rises whenever the topic changes.
            pub fn index_of(&self, topic: &Topic) -> Index {
                let ($state, touched) = (self, |topic: &Topic| self.changed.get(topic).copied());
                let index = match topic {
                    $(Topic::$keyed($($part),*) => {
                        $changed_at.or_else(|| touched(&Topic::$parent))
                    })*
                    $(| Topic::$table)* $(| Topic::$other)* => touched(topic),
                };
                index.unwrap_or(0).max(self.loaded_at).max(1)
            }
        }
    };
}
pub(super) use tables;

impl State {
    /// Adds a stored row. Rows may come in any order.
    pub fn load(&mut self, mut row: Row) {
        if let Row::Node(node) = &mut row {
            self.share_description(Arc::make_mut(node));
        }
        self.put(&row, &mut Topics::new());
    }

    /// Records that a topic without a key has changed, and wakes its readers.
    pub(super) fn touch(&mut self, topic: Topic, topics: &mut Topics) {
        self.changed.insert(topic.clone(), self.position.index());
        topics.insert(topic);
    }

    /// The number of rows in the tables that can grow large.
    pub(crate) fn size(&self) -> usize {
        self.nodes.len() + self.allocs.len() + self.evals.len() + self.job_versions.len()
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    pub fn index(&self) -> Index {
        self.position.index()
    }

    /// The rules that are in force. Every member of the cluster knows them.
    pub fn version(&self) -> EntryVersion {
        self.position.version
    }
}

impl Default for State {
    fn default() -> Self {
        Self::at(Position::default())
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State at index {}", self.index())
    }
}
