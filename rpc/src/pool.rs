//! One open session for each peer.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, Session};

/// Held while connecting, so that callers who arrive meanwhile share the new session.
type Slot = Arc<tokio::sync::Mutex<Option<Session>>>;

pub struct Pool<K> {
    slots: Mutex<HashMap<K, Slot>>,
}

impl<K> Default for Pool<K> {
    fn default() -> Self {
        Self { slots: Mutex::default() }
    }
}

impl<K: Eq + Hash> Pool<K> {
    /// The open session with `peer`, or else the one that `connect` makes.
    pub async fn session(
        &self,
        peer: K,
        connect: impl Future<Output = Result<Session, Error>>,
    ) -> Result<Session, Error> {
        let slot = self.slots.lock().entry(peer).or_default().clone();
        let mut held = slot.lock().await;
        if let Some(session) = held.as_ref().filter(|session| !session.is_closed()) {
            return Ok(session.clone());
        }
        self.forget_closed();
        Ok(held.insert(connect.await?).clone())
    }

    /// Ends the sessions with the peers that `gone` picks.
    pub fn close(&self, gone: impl Fn(&K) -> bool) {
        for (_, slot) in self.slots.lock().iter().filter(|(peer, _)| gone(peer)) {
            // One that is held is being opened afresh.
            slot.try_lock().ok().and_then(|mut held| held.take()).inspect(Session::close);
        }
    }

    fn forget_closed(&self) {
        self.slots.lock().retain(|_, slot| {
            let is_open = |held: &Option<Session>| held.as_ref().is_some_and(|s| !s.is_closed());
            Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|held| is_open(&held))
        });
    }
}
