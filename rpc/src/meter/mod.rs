//! Bounds the memory that the streams of one connection hold together.
//!
//! yamux lets a peer send 256 KiB on each stream unasked, so a limit on streams alone would be
//! either too low for a node with many templates or too high to bound anything. A meter counts what
//! they do hold: the streams themselves, the bytes that wait in yamux in either direction, and the
//! part of each message that is too small for a [`Budget`] to count.

mod frames;
mod taps;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use self::frames::Frame;
use crate::budget::UNIT;
use crate::{Budget, Charge};

/// A connection holds this much without drawing on its budget, so others cannot crowd it out.
const OWN_BYTES: usize = 512 << 10;
/// Beyond this a connection is full, however much its budget has left.
const FULL_BYTES: usize = 128 << 20;
/// The most that it draws. The difference is for heartbeats, and for turning other calls away.
const MAX_BYTES: usize = FULL_BYTES + (32 << 20);
/// About what a stream takes with its task.
const STREAM_BYTES: usize = 4 << 10;
/// About what yamux takes for a frame that waits, beyond its data.
const FRAME_BYTES: usize = 64;

pub(crate) struct Meter(Mutex<Ledger>);

struct Ledger {
    budget: Budget,
    held: usize,
    /// One for each [`UNIT`] that is drawn from the budget.
    drawn: Vec<Charge>,
    /// Those that the peer has opened.
    streams: BTreeMap<u32, Stream>,
    /// yamux keeps a dropped stream, and goes on filling it, until it can tell the peer.
    dropped: Vec<u32>,
    is_write_stalled: bool,
    /// Whether the connection has held more than it could draw, and so has to end.
    has_overflowed: bool,
}

#[derive(Default)]
struct Stream {
    unread: usize,
    unsent: usize,
    /// How many have come since it was last empty.
    frames: usize,
    /// Its queue keeps the room that it once needed.
    most_frames: usize,
    is_dropped: bool,
    task: Option<AbortHandle>,
}

/// What one message holds of a [`Meter`], until this is dropped.
pub(crate) struct Hold {
    meter: Arc<Meter>,
    bytes: usize,
}

impl Meter {
    /// `None` if the budget has no bound.
    pub fn new(budget: &Budget) -> Option<Arc<Self>> {
        budget.is_bounded().then(|| {
            Arc::new(Self(Mutex::new(Ledger {
                budget: budget.clone(),
                held: 0,
                drawn: Vec::new(),
                streams: BTreeMap::new(),
                dropped: Vec::new(),
                is_write_stalled: false,
                has_overflowed: false,
            })))
        })
    }

    pub fn hold(self: &Arc<Self>) -> Hold {
        Hold { meter: self.clone(), bytes: 0 }
    }

    /// Whether the connection holds all that it may, so that only vital calls should be taken.
    pub fn is_full(&self) -> bool {
        self.0.lock().is_full()
    }

    /// Notes which task answers a stream.
    pub fn answered_by(&self, id: u32, task: AbortHandle) {
        if let Some(stream) = self.0.lock().streams.get_mut(&id) {
            stream.task = Some(task);
        }
    }

    /// Ends the calls of a connection that has ended, since a caller could otherwise leave some
    /// behind with each new connection. It fails if the meter is what ended it.
    pub fn end(&self) -> io::Result<()> {
        let mut ledger = self.0.lock();
        let tasks = Vec::from_iter(ledger.streams.values_mut().filter_map(|it| it.task.take()));
        let has_overflowed = ledger.has_overflowed;
        drop(ledger);
        tasks.iter().for_each(AbortHandle::abort);
        if has_overflowed { Err(overflow()) } else { Ok(()) }
    }

    /// yamux has done all that it can for now. Unless the socket is full, it has let go of the
    /// streams that were dropped.
    pub fn settle(&self) {
        let ledger = &mut *self.0.lock();
        while !ledger.is_write_stalled
            && let Some(id) = ledger.dropped.pop()
        {
            let gone = ledger.streams.extract_if(id..=id, |_, stream| stream.is_dropped).next();
            ledger.adjust(gone.map_or(0, |(_, stream)| stream.bytes()), 0);
        }
    }
}

impl Ledger {
    fn is_full(&self) -> bool {
        self.held > FULL_BYTES || (self.held > OWN_BYTES / 2 && self.budget.is_nearly_spent())
    }

    fn is_covered(&self) -> bool {
        self.held <= OWN_BYTES + self.drawn.len() * UNIT
    }

    /// Counts `after` bytes in place of `before`, and draws or returns the difference.
    fn adjust(&mut self, before: usize, after: usize) {
        self.held = self.held.saturating_sub(before) + after;
        let wanted = self.held.saturating_sub(OWN_BYTES).min(MAX_BYTES).div_ceil(UNIT);
        self.drawn.truncate(wanted);
        while self.drawn.len() < wanted
            && let Some(unit) = self.budget.draw_unit()
        {
            self.drawn.push(unit);
        }
    }

    fn update(&mut self, id: u32, change: impl FnOnce(&mut Stream)) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let before = stream.bytes();
        change(stream);
        let after = stream.bytes();
        self.adjust(before, after);
    }

    fn arrived(&mut self, Frame { stream: id, opens, data }: Frame) {
        if opens {
            let is_new = !self.streams.contains_key(&id);
            self.streams.entry(id).or_default().is_dropped = false;
            self.adjust(0, if is_new { STREAM_BYTES } else { 0 });
        }
        if data > 0 {
            self.update(id, |stream| {
                (stream.unread, stream.frames) = (stream.unread + data, stream.frames + 1);
                stream.most_frames = stream.most_frames.max(stream.frames);
            });
        }
    }

    fn taken(&mut self, id: u32, bytes: usize) {
        self.update(id, |stream| {
            stream.unread = stream.unread.saturating_sub(bytes);
            if stream.unread == 0 {
                stream.frames = 0;
            }
        });
    }

    fn sent(&mut self, frame: Frame) {
        self.update(frame.stream, |stream| {
            stream.unsent = stream.unsent.saturating_sub(frame.data);
        });
    }

    fn drop_stream(&mut self, id: u32) {
        self.update(id, |stream| (stream.is_dropped, stream.task) = (true, None));
        self.dropped.push(id);
    }
}

impl Stream {
    fn bytes(&self) -> usize {
        STREAM_BYTES + self.unread + self.unsent + self.most_frames * FRAME_BYTES
    }
}

impl Hold {
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.meter.0.lock().adjust(std::mem::replace(&mut self.bytes, bytes), bytes);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.set(0);
    }
}

fn overflow() -> io::Error {
    let why = "its streams hold more memory than a connection may; see docs/limits.md";
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}
