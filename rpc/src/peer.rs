//! The handshake that starts every connection between Drover servers.
//!
//! An address may since have passed to another server, or to another cluster, so the caller says
//! whom it means to reach and the callee checks.

use std::io;
use std::net::SocketAddr;

use drover_model::{ClusterId, Region, ServerId};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::session::unreachable_at;
use crate::transport::HANDSHAKE_TIMEOUT;
use crate::{Body, Connection, Dialer, Error, Limits, Protocol, Wire};

/// The newest that this build speaks. It rises with the version of the log's entries.
pub const VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Raft,
    /// yamux, for forwarded calls.
    Calls,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The oldest that the other server has to speak.
    pub version: u32,
    pub purpose: Purpose,
    pub region: Region,
    pub cluster: Option<ClusterId>,
    pub from: ServerId,
    pub to: ServerId,
}

/// Read first, since the rest of a newer greeting may be unreadable.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

pub async fn dial(
    dialer: &dyn Dialer,
    address: SocketAddr,
    hello: &Hello,
) -> Result<Connection, Error> {
    let handshake = async {
        let mut connection = dialer.dial(address).await?;
        Protocol::Peer.write(&mut connection).await?;
        let mut wire = Wire::new(connection);
        wire.write(&Body::encode(hello)).await?;
        let outcome = timeout(HANDSHAKE_TIMEOUT, wire.expect(Limits::HEADER)).await??;
        let outcome: Result<(), String> = outcome.decode_exact().map_err(io::Error::other)?;
        outcome.map_err(io::Error::other)?;
        Ok(wire.into_connection())
    };
    handshake.await.map_err(|error| unreachable_at(address, error))
}

/// Reads the handshake that follows [`Protocol::Peer`], and tells the caller what `check` says.
pub async fn accept(
    connection: Connection,
    check: impl AsyncFnOnce(&Hello) -> Result<(), String>,
) -> io::Result<(Hello, Connection)> {
    let mut wire = Wire::new(connection);
    let handshake = timeout(HANDSHAKE_TIMEOUT, wire.expect(Limits::HEADER)).await??;
    let Versioned { version } = handshake.decode_exact().map_err(io::Error::other)?;
    let outcome = if version > VERSION {
        Err(format!("protocol version {version} is newer than this server's {VERSION}: upgrade it"))
    } else {
        let hello: Hello = handshake.decode_exact().map_err(io::Error::other)?;
        check(&hello).await.map(|()| hello)
    };
    wire.write(&Body::encode(&outcome.as_ref().map(|_| ()))).await?;
    let refused = |why| io::Error::new(io::ErrorKind::PermissionDenied, why);
    Ok((outcome.map_err(refused)?, wire.into_connection()))
}
