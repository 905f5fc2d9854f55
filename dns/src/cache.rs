//! Keeps lookups few, and answers from the last one while the registry is out of reach.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use crate::{Instance, Lookup, Registry};

/// A service is looked up at most once in this time, whatever the outcome.
pub const FRESH: Duration = Duration::from_secs(1);
/// An older answer is not given, even for want of a newer one.
pub const MAX_STALE: Duration = Duration::from_hours(24);
pub const MAX_SERVICES: usize = 1024;
/// How long a query waits for a lookup if there is an earlier answer to give.
const PATIENCE: Duration = Duration::from_millis(500);
/// Resolvers give up after 5 s, and should hear of a failure before that.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_LOOKUPS: usize = 8;

pub struct Cache {
    registry: Arc<dyn Registry>,
    entries: Mutex<HashMap<Lookup, watch::Sender<Entry>>>,
    lookups: Arc<Semaphore>,
}

#[derive(Default)]
struct Entry {
    /// The last good answer, and when it came.
    known: Option<(Instant, Vec<Instance>)>,
    last_tried: Option<Instant>,
    is_pending: bool,
}

impl Cache {
    pub fn new(registry: Arc<dyn Registry>) -> Self {
        Self { registry, entries: Mutex::default(), lookups: Semaphore::new(MAX_LOOKUPS).into() }
    }

    /// `None` if the registry cannot say, and has not said lately.
    pub async fn get(&self, lookup: &Lookup) -> Option<Vec<Instance>> {
        let entry = self.entry(lookup);
        if entry.send_if_modified(Entry::begin_lookup) {
            self.refresh(lookup.clone(), entry.clone());
        }
        let wait = if entry.borrow().usable().is_some() { PATIENCE } else { LOOKUP_TIMEOUT };
        // If this runs out, the lookup goes on for the sake of later queries.
        let _ = timeout(wait, entry.subscribe().wait_for(|it| !it.is_pending)).await;
        entry.borrow().usable().map(<[_]>::to_vec)
    }

    fn entry(&self, lookup: &Lookup) -> watch::Sender<Entry> {
        let mut entries = self.entries.lock();
        if entries.len() >= MAX_SERVICES && !entries.contains_key(lookup) {
            let least = entries.iter().min_by_key(|(_, entry)| entry.borrow().worth());
            if let Some(least) = least.map(|(lookup, _)| lookup.clone()) {
                entries.remove(&least);
            }
        }
        entries.entry(lookup.clone()).or_default().clone()
    }

    fn refresh(&self, lookup: Lookup, entry: watch::Sender<Entry>) {
        let (registry, lookups) = (self.registry.clone(), self.lookups.clone());
        tokio::spawn(async move {
            let find = async {
                let _turn = lookups.acquire().await;
                registry.find(&lookup).await.inspect_err(|error| {
                    tracing::debug!(?lookup, %error, "cannot look a service up for DNS");
                })
            };
            let found = timeout(LOOKUP_TIMEOUT, find).await;
            entry.send_modify(|entry| {
                let now = Instant::now();
                (entry.last_tried, entry.is_pending) = (Some(now), false);
                if let Ok(Ok(instances)) = found {
                    entry.known = Some((now, instances));
                }
            });
        });
    }
}

impl Entry {
    /// Whether a lookup is due. If so, the caller has to make it.
    fn begin_lookup(&mut self) -> bool {
        let is_due = !self.is_pending && self.last_tried.is_none_or(|at| at.elapsed() >= FRESH);
        self.is_pending |= is_due;
        is_due
    }

    fn usable(&self) -> Option<&[Instance]> {
        let (at, instances) = self.known.as_ref()?;
        (at.elapsed() < MAX_STALE).then_some(instances)
    }

    /// Names that stand for nothing go first, so that many of them push out no real service.
    fn worth(&self) -> (bool, Option<Instant>) {
        (self.known.as_ref().is_some_and(|(_, instances)| !instances.is_empty()), self.last_tried)
    }
}
