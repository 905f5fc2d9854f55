//! yamux, set up to suit Go's implementation.
//!
//! This is the `yamux` crate and not `tokio-yamux`, in which one stream that is not being read
//! stalls the whole connection: a slow reader of logs would hold up that node's heartbeats.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncWriteExt, BufStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, ConnectionError, Mode};

use crate::Connection;
use crate::meter::Meter;

/// Every template dependency of a node holds a stream, and so does every blocking query that a
/// server forwards. One more than this ends the connection. A [`Meter`] may allow fewer.
const MAX_STREAMS: usize = 65_536;
/// Enough to send a heartbeat's frame in one system call. Longer frames bypass the buffers.
const BUFFER: usize = 1024;

pub(crate) struct Mux {
    /// Boxed, since each future that it moves through keeps room for it.
    connection: Box<yamux::Connection<Compat<BufStream<Connection>>>>,
    wanted: mpsc::Receiver<oneshot::Sender<Connection>>,
    opening: Option<oneshot::Sender<Connection>>,
    meter: Option<Arc<Meter>>,
}

pub(crate) struct Opener(mpsc::Sender<oneshot::Sender<Connection>>);

impl Mux {
    pub fn new(connection: Connection, side: Mode, meter: Option<Arc<Meter>>) -> (Self, Opener) {
        let mut config = Config::default();
        config.set_max_connection_receive_window(None).set_max_num_streams(MAX_STREAMS);
        let connection = match &meter {
            Some(meter) => meter.on_socket(connection),
            None => connection,
        };
        let buffered = BufStream::with_capacity(BUFFER, BUFFER, connection);
        let connection = Box::new(yamux::Connection::new(buffered.compat(), config, side));
        let (opener, wanted) = mpsc::channel(32);
        (Self { connection, wanted, opening: None, meter }, Opener(opener))
    }

    /// Moves the connection's bytes until it ends, and hands over each stream that the peer opens.
    /// `accept` gives the task that answers it.
    pub async fn run(mut self, mut accept: impl FnMut(Connection) -> AbortHandle) {
        if let Err(error) = poll_fn(|cx| self.poll(cx, &mut accept)).await {
            tracing::debug!(%error, "RPC connection failed");
        }
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        accept: &mut impl FnMut(Connection) -> AbortHandle,
    ) -> Poll<Result<(), ConnectionError>> {
        while self.poll_open(cx)?.is_ready() {}
        while let Poll::Ready(stream) = self.connection.poll_next_inbound(cx) {
            let Some(stream) = stream.transpose()? else { return Poll::Ready(Ok(())) };
            let (id, stream) = (stream.id().val(), stream.compat());
            match &self.meter {
                Some(meter) => meter.answered_by(id, accept(meter.on_stream(id, stream))),
                None => drop(accept(Box::new(stream))),
            }
        }
        self.meter.iter().for_each(|meter| meter.settle());
        Poll::Pending
    }

    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ConnectionError>> {
        if self.opening.is_none() {
            let Some(caller) = ready!(self.wanted.poll_recv(cx)) else { return Poll::Pending };
            self.opening = Some(caller);
        }
        let stream = ready!(self.connection.poll_new_outbound(cx))?;
        if let Some(caller) = self.opening.take() {
            // If the caller has given up, the stream is reset as it is dropped.
            let _ = caller.send(Box::new(stream.compat()));
        }
        Poll::Ready(Ok(()))
    }
}

impl Opener {
    /// `None` once the connection has ended.
    pub async fn open(&self) -> Option<Connection> {
        let (caller, opened) = oneshot::channel();
        self.0.send(caller).await.ok()?;
        opened.await.ok()
    }
}

/// The crate acknowledges a stream only with its first write. Go drops the whole connection when
/// that takes 75 s, as it does for a blocking query.
pub(crate) async fn acknowledge(stream: &mut Connection) -> io::Result<()> {
    stream.write(&[]).await.map(drop)
}
