//! What was last fetched from a provider. However many callers want it, one fetch runs at a time.

use std::sync::Arc;
use std::time::Duration;

use drover_rpc::Error;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

/// A key that the provider withdraws is honoured for this long at most, while the provider answers.
const FRESH_FOR: Duration = Duration::from_mins(5);
/// How long the old value stands in while the provider does not answer.
const USABLE_FOR: Duration = Duration::from_hours(24);
/// How long a caller waits for a fetch when an old value would do.
const PATIENCE: Duration = Duration::from_secs(2);
/// Anyone can cause a fetch, by naming an unknown key.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Cache<T>(watch::Sender<Entry<T>>);

struct Entry<T> {
    good: Option<(Arc<T>, Instant)>,
    /// The last fetch to have ended, and when that was.
    last: Option<(Result<Arc<T>, Error>, Instant)>,
    ended_fetches: u64,
    is_fetching: bool,
}

impl<T: Send + Sync + 'static> Cache<T> {
    pub fn new() -> Self {
        let entry = Entry { good: None, last: None, ended_fetches: 0, is_fetching: false };
        Self(watch::Sender::new(entry))
    }

    pub async fn get(
        &self,
        fetch: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<Arc<T>, Error> {
        let good = self.0.borrow().good.clone();
        match good {
            Some((value, at)) if at.elapsed() < FRESH_FOR => Ok(value),
            Some((old, at)) if at.elapsed() < USABLE_FOR => {
                let fetched = timeout(PATIENCE, self.refresh(fetch)).await;
                Ok(fetched.ok().and_then(Result::ok).unwrap_or(old))
            }
            _ => self.refresh(fetch).await,
        }
    }

    /// Waits for the fetch that is under way, or else starts this one. It outlives its caller.
    pub async fn refresh(
        &self,
        fetch: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<Arc<T>, Error> {
        let (mut seen, mut start) = (0, None);
        self.0.send_modify(|entry| {
            seen = entry.ended_fetches;
            if !std::mem::replace(&mut entry.is_fetching, true) {
                start = Some(entry.last.as_ref().map_or_else(Instant::now, |(_, at)| *at + PAUSE));
            }
        });
        if let Some(start) = start {
            let shared = self.0.clone();
            tokio::spawn(async move {
                sleep_until(start).await;
                let outcome = fetch.await.map(Arc::new);
                shared.send_modify(|entry| entry.note(outcome));
            });
        }
        let mut changes = self.0.subscribe();
        let entry = changes.wait_for(|it| it.ended_fetches > seen).await.map_err(Error::failed)?;
        entry.last.clone().expect("a fetch has ended").0
    }
}

impl<T> Entry<T> {
    fn note(&mut self, outcome: Result<Arc<T>, Error>) {
        let now = Instant::now();
        if let Ok(value) = &outcome {
            self.good = Some((value.clone(), now));
        }
        self.last = Some((outcome, now));
        self.ended_fetches += 1;
        self.is_fetching = false;
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_old_value_stands_in_for_a_day_and_a_new_one_replaces_it() {
        let (cache, down) = (Cache::new(), || ready(Err(Error::failed("down"))));
        assert_eq!(cache.get(down()).await, Err(Error::failed("down")));
        assert_eq!(cache.get(ready(Ok(1))).await, Ok(1.into()));
        assert_eq!(cache.get(ready(Ok(2))).await, Ok(1.into()));
        advance(FRESH_FOR).await;
        assert_eq!(cache.get(down()).await, Ok(1.into()));
        assert_eq!(cache.get(ready(Ok(3))).await, Ok(3.into()));
        advance(USABLE_FOR).await;
        assert_eq!(cache.get(down()).await, Err(Error::failed("down")));
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_fetch_and_do_not_wait_long_for_one_that_hangs() {
        let (cache, start) = (Cache::new(), Instant::now());
        cache.get(ready(Ok(1))).await.unwrap();
        let both = tokio::join!(cache.refresh(ready(Ok(2))), cache.refresh(ready(Ok(3))));
        assert_eq!(both, (Ok(2.into()), Ok(2.into())));
        assert_eq!(start.elapsed(), PAUSE);
        advance(FRESH_FOR).await;
        assert_eq!(cache.get(pending()).await, Ok(2.into()));
        assert_eq!(start.elapsed(), PAUSE + FRESH_FOR + PATIENCE);
    }
}
