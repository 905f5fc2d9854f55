//! How this server finds and reaches the other servers and its nodes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_actors::{Directory, Identity, Members};
use drover_gossip::Profile;
use drover_model::ServerId;
use drover_rpc::peer::{self, Purpose};
use drover_rpc::tls::Tls;
use drover_rpc::{Error, ErrorKind, NoService, Pool, Session};
use drover_storage::EntryVersion;
use tokio::time::timeout;

use crate::relay::Connections;

/// This includes waiting for other callers' attempts to connect.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Network {
    pub tls: Tls,
    pub members: Members,
    pub directory: Directory,
    pub nodes: Arc<Connections>,
    identity: Arc<Identity>,
    /// Keyed by address too, since a connection to a server's old address may never be seen to end.
    sessions: Pool<(ServerId, SocketAddr)>,
}

impl Network {
    pub fn new(identity: Arc<Identity>, tls: Tls, members: Members, directory: Directory) -> Self {
        Self { tls, members, directory, nodes: Arc::default(), identity, sessions: Pool::default() }
    }

    pub fn disconnect(&self, server: ServerId) {
        self.sessions.close(|(id, _)| *id == server);
    }

    /// A connection to another server, for calls.
    pub async fn session(&self, server: &Profile) -> Result<Session, Error> {
        let connect = async {
            // Calls are as they were in the first version, and another region may still have it.
            let hello = self.identity.hello(Purpose::Calls, EntryVersion::V1, server.id);
            let dialer = self.tls.dialer(Some(&server.region));
            let connection = peer::dial(&*dialer, server.rpc_address, &hello).await?;
            Ok(Session::dialled(connection, Arc::new(NoService)))
        };
        let session = self.sessions.session((server.id, server.rpc_address), connect);
        timeout(CONNECT_TIMEOUT, session).await.unwrap_or_else(|_| {
            Err(Error::retry(
                ErrorKind::Unavailable,
                format_args!("{} does not answer", server.name),
            ))
        })
    }
}
