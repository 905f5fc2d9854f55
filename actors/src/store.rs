//! The latest state, and a way to wait for part of it to change.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use drover_model::Index;
use drover_storage::{State, Topic};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    state: ArcSwap<State>,
    index: watch::Sender<Index>,
    watched: Mutex<HashMap<Topic, Watchers>>,
}

#[derive(Default)]
struct Watchers {
    count: usize,
    changed: Arc<Notify>,
}

/// Leaves the table with its last watcher, so a topic that nobody reads costs nothing.
struct Watch<'a> {
    store: &'a Shared,
    topic: &'a Topic,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watched = self.store.watched.lock();
        if let Some(watchers) = watched.get_mut(self.topic) {
            watchers.count -= 1;
            if watchers.count == 0 {
                watched.remove(self.topic);
            }
        }
    }
}

impl Store {
    pub(crate) fn new(state: State) -> Self {
        let index = watch::Sender::new(state.index());
        Self(Arc::new(Shared {
            state: ArcSwap::from_pointee(state),
            index,
            watched: Mutex::default(),
        }))
    }

    pub fn state(&self) -> Arc<State> {
        self.0.state.load_full()
    }

    /// Returns once the state is at `index` or later.
    pub async fn reaches(&self, index: Index) {
        // The sender is in `self`, so the wait cannot fail.
        let _ = self.0.index.subscribe().wait_for(|applied| *applied >= index).await;
    }

    /// Returns once `topic` has changed after `index`, at once if it has already.
    pub async fn changes(&self, topic: &Topic, index: Index) {
        let changed = {
            let mut watched = self.0.watched.lock();
            let watchers = watched.entry(topic.clone()).or_default();
            watchers.count += 1;
            watchers.changed.clone()
        };
        let _watch = Watch { store: &self.0, topic };
        loop {
            // Listening starts before the look, so no change falls between them.
            let notified = changed.notified();
            if self.0.state.load().index_of(topic) > index {
                return;
            }
            notified.await;
        }
    }

    /// Wakes the watchers of `topics`, or everyone if a snapshot has replaced the state.
    pub(crate) fn publish(&self, state: State, topics: Option<&HashSet<Topic>>) {
        let index = state.index();
        let old = self.0.state.swap(Arc::new(state));
        if topics.is_none() {
            discard(old);
        }
        self.0.index.send_replace(index);
        let watched = self.0.watched.lock();
        let wake = |watchers: &Watchers| watchers.changed.notify_waiters();
        match topics {
            Some(topics) => topics.iter().filter_map(|topic| watched.get(topic)).for_each(wake),
            None => watched.values().for_each(wake),
        }
    }
}

/// Frees a state that shares nothing with the next. That takes long, so it is not left to its last
/// reader, who may be answering heartbeats.
fn discard(state: Arc<State>) {
    std::thread::spawn(move || {
        while Arc::strong_count(&state) > 1 {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
}
