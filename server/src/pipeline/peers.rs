//! Connections to other servers, for calls.

use std::net::SocketAddr;
use std::sync::Arc;

use drover_actors::Identity;
use drover_gossip::Profile;
use drover_model::ServerId;
use drover_rpc::peer::{self, Purpose};
use drover_rpc::tls::Tls;
use drover_rpc::{Error, NoService, Pool, Session};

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

    pub async fn session(&self, server: &Profile) -> Result<Session, Error> {
        let connect = async {
            let hello = self.identity.hello(Purpose::Calls, server.id);
            let dialer = self.tls.dialer(Some(&server.region));
            let connection = peer::dial(&*dialer, server.rpc_address, &hello).await?;
            Ok(Session::dialled(connection, Arc::new(NoService)))
        };
        self.sessions.session((server.id, server.rpc_address), connect).await
    }
}
