//! Keeps one connection to a server, and fails over to the next.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drover_rpc::{Answer, Body, Dialer, Error, ErrorKind, Method, Options, Service, Session, Wire};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use tokio::sync::Notify;
use tokio::time::timeout;

/// How long a call that does not block may take before another server is tried.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 4647;
/// Short, so that several dead servers can be passed over within a heartbeat's grace.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

/// Opens a session on which the worker's endpoints answer the server's calls.
type Connect = dyn Fn(SocketAddr) -> BoxFuture<'static, Result<Session, Error>> + Send + Sync;

pub struct Servers {
    dialer: Arc<dyn Dialer>,
    /// Cleared when the worker stops, because the endpoints hold a reference back to this.
    connect: Mutex<Option<Arc<Connect>>>,
    list: Mutex<ServerList>,
    session: Mutex<Option<Session>>,
    /// Where the latest session leads.
    address: Mutex<Option<SocketAddr>>,
    /// The untried addresses of the current server's name. The lock is held while connecting, so
    /// that callers who arrive meanwhile share the connection.
    untried: tokio::sync::Mutex<Vec<SocketAddr>>,
    all_failed: Notify,
}

impl Servers {
    pub fn new(mut configured: Vec<String>, dialer: Arc<dyn Dialer>) -> Self {
        // Nodes with one configuration should not all choose the same server.
        configured.shuffle(&mut rand::rng());
        Self {
            dialer,
            connect: Mutex::default(),
            list: Mutex::new(ServerList::new(&configured)),
            session: Mutex::default(),
            address: Mutex::default(),
            untried: tokio::sync::Mutex::default(),
            all_failed: Notify::new(),
        }
    }

    /// Allows connections, with `endpoints` to answer the calls that servers make on them.
    pub fn open(&self, endpoints: impl Service) {
        let (dialer, endpoints) = (self.dialer.clone(), Arc::new(endpoints));
        *self.connect.lock() = Some(Arc::new(move |address| {
            let (dialer, endpoints) = (dialer.clone(), endpoints.clone());
            Box::pin(async move { Session::connect(&*dialer, address, endpoints).await })
        }));
    }

    /// Tries once. After any failure, the next call goes to another server.
    pub async fn call<M: Method>(
        &self,
        options: &Options,
        args: &M,
        limit: Duration,
    ) -> Result<Answer<M::Reply>, Error> {
        self.try_once(options, args, limit, |_| true).await
    }

    /// Like `call`, for a call on behalf of one job. A refusal may be that job's fault, so it does
    /// not cause a failover.
    pub async fn call_for_task<M: Method>(
        &self,
        options: &Options,
        args: &M,
        limit: Duration,
    ) -> Result<Answer<M::Reply>, Error> {
        self.try_once(options, args, limit, |kind| kind == ErrorKind::Unavailable).await
    }

    async fn try_once<M: Method>(
        &self,
        options: &Options,
        args: &M,
        limit: Duration,
        blames_server: fn(ErrorKind) -> bool,
    ) -> Result<Answer<M::Reply>, Error> {
        let session = self.session().await?;
        let interrupted = |why| Err(Error::new(ErrorKind::Interrupted, why));
        let result = tokio::select! {
            biased;
            result = session.call(options, args) => result,
            () = session.closed() => interrupted("the connection closed"),
            () = tokio::time::sleep(limit) => interrupted("the server did not answer in time"),
        };
        match result.as_ref().map_err(|error| error.kind) {
            Err(ErrorKind::Interrupted) => session.close(),
            Err(kind) if blames_server(kind) => self.fail_over(&session),
            _ => self.list.lock().failures = 0,
        }
        result.map_err(|error| session.refusal().unwrap_or(error))
    }

    /// Starts a stream to the current server, apart from the connection that carries heartbeats.
    pub async fn dial_stream(&self, method: &str, request: &Body) -> Result<Wire, Error> {
        self.session().await?;
        let address = self.address.lock().ok_or(Error::unavailable("no servers are known"))?;
        let opened = drover_rpc::dial_stream(&*self.dialer, address, method, request);
        let late = |_| Error::unavailable(format_args!("cannot reach {address}: timed out"));
        timeout(CALL_TIMEOUT, opened).await.map_err(late)?
    }

    /// Fails over because the current server gave a stale answer.
    pub fn switch_server(&self) {
        let session = self.session.lock().clone();
        session.inspect(|session| self.fail_over(session));
    }

    /// A sole server keeps its connection, which may be carrying logs.
    fn fail_over(&self, session: &Session) {
        if self.list.lock().has_choice() {
            session.close();
        }
    }

    pub fn close(&self) {
        self.connect.lock().take();
        self.session.lock().take().inspect(Session::close);
    }

    pub fn update(&self, mut addresses: Vec<String>) {
        addresses.shuffle(&mut rand::rng());
        self.list.lock().update(&addresses);
    }

    /// Adds the servers that discovery has found, in place of those that it found before.
    pub fn offer(&self, mut addresses: Vec<String>) {
        addresses.shuffle(&mut rand::rng());
        self.list.lock().offer(&addresses);
    }

    /// Resolves when every server has had a turn since one last answered.
    pub async fn all_failed(&self) {
        self.all_failed.notified().await;
    }

    pub fn known(&self) -> Vec<String> {
        self.list.lock().known()
    }

