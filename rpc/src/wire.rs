//! Whole MessagePack values over a byte stream.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use drover_msgpack::Scanner;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf, ReadHalf, WriteHalf};
use tokio::time::timeout;

use crate::{Body, Budget, Charge, Connection, Limits, halves};

/// How long a peer may pause inside a message, or leave one of ours unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK: usize = 16 << 10;

/// It holds no buffer while idle, which is how most streams spend their lives.
pub struct Wire<S = Connection> {
    io: S,
    unread: BytesMut,
}

impl<S> Wire<S> {
    pub fn new(io: S) -> Self {
        Self { io, unread: BytesMut::new() }
    }
}

impl Wire {
    pub fn split(self) -> (Wire<ReadHalf<Connection>>, Wire<WriteHalf<Connection>>) {
        let (reader, writer) = halves::split(self.io);
        (Wire { io: reader, unread: self.unread }, Wire::new(writer))
    }

    /// Ends the stream after a message that was refused part-way. Its sender reads the refusal only
    /// once it has written the rest.
    pub(crate) async fn close_unread(self) {
        let Self { mut io, unread } = self;
        drop(unread);
        let rest = async {
            io.shutdown().await?;
            tokio::io::copy(&mut io, &mut tokio::io::sink()).await
        };
        // There is nothing more to say to it.
        let _ = timeout(STALL_TIMEOUT, rest).await;
    }

    /// Hands the connection on after a handshake, with whatever has arrived beyond that.
    pub fn into_connection(self) -> Connection {
        if self.unread.is_empty() {
            return self.io;
        }
        let (reader, writer) = tokio::io::split(self.io);
        Box::new(tokio::io::join(io::Cursor::new(self.unread).chain(reader), writer))
    }
}

impl<S: AsyncRead + Unpin> Wire<S> {
    /// The next value, or `None` if the stream ends before it starts. Cancelling loses nothing.
    pub async fn read(&mut self, limits: Limits) -> io::Result<Option<Body>> {
        self.read_charged(limits, Budget::NONE, &mut Charge::default()).await
    }

    /// The same, and `charge` grows with the value. A refusal by `budget` is the error's source.
    pub(crate) async fn read_charged(
        &mut self,
        limits: Limits,
        budget: &Budget,
        charge: &mut Charge,
    ) -> io::Result<Option<Body>> {
        if self.unread.is_empty() && !self.fill(CHUNK).await? {
            return Ok(None);
        }
        let mut scanner = Scanner::new(limits);
        loop {
            let scanned = scanner.scan(&self.unread);
            let invalid = |error| io::Error::new(io::ErrorKind::InvalidData, error);
            if let Some(length) = scanned.map_err(invalid)? {
                let held = self.unread.len();
                budget.cover(charge, held, scanner.values()).map_err(io::Error::other)?;
                let body = self.unread.split_to(length).freeze();
                // What follows a long value must not keep all of its memory.
                if self.unread.is_empty() || length > CHUNK {
                    self.unread = BytesMut::from(&self.unread[..]);
                }
                return Ok(Some(Body(body)));
            }
            budget.cover(charge, self.unread.len(), 0).map_err(io::Error::other)?;
            if !timeout(STALL_TIMEOUT, self.fill(CHUNK)).await?? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// The next value, which has to come.
    pub async fn expect(&mut self, limits: Limits) -> io::Result<Body> {
        self.read(limits).await?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Resolves when the peer hangs up. If it sends more instead, that is kept for the next read.
    pub async fn hung_up(&mut self) {
        if !self.unread.is_empty() || matches!(self.fill(1).await, Ok(true)) {
            std::future::pending().await
        }
    }

    /// Reads up to `most` bytes more; `false` at the end of the stream.
    async fn fill(&mut self, most: usize) -> io::Result<bool> {
        poll_fn(|cx| {
            let mut space = [MaybeUninit::uninit(); CHUNK];
            let mut chunk = ReadBuf::uninit(&mut space[..most]);
            ready!(Pin::new(&mut self.io).poll_read(cx, &mut chunk))?;
            self.unread.extend_from_slice(chunk.filled());
            Poll::Ready(Ok(!chunk.filled().is_empty()))
        })
        .await
    }
}

impl<S: AsyncWrite + Unpin> Wire<S> {
    pub async fn write(&mut self, body: &Body) -> io::Result<()> {
        self.write_bytes(&body.0).await
    }

    /// Sends a header and a short body in one write, and so in one packet where they fit.
    pub(crate) async fn write_pair(&mut self, header: &Body, body: &Body) -> io::Result<()> {
        if body.0.len() > CHUNK {
            self.write(header).await?;
            return self.write(body).await;
        }
        self.write_bytes(&[&header.0[..], &body.0[..]].concat()).await
    }

    async fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        for chunk in bytes.chunks(16 * CHUNK) {
            timeout(STALL_TIMEOUT, self.io.write_all(chunk)).await??;
        }
        timeout(STALL_TIMEOUT, self.io.flush()).await?
    }

    /// Ends the stream in order. Dropping it alone can cost the peer what it has not yet read.
    pub async fn close(mut self) {
        // A peer that is gone already has nothing to lose.
        let _ = self.io.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bytes_that_came_with_a_handshake_are_handed_on() {
        let (near, mut far) = tokio::io::duplex(64);
        far.write_all(b"\xc3ahead").await.unwrap();
        let mut wire = Wire::new(Box::new(near) as Connection);
        assert_eq!(wire.expect(Limits::HEADER).await.unwrap().decode(), Ok(true));
        far.write_all(b" and after").await.unwrap();
        drop(far);
        let mut rest = String::new();
        wire.into_connection().read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "ahead and after");
    }
}
