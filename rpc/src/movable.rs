//! A socket that moves to the thread that uses it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A connection's purpose is known only after its handshakes. If Raft's socket stayed registered
/// with the runtime that made them, it would wait for that thread. One task at a time may use it.
pub(crate) struct MovableStream {
    /// `None` only after a move has failed.
    stream: Option<TcpStream>,
    thread_id: ThreadId,
}

impl MovableStream {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), thread_id: thread::current().id() }
    }

    fn on_this_thread(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        let thread = thread::current().id();
        if let Some(stream) = self.stream.take_if(|_| self.thread_id != thread) {
            (self.stream, self.thread_id) =
                (Some(TcpStream::from_std(stream.into_std()?)?), thread);
        }
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

impl AsyncRead for MovableStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.on_this_thread()?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for MovableStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.on_this_thread()?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.on_this_thread()?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.on_this_thread()?.poll_shutdown(cx)
    }
}
