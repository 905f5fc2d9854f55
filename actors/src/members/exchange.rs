//! One request and one reply on the gossip port's TCP side, each after its length.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use drover_gossip::MAX_MESSAGE;
use drover_rpc::{Connection, Dialer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// How long a whole exchange may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(4);

pub(super) async fn call(
    dialer: &dyn Dialer,
    to: SocketAddr,
    request: &[u8],
) -> io::Result<Vec<u8>> {
    let exchange = async {
        let mut connection = dialer.dial(to).await?;
        write(&mut connection, request).await?;
        read(&mut connection).await
    };
    tokio::time::timeout(TIMEOUT, exchange).await?
}

pub(super) async fn read(connection: &mut Connection) -> io::Result<Vec<u8>> {
    let length = connection.read_u32().await? as usize;
    if length > MAX_MESSAGE {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "this is not Drover's gossip"));
    }
    let mut message = Vec::new();
    connection.take(length as u64).read_to_end(&mut message).await?;
    if message.len() == length { Ok(message) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

pub(super) async fn write(connection: &mut Connection, message: &[u8]) -> io::Result<()> {
    connection.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat()).await?;
    connection.flush().await
}
