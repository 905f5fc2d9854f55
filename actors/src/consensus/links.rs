//! The Raft session with each peer.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::ServerId;
use drover_rpc::peer::{self, Purpose};
use drover_rpc::{Dialer, Error, NoService, Session};
use drover_storage::EntryVersion;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Directory, Identity, Store};

/// A session that has answered nothing for this long is replaced. After a partition, TCP's own
/// back-off would take far longer to notice that the way is open.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(5);

type Opening = Shared<BoxFuture<'static, Result<Session, Error>>>;

pub(super) struct Links {
    identity: Arc<Identity>,
    directory: Directory,
    store: Store,
    dialer: Arc<dyn Dialer>,
    open: Mutex<HashMap<ServerId, Link>>,
}

struct Link {
    address: SocketAddr,
    /// What the handshake demanded. It keeps out a server that could not follow the log.
    version: EntryVersion,
    session: Opening,
    heard: Instant,
}

impl Link {
    fn is_usable(&self) -> bool {
        let broken =
            self.session.peek().is_some_and(|s| s.as_ref().map_or(true, Session::is_closed));
        !broken && self.heard.elapsed() < MAX_SILENCE
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(Ok(session)) = self.session.peek() {
            session.close();
        }
    }
}

impl Links {
    pub fn new(
        identity: Arc<Identity>,
        directory: Directory,
        store: Store,
        dialer: Arc<dyn Dialer>,
    ) -> Self {
        Self { identity, directory, store, dialer, open: Mutex::default() }
    }

    /// The link outlives the caller, whose time-out may be shorter than a handshake. `last_known`
    /// serves while gossip has no address for the server.
    pub async fn session(
        &self,
        to: ServerId,
        last_known: Option<SocketAddr>,
    ) -> Result<Session, Error> {
        let address = self
            .address(to, last_known)
            .ok_or_else(|| Error::unavailable("no address is known"))?;
        let session = {
            let (version, mut open) = (self.store.state().version(), self.open.lock());
            let fits = |link: &Link| link.address == address && link.version >= version;
            open.retain(|id, link| link.is_usable() && (*id != to || fits(link)));
            open.entry(to).or_insert_with(|| self.dial(to, address, version)).session.clone()
        };
        session.await
    }

    fn address(&self, of: ServerId, last_known: Option<SocketAddr>) -> Option<SocketAddr> {
        self.directory.member(of).map(|member| member.profile.rpc_address).or(last_known)
    }

    /// Whether the server's machine answers that nothing listens there.
    pub async fn is_refused_by(&self, server: ServerId, last_known: Option<SocketAddr>) -> bool {
        let Some(address) = self.address(server, last_known) else { return false };
        let dialled = self.dialer.dial(address).await;
        dialled.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }

    pub fn heard(&self, from: ServerId) {
        if let Some(link) = self.open.lock().get_mut(&from) {
            link.heard = Instant::now();
        }
    }

    /// The server has said that it knows `version`, so its session outlasts the change to that.
    pub fn knows(&self, server: ServerId, version: EntryVersion) {
        if let Some(link) = self.open.lock().get_mut(&server) {
            link.version = link.version.max(version);
        }
    }

    fn dial(&self, to: ServerId, address: SocketAddr, version: EntryVersion) -> Link {
        let (dialer, hello) =
            (self.dialer.clone(), self.identity.hello(Purpose::Raft, version, to));
        let session = async move {
            let connection = peer::dial(&*dialer, address, &hello).await?;
            Ok(Session::dialled(connection, Arc::new(NoService)))
        };
        Link { address, version, session: session.boxed().shared(), heard: Instant::now() }
    }
}
