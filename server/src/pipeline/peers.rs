//! Connections to other servers, for calls.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_actors::Identity;
use drover_gossip::Profile;
use drover_model::ServerId;
use drover_rpc::peer::{self, Purpose};
use drover_rpc::tls::Tls;
use drover_rpc::{Error, ErrorKind, NoService, Pool, Session};
use drover_storage::EntryVersion;
use tokio::time::timeout;

/// It includes the wait behind other callers' tries.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Peers {
    identity: Arc<Identity>,
    tls: Tls,
    /// By address too, since the connection to a server's old one may never be seen to end.
    sessions: Pool<(ServerId, SocketAddr)>,
}

impl Peers {
    pub fn new(identity: Arc<Identity>, tls: Tls) -> Self {
        Self { identity, tls, sessions: Pool::default() }
    }

    pub fn disconnect(&self, server: ServerId) {
        self.sessions.close(|(id, _)| *id == server);
    }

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
