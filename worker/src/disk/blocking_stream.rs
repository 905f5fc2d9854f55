//! Adapts an async stream to blocking reads and writes, which the tar library needs.

use std::io::{self, Read, Write};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long the other side may stall.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct BlockingStream<S> {
    stream: S,
    waiter: Waiter,
}

struct Waiter {
    runtime: Handle,
    closed: CancellationToken,
}

impl<S> BlockingStream<S> {
    /// It works until the guard is dropped, since a blocking thread cannot be cancelled otherwise.
    pub fn new(stream: S) -> (Self, DropGuard) {
        let closed = CancellationToken::new();
        let waiter = Waiter { runtime: Handle::current(), closed: closed.clone() };
        (Self { stream, waiter }, closed.drop_guard())
    }
}

impl Waiter {
    fn wait<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let limited = async { tokio::time::timeout(STALL_TIMEOUT, step).await? };
        let finished = self.runtime.block_on(self.closed.run_until_cancelled(limited));
        finished.unwrap_or_else(|| Err(io::ErrorKind::ConnectionAborted.into()))
    }
}

impl<S: AsyncRead + Unpin> Read for BlockingStream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.waiter.wait(self.stream.read(buffer))
    }
}

impl<S: AsyncWrite + Unpin> Write for BlockingStream<S> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.waiter.wait(self.stream.write(data))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.waiter.wait(self.stream.flush())
    }
}
