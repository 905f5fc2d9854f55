//! Connections that behave as TCP's do: bytes come in order or not at all, what is lost is sent
//! again ever more slowly, and a peer that has vanished is noticed late.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::network::{Network, Routes};
use super::now;

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// How long data may go unacknowledged. These three follow the options that real sockets get.
const DIALLER_PATIENCE: Duration = Duration::from_secs(8);
const ACCEPTER_PATIENCE: Duration = Duration::from_secs(90);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(45);

/// The two ends of a connection differ in the last bit.
type SocketId = usize;

#[derive(Default)]
pub(super) struct Sockets {
    open: BTreeMap<SocketId, Socket>,
    sending: BTreeSet<SocketId>,
    made: usize,
}

struct Socket {
    local: IpAddr,
    remote: IpAddr,
    patience: Duration,
    unsent: VecDeque<Segment>,
    received: VecDeque<u8>,
    /// What a reader meets after the last byte.
    end: Option<Result<(), ErrorKind>>,
    reader: Option<Waker>,
    last_sent: Duration,
    is_dropped: bool,
}

/// All that was written in one turn. Without bytes, it is a keepalive.
struct Segment {
    bytes: Vec<u8>,
    is_last: bool,
    written: Duration,
    progress: Progress,
}

#[derive(Clone, Copy)]
enum Progress {
    Leaves(Duration),
    Arrives(Duration),
}

impl Socket {
    fn next_segment(&mut self) -> &mut Segment {
        let now = now();
        if self.unsent.back().is_none_or(|last| last.written < now) {
            let progress = Progress::Leaves(now);
            self.unsent.push_back(Segment {
                bytes: vec![],
                is_last: false,
                written: now,
                progress,
            });
        }
        self.last_sent = now;
        self.unsent.back_mut().expect("just added")
    }

    /// Sends what is due, and gives the next segment if that has arrived.
    fn advance(&mut self, routes: &mut Routes) -> Option<Segment> {
        let now = now();
        for Segment { written, progress, .. } in &mut self.unsent {
            if matches!(*progress, Progress::Leaves(at) if at <= now) {
                let retry = Progress::Leaves(now + (now - *written).max(FIRST_RETRY));
                *progress = routes.send(self.local, self.remote).map_or(retry, Progress::Arrives);
            }
        }
        match self.unsent.front()? {
            Segment { progress: Progress::Arrives(at), .. } if *at <= now => {
                return self.unsent.pop_front();
            }
            stuck if now - stuck.written > self.patience => self.fail(ErrorKind::TimedOut),
            _ => {}
        }
        None
    }

    fn receive(&mut self, segment: Segment) {
        self.received.extend(segment.bytes);
        if segment.is_last {
            self.end.get_or_insert(Ok(()));
        }
        self.wake_reader();
    }

    fn fail(&mut self, why: ErrorKind) {
        self.end = Some(Err(why));
        self.unsent.clear();
        self.wake_reader();
    }

    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }

    fn has_failed(&self) -> bool {
        matches!(self.end, Some(Err(_)))
    }
}

impl Sockets {
    pub fn transmit(&mut self, routes: &mut Routes) {
        if now().subsec_nanos() == 0 {
            self.probe_the_idle();
        }
        for id in std::mem::take(&mut self.sending) {
            while let Some(segment) = self.open.get_mut(&id).and_then(|it| it.advance(routes)) {
                self.arrive(id, segment, routes);
            }
            match self.open.get(&id) {
                Some(socket) if !socket.unsent.is_empty() => _ = self.sending.insert(id),
                Some(socket) if socket.is_dropped => _ = self.open.remove(&id),
                _ => {}
            }
        }
    }

    fn arrive(&mut self, from: SocketId, segment: Segment, routes: &mut Routes) {
        if let Some(peer) = self.open.get_mut(&(from ^ 1)).filter(|peer| !peer.has_failed()) {
            peer.receive(segment);
        } else if let Some(sender) = self.open.get_mut(&from) {
            // The peer's machine answers with a reset, and if that is lost the sender tries again.
            if routes.send(sender.remote, sender.local).is_some() {
                sender.fail(ErrorKind::ConnectionReset);
            } else {
                let progress = Progress::Leaves(now() + FIRST_RETRY);
                sender.unsent.push_front(Segment { progress, ..segment });
            }
        }
    }

    fn probe_the_idle(&mut self) {
        for (id, socket) in &mut self.open {
            if !socket.has_failed() && now() - socket.last_sent > KEEPALIVE_IDLE {
                socket.next_segment();
                self.sending.insert(*id);
            }
        }
    }

    pub fn forget(&mut self, machine: IpAddr) {
        self.open.retain(|_, socket| socket.local != machine);
    }

    fn writable(&mut self, id: SocketId) -> io::Result<&mut Segment> {
        self.sending.insert(id);
        let socket = self.open.get_mut(&id).filter(|socket| !socket.has_failed());
        Ok(socket.ok_or(ErrorKind::BrokenPipe)?.next_segment())
    }
}

pub(super) struct Stream {
    network: Network,
    id: SocketId,
}

impl Stream {
    /// The dialler's end, and the other.
    pub fn pair(network: &Network, from: IpAddr, to: IpAddr) -> [Self; 2] {
        let sockets = &mut network.0.lock().sockets;
        [(from, to, DIALLER_PATIENCE), (to, from, ACCEPTER_PATIENCE)].map(
            |(local, remote, patience)| {
                let socket = Socket {
                    local,
                    remote,
                    patience,
                    unsent: VecDeque::new(),
                    received: VecDeque::new(),
                    end: None,
                    reader: None,
                    last_sent: now(),
                    is_dropped: false,
                };
                let id = sockets.made;
                sockets.made += 1;
                sockets.open.insert(id, socket);
                Self { network: network.clone(), id }
            },
        )
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let sockets = &mut self.network.0.lock().sockets;
        if let Ok(segment) = sockets.writable(self.id) {
            segment.is_last = true;
        }
        if let Some(socket) = sockets.open.get_mut(&self.id) {
            socket.is_dropped = true;
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let sockets = &mut self.network.0.lock().sockets;
        let socket = sockets.open.get_mut(&self.id).ok_or(ErrorKind::NotConnected)?;
        if socket.received.is_empty() {
            socket.reader = Some(cx.waker().clone());
            return socket.end.map_or(Poll::Pending, |end| Poll::Ready(Ok(end?)));
        }
        let count = socket.received.len().min(buffer.remaining());
        buffer.put_slice(&socket.received.make_contiguous()[..count]);
        socket.received.drain(..count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.network.0.lock().sockets.writable(self.id)?.bytes.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.0.lock().sockets.writable(self.id)?.is_last = true;
        Poll::Ready(Ok(()))
    }
}
