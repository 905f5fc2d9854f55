//! A connection whose reads and writes pass through code that watches or changes them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{Connection, Io};

pub(crate) trait Tap: Send + Unpin + 'static {
    fn read(
        &mut self,
        io: Pin<&mut impl AsyncRead>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        io.poll_read(cx, buffer)
    }

    fn write(
        &mut self,
        io: Pin<&mut impl AsyncWrite>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        io.poll_write(cx, bytes)
    }
}

pub(crate) struct Tapped<I, T> {
    io: I,
    tap: T,
}

impl<I: Io, T: Tap> Tapped<I, T> {
    pub fn boxed(io: I, tap: T) -> Connection {
        Box::new(Self { io, tap })
    }
}

impl<I: Io, T: Tap> AsyncRead for Tapped<I, T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, tap } = self.get_mut();
        tap.read(Pin::new(io), cx, buffer)
    }
}

impl<I: Io, T: Tap> AsyncWrite for Tapped<I, T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { io, tap } = self.get_mut();
        tap.write(Pin::new(io), cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
