//! Splits a connection into halves that two tasks may use.
//!
//! A yamux stream has one place for the task that waits to send, and reading takes that place too,
//! for its window updates. A writer that waits there would then never be woken. So whatever wakes
//! one half wakes both.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf, ReadHalf, WriteHalf};

use crate::Connection;

pub(crate) fn split(connection: Connection) -> (ReadHalf<Connection>, WriteHalf<Connection>) {
    let tasks = Arc::<Tasks>::default();
    tokio::io::split(Box::new(Shared { connection, both: tasks.clone().into(), tasks }))
}

#[derive(Default)]
struct Tasks {
    reader: AtomicWaker,
    writer: AtomicWaker,
}

impl Wake for Tasks {
    fn wake(self: Arc<Self>) {
        self.reader.wake();
        self.writer.wake();
    }
}

struct Shared {
    connection: Connection,
    tasks: Arc<Tasks>,
    both: Waker,
}

impl Shared {
    fn as_writer<T>(
        &mut self,
        cx: &Context<'_>,
        poll: impl FnOnce(Pin<&mut Connection>, &mut Context<'_>) -> T,
    ) -> T {
        self.tasks.writer.register(cx.waker());
        poll(Pin::new(&mut self.connection), &mut Context::from_waker(&self.both))
    }
}

impl AsyncRead for Shared {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { connection, tasks, both } = self.get_mut();
        tasks.reader.register(cx.waker());
        Pin::new(connection).poll_read(&mut Context::from_waker(both), buffer)
    }
}

impl AsyncWrite for Shared {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.as_writer(cx, |connection, cx| connection.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.as_writer(cx, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.as_writer(cx, AsyncWrite::poll_shutdown)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;
    use yamux::Mode;

    use crate::mux::Mux;
    use crate::{Body, Limits, Wire};

    #[tokio::test(start_paused = true)]
    async fn a_writer_that_waits_for_room_is_woken_though_a_reader_came_after_it() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (near, opener) = Mux::new(Box::new(near), Mode::Client, None);
        let (far, _opener) = Mux::new(Box::new(far), Mode::Server, None);
        let (accept, mut accepted) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(near.run(|_| unreachable!("only this side opens a stream")));
        tokio::spawn(far.run(move |stream| {
            let accept = accept.clone();
            tokio::spawn(async move { drop(accept.send(stream)) }).abort_handle()
        }));

        let (mut reader, mut writer) = Wire::new(opener.open().await.unwrap()).split();
        let writing = tokio::spawn(async move {
            for number in 0..100 {
                writer.write(&Body::encode(&number)).await.unwrap();
            }
        });
        tokio::spawn(async move { reader.read(Limits::HEADER).await });
        timeout(Duration::from_secs(1), writing).await.expect("the writer to go on").unwrap();

        let mut far = Wire::new(accepted.recv().await.unwrap());
        for number in 0..100 {
            assert_eq!(far.expect(Limits::HEADER).await.unwrap().decode(), Ok(number));
        }
    }
}
