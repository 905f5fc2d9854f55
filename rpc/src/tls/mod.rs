//! Mutual TLS, in which a certificate's name says what its holder may be.

mod fault;
mod files;
mod https;
mod lifetime;
mod role;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use drover_model::{Region, TlsSettings};
use futures::future::BoxFuture;
use rustls::CommonState;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub use self::fault::CertificateFault;
use self::files::Files;
pub use self::https::{HttpsClient, HttpsError, https_trusting};
pub use self::lifetime::{CertificateFile, Lifetime, Validity};
pub use self::role::{Role, Roles};
use crate::{Connection, Dialer, Protocol, Tcp};

/// Long enough for a whole fleet's handshakes to queue on one server.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a caller who is refused has to read why.
const LINGER: Duration = Duration::from_secs(1);

/// An agent's certificates. Where TLS is off, it hands out plain connections.
#[derive(Clone)]
pub struct Tls {
    network: Arc<dyn Dialer>,
    rpc: Option<Arc<ArcSwap<Files>>>,
    http: Option<Arc<ArcSwap<Files>>>,
}

impl Default for Tls {
    fn default() -> Self {
        Self::off(Arc::new(Tcp))
    }
}

impl Tls {
    /// Plain connections, on any network.
    pub fn off(network: Arc<dyn Dialer>) -> Self {
        Self { network, rpc: None, http: None }
    }

    /// Fails unless the agent's own certificate has one of the `roles` in its region.
    pub fn load(settings: &TlsSettings, roles: &[Role], region: &Region) -> io::Result<Self> {
        if !settings.rpc && !settings.http {
            return Ok(Self::default());
        }
        let files = Files::load(settings)?;
        if settings.rpc && !roles.iter().any(|role| files.own.has(*role, Some(region))) {
            let unfit = |why| io::Error::other(format!("tls.cert_file: {why}"));
            roles
                .iter()
                .try_for_each(|role| files.own.require(*role, Some(region)))
                .map_err(unfit)?;
        }
        let files = Arc::new(ArcSwap::from_pointee(files));
        let (rpc, http) = (settings.rpc.then(|| files.clone()), settings.http.then_some(files));
        Ok(Self { rpc, http, ..Self::default() })
    }

    /// New connections use the certificates of `newer`. TLS stays on or off as it was.
    pub fn renew(&self, newer: &Self) {
        let current = self.rpc.as_ref().or(self.http.as_ref());
        if let Some((current, newer)) = current.zip(newer.rpc.as_ref().or(newer.http.as_ref())) {
            current.store(newer.load_full());
        }
    }

    /// The life of a certificate that is in use. `None` where TLS is off.
    pub fn lifetime(&self, file: CertificateFile) -> Option<Lifetime> {
        let files = self.rpc.as_ref().or(self.http.as_ref())?.load();
        Some(match file {
            CertificateFile::Own => files.own_lifetime.clone(),
            CertificateFile::Ca => files.ca_lifetime.clone(),
        })
    }

    /// Dials the servers of `region` or, for `None`, of any.
    pub fn dialer(&self, region: Option<&Region>) -> Arc<dyn Dialer> {
        match self.rpc.clone() {
            Some(files) => Arc::new(ToServers { files, region: region.cloned() }),
            None => self.network.clone(),
        }
    }

    /// Takes a connection to the RPC or gossip port, on which TLS follows a byte in plain text.
    /// It has no deadline of its own, and neither has [`Self::accept_http`].
    pub async fn accept(&self, mut stream: TcpStream) -> io::Result<(Connection, Roles)> {
        let mut first = [0];
        if stream.peek(&mut first).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let refused = |why| Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        match (self.rpc.as_ref().map(|files| files.load_full()), first[0] == Protocol::Tls as u8) {
            (Some(files), true) => {
                stream.read_u8().await?;
                let secured = handshake(&files.rpc, Tcp::accepted(stream)?).await?;
                let roles = roles_of(secured.get_ref().1, &files)?;
                Ok((Box::new(secured) as Connection, roles))
            }
            (Some(files), false) if !files.takes_plain_rpc => {
                refused("it does not use TLS; give it a tls block with rpc = true")
            }
            (None, true) => refused("it uses TLS, and tls.rpc is off here"),
            (_, false) => Ok((Tcp::accepted(stream)?, Roles::Unchecked)),
        }
    }

    pub fn secures_http(&self) -> bool {
        self.http.is_some()
    }

    pub async fn accept_http(&self, stream: TcpStream) -> io::Result<Connection> {
        let connection = Tcp::prepare(stream)?;
        let Some(files) = &self.http else { return Ok(connection) };
        Ok(Box::new(handshake(&files.load_full().http, connection).await?))
    }

    /// Starts TLS on a connection to the HTTP port of a node in `region`.
    pub async fn connect_to_node(
        &self,
        stream: TcpStream,
        region: &Region,
    ) -> io::Result<Connection> {
        let off = || io::Error::new(io::ErrorKind::Unsupported, "it uses TLS, which is off here");
        let files = self.http.as_ref().or(self.rpc.as_ref()).ok_or_else(off)?.load_full();
        let handshake = files.connector.connect(stream.peer_addr()?.ip().into(), stream);
        let secured = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
        let roles = roles_of(secured.get_ref().1, &files)?;
        // An agent that is a server too has a server's certificate.
        if !roles.has(Role::Server, Some(region)) {
            roles.require(Role::Client, Some(region)).map_err(io::Error::other)?;
        }
        Ok(Box::new(secured))
    }
}

/// A failed handshake, which an operator should hear of, is `PermissionDenied`. A caller that went
/// away is not.
async fn handshake(acceptor: &TlsAcceptor, io: Connection) -> io::Result<TlsStream<Connection>> {
    let (error, mut io) = match acceptor.accept(io).into_fallible().await {
        Ok(secured) => return Ok(secured),
        Err((error, _)) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
        Err(failed) => failed,
    };
    // Closing with its request unread would reset the connection, and lose the alert that says why.
    let _ = timeout(LINGER, tokio::io::copy(&mut io, &mut tokio::io::sink())).await;
    let why = CertificateFault::describe(&error);
    Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
}

fn roles_of(session: &CommonState, files: &Files) -> io::Result<Roles> {
    let certificate = session.peer_certificates().and_then(<[_]>::first);
    Ok(Roles::of(certificate.ok_or(io::ErrorKind::PermissionDenied)?, files.strict))
}

struct ToServers {
    files: Arc<ArcSwap<Files>>,
    region: Option<Region>,
}

impl Dialer for ToServers {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Connection>> {
        let (files, region) = (self.files.load_full(), self.region.clone());
        Box::pin(async move {
            let mut connection = Tcp.dial(address).await?;
            Protocol::Tls.write(&mut connection).await?;
            let handshake = files.connector.connect(address.ip().into(), connection);
            let secured = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
            let roles = roles_of(secured.get_ref().1, &files)?;
            roles.require(Role::Server, region.as_ref()).map_err(io::Error::other)?;
            Ok(Box::new(secured) as Connection)
        })
    }
}
