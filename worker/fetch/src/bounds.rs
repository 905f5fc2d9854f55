//! Limits on a download's time and size.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::Error;

/// How soon a wait notices that it is cancelled.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// Ends a download when its time is up, or when its caller no longer wants it.
#[derive(Clone)]
pub struct Deadline {
    started: Instant,
    limit: Duration,
    cancelled: Arc<AtomicBool>,
}

/// Held by whoever waits for the download.
pub struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Deadline {
    pub fn after(limit: Duration) -> (Self, CancelOnDrop) {
        let cancelled = Arc::<AtomicBool>::default();
        (
            Self { started: Instant::now(), limit, cancelled: cancelled.clone() },
            CancelOnDrop(cancelled),
        )
    }

    /// The same, with no more than `limit` from now.
    pub(crate) fn within(&self, limit: Duration) -> Self {
        Self { started: Instant::now(), limit: limit.min(self.left()), ..self.clone() }
    }

    pub(crate) fn left(&self) -> Duration {
        self.limit.saturating_sub(self.started.elapsed())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.cancelled.load(Relaxed) {
            Err(Error::Cancelled)
        } else if self.left().is_zero() {
            Err(Error::transient(format_args!("it did not finish within {:.0?}", self.limit)))
        } else {
            Ok(())
        }
    }

    pub(crate) fn sleep(&self, pause: Duration) -> Result<(), Error> {
        let start = Instant::now();
        while start.elapsed() < pause {
            self.check()?;
            std::thread::sleep(POLL.min(pause));
        }
        Ok(())
    }

    pub(crate) fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> Result<MutexGuard<'a, T>, Error> {
        loop {
            self.check()?;
            if let Some(guard) = mutex.try_lock_for(POLL) {
                return Ok(guard);
            }
        }
    }
}

/// How much of something a download may use, and the setting or reason behind that.
pub(crate) struct Quota {
    used: AtomicU64,
    limit: u64,
    what: &'static str,
}

impl Quota {
    pub fn new(limit: u64, what: &'static str) -> Self {
        Self { used: AtomicU64::new(0), limit, what }
    }

    pub fn take(&self, amount: u64) -> Result<(), Error> {
        let Self { used, limit, what } = self;
        if used.fetch_add(amount, Relaxed).saturating_add(amount) > *limit {
            return Err(Error::permanent(format_args!("it has more than {limit} {what}")));
        }
        Ok(())
    }

    pub fn reader<'a>(&'a self, from: impl Read + 'a, deadline: &'a Deadline) -> impl Read + 'a {
        Observed::new(from, |bytes: &[u8]| deadline.check().and(self.take(bytes.len() as u64)))
    }
}

/// Shows all that it reads to a function, which may refuse it.
pub(crate) struct Observed<R, F> {
    from: R,
    observe: F,
}

impl<R: Read, F: FnMut(&[u8]) -> Result<(), Error>> Observed<R, F> {
    pub fn new(from: R, observe: F) -> Self {
        Self { from, observe }
    }
}

impl<R: Read, F: FnMut(&[u8]) -> Result<(), Error>> Read for Observed<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.from.read(buffer)?;
        (self.observe)(&buffer[..length])?;
        Ok(length)
    }
}
