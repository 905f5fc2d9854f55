//! A node's one connection, which moves to another server when it fails.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drover_rpc::{Body, Error, ErrorKind, NoService, Protocol, Session, Tcp};
use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use serde::de::DeserializeOwned;
use tokio::net::TcpSocket;

use super::messages::{self, Lease};

/// The longest pause before a failed call is made again.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Link {
    from: Ipv4Addr,
    servers: Mutex<Vec<SocketAddr>>,
    session: tokio::sync::Mutex<Option<Session>>,
    credentials: Mutex<Body>,
}

impl Link {
    pub fn new(from: Ipv4Addr, servers: Vec<SocketAddr>) -> Self {
        let credentials = Mutex::new(messages::credentials(""));
        Self { from, servers: Mutex::new(servers), session: Default::default(), credentials }
    }

    /// Tries until a server answers. Scenarios bound their own waits.
    pub async fn call<T: DeserializeOwned>(&self, method: &str, args: Body) -> T {
        loop {
            let request = args.clone().merged(&self.credentials.lock());
            match async { self.session().await?.relay(method, &request).await }.await {
                Ok(reply) => return reply.decode_exact().expect("a reply in Nomad's form"),
                Err(error) => {
                    let is_final = matches!(error.kind, ErrorKind::Denied | ErrorKind::Invalid);
                    assert!(!is_final, "{method}: {error}");
                }
            }
            tokio::time::sleep(RETRY_PAUSE.mul_f64(rand::random())).await;
        }
    }

    /// Takes the servers, and any new identity, from a heartbeat's reply.
    pub fn heed(&self, lease: &Lease) {
        let servers = lease.servers.iter().map(|it| it.address.parse().expect("an address"));
        *self.servers.lock() = servers.collect();
        if let Some(identity) = &lease.signed_identity {
            *self.credentials.lock() = messages::credentials(identity);
        }
    }

    pub async fn hang_up(&self) {
        self.session.lock().await.take().inspect(Session::close);
    }

    async fn session(&self) -> Result<Session, Error> {
        let mut open = self.session.lock().await;
        if let Some(session) = open.as_ref().filter(|session| !session.is_closed()) {
            return Ok(session.clone());
        }
        let server = *self.servers.lock().choose(&mut rand::rng()).expect("a server");
        let socket = TcpSocket::new_v4()?;
        socket.bind((self.from, 0).into())?;
        let mut connection = Tcp::prepare(socket.connect(server).await?)?;
        Protocol::Multiplexed.write(&mut connection).await?;
        Ok(open.insert(Session::dialled(connection, Arc::new(NoService))).clone())
    }
}
