//! A connection to the HTTP port, from its admission until its caller stops reading.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use drover_rpc::{Budget, Connection};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep, timeout};

use super::task_api::TaskSocket;
use crate::Core;
use crate::connection_limiter::{ConnectionLimiter, ConnectionPermit};
use crate::listeners::{log_failure, refusal};

/// How long a caller may leave a reply unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a caller who is refused may go on sending. Closing with its request unread would reset
/// the connection, and lose the answer.
pub const LINGER: Duration = Duration::from_secs(5);
/// How many callers at once are sent a 429. Beyond that, a refused connection is just closed.
static REJECTING: Semaphore = Semaphore::const_new(32);

const USE_HTTPS: &[u8] =
    b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n";
const TOO_MANY: &[u8] = b"HTTP/1.1 429 Too Many Requests\r\nContent-Type: text/plain\r\n\
    Content-Length: 81\r\nConnection: close\r\n\r\n\
    Your IP is issuing too many concurrent connections, please rate limit your calls\n";

pub struct Admitted {
    io: Connection,
    pub budget: Budget,
    pub source: Source,
    time_limit: Duration,
    /// Runs while a write is waiting.
    stall: Option<Pin<Box<Sleep>>>,
}

pub enum Source {
    Port { _permit: ConnectionPermit },
    Task(TaskSocket),
}

pub async fn open(
    core: Arc<Core>,
    limiter: Arc<ConnectionLimiter>,
    stream: TcpStream,
) -> Result<(Admitted, Option<SocketAddr>), ()> {
    let from = stream.peer_addr().map_err(drop)?;
    let opened = match limiter.admit(from.ip()) {
        Ok(permit) => {
            secure(&core, stream).await.map(|io| Admitted::new(io, permit, STALL_TIMEOUT))
        }
        Err(refusal) => {
            if let Ok(_permit) = REJECTING.try_acquire() {
                let told = async { reject(secure(&core, stream).await?, TOO_MANY).await };
                // It is refused whether or not it listens.
                let _ = timeout(LINGER, told).await;
            }
            Err(refusal)
        }
    };
    opened.map(|it| (it, Some(from))).map_err(|error| log_failure("HTTP", from, Err(error)))
}

async fn secure(core: &Core, stream: TcpStream) -> io::Result<Connection> {
    let handshake = async {
        let mut first = [0];
        if core.network.tls.secures_http() {
            stream.peek(&mut first).await?;
        }
        if first[0].is_ascii_uppercase() {
            reject(Box::new(stream), USE_HTTPS).await?;
            return Err(refusal("it does not use TLS".to_owned()));
        }
        core.network.tls.accept_http(stream).await
    };
    timeout(core.config.limits.https_handshake_timeout, handshake).await?
}

async fn reject(mut connection: Connection, answer: &[u8]) -> io::Result<()> {
    connection.write_all(answer).await?;
    connection.shutdown().await?;
    timeout(LINGER, tokio::io::copy(&mut connection, &mut tokio::io::sink())).await?.map(drop)
}

impl Admitted {
    fn new(io: Connection, permit: ConnectionPermit, time_limit: Duration) -> Self {
        let (budget, source) = (permit.budget.clone(), Source::Port { _permit: permit });
        Self { io, budget, source, time_limit, stall: None }
    }

    pub fn from_task(io: Connection, socket: TaskSocket, budget: Budget) -> Self {
        Self { io, budget, source: Source::Task(socket), time_limit: STALL_TIMEOUT, stall: None }
    }

    fn unless_stalled<T>(
        &mut self,
        cx: &mut Context<'_>,
        attempt: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if attempt.is_pending() {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(self.time_limit)));
            ready!(stall.as_mut().poll(cx));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        self.stall = None;
        attempt
    }
}

impl AsyncRead for Admitted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Admitted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let attempt = Pin::new(&mut self.io).poll_write(cx, bytes);
        self.unless_stalled(cx, attempt)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let attempt = Pin::new(&mut self.io).poll_flush(cx);
        self.unless_stalled(cx, attempt)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let attempt = Pin::new(&mut self.io).poll_shutdown(cx);
        self.unless_stalled(cx, attempt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_write_that_nobody_reads_fails() {
        let (near, _far) = tokio::io::duplex(8);
        let permit = ConnectionLimiter::new(1, 1).admit([10, 0, 0, 1].into()).unwrap();
        let mut connection = Admitted::new(Box::new(near), permit, Duration::from_millis(1));
        connection.write_all(&[0; 8]).await.unwrap();
        assert_eq!(connection.write_all(&[0]).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
