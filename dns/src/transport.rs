//! How a message travels, and how long it may be.

use std::io;
use std::net::IpAddr;

use hickory_proto::op::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub const MAX_QUERY: u16 = 4096;
/// The most that crosses any usual network without fragments.
pub const MAX_DATAGRAM: u16 = 1232;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// With the address that the query claims to come from.
    Udp(IpAddr),
    Tcp,
}

impl Transport {
    /// The longest reply to a query of `length` bytes, which is `None` if it cannot be read.
    pub(crate) fn reply_limit(self, query: Option<&Message>, length: usize) -> u16 {
        let offered = query.map_or(MAX_DATAGRAM, Message::max_payload).min(MAX_DATAGRAM);
        match self {
            Self::Tcp => u16::MAX,
            Self::Udp(from) if is_private(from) => offered,
            // The address may be a victim's. Its true owner asks again over TCP.
            Self::Udp(_) => offered.min(length.try_into().unwrap_or(u16::MAX)),
        }
    }
}

fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_loopback() || ip.is_private() || ip.is_link_local() || is_shared
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

pub async fn read_frame(stream: &mut TcpStream, limit: u16) -> io::Result<Vec<u8>> {
    let length = stream.read_u16().await?;
    if length > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

pub async fn write_frame(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}
