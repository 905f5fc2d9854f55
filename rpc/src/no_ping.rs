//! A node's connection, on which neither end sends pings.
//!
//! The `yamux` crate pings whenever 10 s have passed since it last did, to size its windows. That
//! would wake the server twice for each heartbeat. It has no setting for this, but it sends no
//! second ping before the first is answered, and the first is the first thing that it writes.
//!
//! Windows then stay at 256 KiB. Go sends as much as a window allows in one frame, and the crate
//! ends a connection on a frame over 1 MiB.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

use crate::Connection;
use crate::tap::{Tap, Tapped};

/// The version, the type and the flags.
const PING: [u8; 4] = [0, 2, 0, 1];
const FRAME_BYTES: usize = 12;

pub(crate) struct NoPing {
    has_written: bool,
}

impl NoPing {
    pub fn wrap(connection: Connection) -> Connection {
        Tapped::boxed(connection, Self { has_written: false })
    }
}

impl Tap for NoPing {
    fn write(
        &mut self,
        io: Pin<&mut impl AsyncWrite>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let is_first = !std::mem::replace(&mut self.has_written, true);
        if is_first && bytes.len() >= FRAME_BYTES && bytes.starts_with(&PING) {
            return Poll::Ready(Ok(FRAME_BYTES));
        }
        io.poll_write(cx, bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::{NoService, Protocol, serve};

    #[tokio::test]
    async fn a_node_sends_none_so_its_windows_never_grow() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let _node = crate::Session::connect(&crate::Tcp, address, Arc::new(NoService)).await;
        let (mut server, _) = listener.accept().await.unwrap();
        server.write_all(&[PING, [0; 4], [7; 4]].concat()).await.unwrap();
        let mut first = [0; 1 + FRAME_BYTES];
        server.read_exact(&mut first).await.unwrap();
        assert_eq!(first[1..], [[0, 2, 0, 2], [0; 4], [7; 4]].concat());
    }

    #[tokio::test]
    async fn the_server_answers_pings_and_sends_none() {
        let (mut node, server) = tokio::io::duplex(64);
        tokio::spawn(serve(Protocol::Multiplexed, Box::new(server), Arc::new(NoService)));
        node.write_all(&[PING, [0; 4], [7; 4]].concat()).await.unwrap();
        let mut first = [0; FRAME_BYTES];
        node.read_exact(&mut first).await.unwrap();
        assert_eq!(first[..], [[0, 2, 0, 2], [0; 4], [7; 4]].concat());
    }
}
