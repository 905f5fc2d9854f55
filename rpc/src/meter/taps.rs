//! Where a meter sees bytes go into yamux and come out: on the socket, and on each stream.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frames::Frames;
use super::{Meter, overflow};
use crate::tap::{Tap, Tapped};
use crate::{Connection, Io};

struct Socket {
    meter: Arc<Meter>,
    inbound: Frames,
    outbound: Frames,
    /// Set after each read while the meter is full, so that streams can end before more come.
    should_yield: bool,
}

struct Stream {
    meter: Arc<Meter>,
    id: u32,
}

impl Meter {
    pub fn on_socket(self: &Arc<Self>, connection: Connection) -> Connection {
        let (inbound, outbound) = Default::default();
        let socket = Socket { meter: self.clone(), inbound, outbound, should_yield: false };
        Tapped::boxed(connection, socket)
    }

    pub fn on_stream(self: &Arc<Self>, id: u32, stream: impl Io) -> Connection {
        Tapped::boxed(stream, Stream { meter: self.clone(), id })
    }
}

impl Tap for Socket {
    fn read(
        &mut self,
        io: Pin<&mut impl AsyncRead>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.should_yield) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let start = buffer.filled().len();
        ready!(io.poll_read(cx, buffer))?;
        let ledger = &mut *self.meter.0.lock();
        self.inbound.scan(&buffer.filled()[start..], |frame| ledger.arrived(frame));
        self.should_yield = ledger.is_full();
        ledger.has_overflowed |= !ledger.is_covered();
        Poll::Ready(if ledger.has_overflowed { Err(overflow()) } else { Ok(()) })
    }

    fn write(
        &mut self,
        io: Pin<&mut impl AsyncWrite>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = io.poll_write(cx, bytes);
        let ledger = &mut *self.meter.0.lock();
        ledger.is_write_stalled = written.is_pending();
        if let Poll::Ready(Ok(count)) = written {
            self.outbound.scan(&bytes[..count], |frame| ledger.sent(frame));
        }
        written
    }
}

impl Tap for Stream {
    fn read(
        &mut self,
        io: Pin<&mut impl AsyncRead>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(io.poll_read(cx, buffer))?;
        self.meter.0.lock().taken(self.id, buffer.filled().len() - start);
        Poll::Ready(Ok(()))
    }

    fn write(
        &mut self,
        io: Pin<&mut impl AsyncWrite>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let count = ready!(io.poll_write(cx, bytes))?;
        self.meter.0.lock().update(self.id, |stream| stream.unsent += count);
        Poll::Ready(Ok(count))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.meter.0.lock().drop_stream(self.id);
    }
}
