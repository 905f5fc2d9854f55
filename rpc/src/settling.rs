//! A socket that moves to the thread that uses it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// What a connection is for shows only after its handshakes. Left with the runtime that made them,
/// Raft's socket would wait for that thread, however idle its own is. One task at a time may use it.
pub(crate) struct Settling {
    /// `None` only after a move has failed.
    stream: Option<TcpStream>,
    home: ThreadId,
}

impl Settling {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), home: thread::current().id() }
    }

    fn here(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        let thread = thread::current().id();
        if let Some(stream) = self.stream.take_if(|_| self.home != thread) {
            (self.stream, self.home) = (Some(TcpStream::from_std(stream.into_std()?)?), thread);
        }
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

impl AsyncRead for Settling {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.here()?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for Settling {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.here()?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.here()?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.here()?.poll_shutdown(cx)
    }
}
