//! The byte streams that everything else runs on.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::BoxFuture;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::movable::MovableStream;

/// How long a connection may take to open, or to say what it is for.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(45);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// A connection that a firewall has forgotten would otherwise swallow calls for a quarter of an hour.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_LIMIT: Duration = Duration::from_secs(8);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

pub type Connection = Box<dyn Io>;

/// Opens connections. It is injected, so that a test can supply the network.
pub trait Dialer: Send + Sync + 'static {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Connection>>;
}

pub struct Tcp;

impl Tcp {
    pub fn prepare(stream: TcpStream) -> io::Result<Connection> {
        Self::tune(&stream)?;
        Ok(Box::new(stream))
    }

    /// The same, for a connection that may yet be handed to another thread.
    pub(crate) fn accepted(stream: TcpStream) -> io::Result<Connection> {
        Self::tune(&stream)?;
        Ok(Box::new(MovableStream::new(stream)))
    }

    fn tune(stream: &TcpStream) -> io::Result<()> {
        // Calls are small writes, which would otherwise each wait 40 ms for an acknowledgement.
        stream.set_nodelay(true)?;
        // A peer that vanishes would otherwise hold its connection for ever.
        let probes =
            TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
        SockRef::from(stream).set_tcp_keepalive(&probes)
    }
}

impl Dialer for Tcp {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Connection>> {
        Box::pin(async move {
            let connect = tokio::time::timeout(HANDSHAKE_TIMEOUT, TcpStream::connect(address));
            let stream = connect.await??;
            #[cfg(target_os = "linux")]
            SockRef::from(&stream).set_tcp_user_timeout(Some(UNACKNOWLEDGED_LIMIT))?;
            Self::prepare(stream)
        })
    }
}

/// The first byte of a connection, or of a stream inside one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Protocol {
    Calls = 0x01,
    Tls = 0x04,
    Streaming = 0x05,
    Multiplexed = 0x06,
    /// Drover's own, between servers: see [`crate::peer`].
    Peer = b'D',
}

impl Protocol {
    pub async fn read(io: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let byte = tokio::time::timeout(HANDSHAKE_TIMEOUT, io.read_u8()).await??;
        let known = [Self::Calls, Self::Tls, Self::Streaming, Self::Multiplexed, Self::Peer];
        known.into_iter().find(|protocol| *protocol as u8 == byte).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidData, format!("unknown first byte {byte:#04x}"))
        })
    }

    pub async fn write(self, io: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        io.write_u8(self as u8).await?;
        io.flush().await
    }
}