    async fn session(&self) -> Result<Session, Error> {
        let mut untried = self.untried.lock().await;
        if let Some(session) = self.session.lock().clone().filter(|open| !open.is_closed()) {
            return Ok(session);
        }
        if untried.is_empty() {
            if self.list.lock().is_exhausted() {
                self.all_failed.notify_one();
            }
            let next = self.list.lock().next();
            *untried = resolve(&next.ok_or(Error::unavailable("no servers are known"))?).await?;
        }
        let address = untried.pop().ok_or(Error::unavailable("a server's name has no address"))?;
        let connect = self.connect.lock().clone();
        let connect = connect.ok_or(Error::unavailable("the worker is stopping"))?;

        let late = |_| Error::unavailable(format_args!("cannot reach {address}: timed out"));
        let session = timeout(CONNECT_TIMEOUT, connect(address)).await.map_err(late)??;
        tracing::debug!(%address, "connected to a server");
        *self.session.lock() = Some(session.clone());
        *self.address.lock() = Some(address);
        // The worker may have stopped meanwhile.
        if self.connect.lock().is_none() {
            session.close();
        }
        Ok(session)
    }
}

async fn resolve(server: &str) -> Result<Vec<SocketAddr>, Error> {
    let found = timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host(server)).await;
    let unknown = |error| Error::unavailable(format_args!("cannot resolve {server}: {error}"));
    let mut addresses: Vec<_> =
        found.unwrap_or_else(|late| Err(late.into())).map_err(unknown)?.collect();
    addresses.shuffle(&mut rand::rng());
    Ok(addresses)
}

/// The order in which servers are tried. The configured ones stay in it, because all that the
/// cluster named may have been replaced while this node was cut off.
#[derive(Default)]
struct ServerList {
    configured: Vec<String>,
    learned: Vec<String>,
    discovered: Vec<String>,
    /// How many turns have been taken since a server last answered.
    failures: usize,
    /// The one that was tried longest ago is in front.
    turns: VecDeque<String>,
}

impl ServerList {
    fn new(configured: &[String]) -> Self {
        let configured = configured.iter().map(|server| with_port(server)).collect();
        let mut list = Self { configured, ..Self::default() };
        list.arrange();
        list
    }

    fn update(&mut self, addresses: &[String]) {
        if !addresses.is_empty() {
            self.learned = addresses.iter().map(|server| with_port(server)).collect();
            self.arrange();
        }
    }

    fn offer(&mut self, addresses: &[String]) {
        if !addresses.is_empty() {
            self.discovered = addresses.iter().map(|server| with_port(server)).collect();
            self.arrange();
        }
    }

    fn is_exhausted(&self) -> bool {
        self.failures >= self.turns.len()
    }

    fn arrange(&mut self) {
        let all = [&self.learned[..], &self.discovered, &self.configured].concat();
        self.turns.retain(|server| all.contains(server));
        for server in all.iter().rev() {
            if !self.turns.contains(server) {
                self.turns.push_front(server.clone());
            }
        }
    }

    fn next(&mut self) -> Option<String> {
        let server = self.turns.pop_front()?;
        self.turns.push_back(server.clone());
        self.failures += 1;
        Some(server)
    }

    /// Until a server has listed its peers, one name may stand for several.
    fn has_choice(&self) -> bool {
        self.turns.len() > 1 || self.turns.iter().any(|only| only.parse::<SocketAddr>().is_err())
    }

    fn known(&self) -> Vec<String> {
        let mut known =
            if self.learned.is_empty() { &self.configured } else { &self.learned }.clone();
        known.sort();
        known
    }
}

fn with_port(server: &str) -> String {
    match server.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, DEFAULT_PORT).to_string(),
        Err(_) if server.contains(':') => server.to_owned(),
        Err(_) => format!("{server}:{DEFAULT_PORT}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional() {
        for (given, expected) in [
            ("10.0.0.1", "10.0.0.1:4647"),
            ("10.0.0.1:1", "10.0.0.1:1"),
            ("::1", "[::1]:4647"),
            ("[::1]", "[::1]:4647"),
            ("[::1]:1", "[::1]:1"),
            ("servers.test", "servers.test:4647"),
            ("servers.test:1", "servers.test:1"),
        ] {
            assert_eq!(with_port(given), expected);
        }
    }

    #[test]
    fn discovery_is_due_once_every_server_has_failed_and_its_finds_go_first() {
        assert!(ServerList::new(&[]).is_exhausted());
        let mut list = ServerList::new(&["seed:1".to_owned()]);
        assert!(!list.is_exhausted());
        list.next();
        assert!(list.is_exhausted());
        list.offer(&["old".to_owned()]);
        list.offer(&["new".to_owned()]);
        list.offer(&[]);
        assert_eq!(list.turns, ["new:4647", "seed:1"]);
    }

    #[test]
    fn learned_servers_replace_each_other_and_configured_ones_stay() {
        let names = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let mut list = ServerList::new(&names("seed:1"));
        list.update(&names("a:1 b:1"));
        assert_eq!(list.next().unwrap(), "a:1");
        list.update(&names("a:1 c:1"));
        list.update(&[]);
        let order: Vec<_> = (0..4).filter_map(|_| list.next()).collect();
        assert_eq!(order, names("c:1 seed:1 a:1 c:1"));
        assert_eq!(list.known(), names("a:1 c:1"));
    }
}
