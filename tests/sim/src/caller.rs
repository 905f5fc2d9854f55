//! A client's connection, which moves from server to server.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_rpc::{Answer, Body, Error, ErrorKind, Kind, Meta, Method, Options, Session, Wire};
use rand::seq::IndexedRandom;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::checks::{Check, require};
use crate::server::RPC_PORT;
use crate::storage::Plugin;
use crate::world::{Harm, Impairment, Network, now};

/// Longer than a server holds a call, so that its own verdict is heard.
const PATIENCE: Duration = Duration::from_secs(7);
/// One success in this many is followed by a move, as when a client rebalances.
const MOVES_AFTER: u32 = 25;
/// A stock client repeats any call whose error contains this text, for that long.
const REPEATED_ERROR: &str = "No cluster leader";
const REPEATS_FOR: Duration = Duration::from_secs(5);
const REPEAT_PAUSE: Duration = Duration::from_millis(300);

pub struct Caller {
    pub ip: IpAddr,
    network: Network,
    session: Mutex<Option<Session>>,
}

impl Caller {
    pub fn new(ip: IpAddr, network: &Network) -> Self {
        Self { ip, network: network.clone(), session: Mutex::default() }
    }

    /// Tries once. Unlike [`Session::call`], it does not shield its caller from an old reply.
    pub async fn call<M: Method>(
        &self,
        options: &Options,
        args: &M,
    ) -> Result<Answer<M::Reply>, Error> {
        let (session, request) = (self.session().await?, args.encode(options));
        let limit = PATIENCE + options.max_query_time.to_std();
        let reply = timeout(limit, session.relay(M::NAME, &request)).await;
        let reply = reply.unwrap_or_else(|_| Err(Error::new(ErrorKind::Interrupted, "no answer")));
        if reply.is_err() || rand::random_ratio(1, MOVES_AFTER) {
            self.leave(session, limit).await;
        }
        let reply =
            reply.inspect_err(|error| tracing::debug!(ip = %self.ip, method = M::NAME, %error))?;
        let meta: Meta = reply.decode().expect("a readable reply");
        let (asked, got) = (options.min_query_index, meta.index);
        require!(
            M::KIND != Kind::Read || got >= asked,
            Check::IndexesRise,
            "{} asked for {asked} and was answered at {got}",
            M::NAME
        );
        Ok(Answer { meta, value: reply.decode().expect("a readable reply") })
    }

    /// As a stock client makes its own calls, and those that come through its HTTP port.
    pub async fn call_as_client<M: Method>(
        &self,
        options: &Options,
        args: &M,
    ) -> Result<Answer<M::Reply>, Error> {
        let deadline = now() + REPEATS_FOR;
        loop {
            match self.call(options, args).await {
                Err(error) if error.message.contains(REPEATED_ERROR) && now() < deadline => {
                    dawdle(REPEAT_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn stream(&self, method: &str) -> Result<Wire, Error> {
        self.session().await?.stream(method, &Body::encode(&Options::default())).await
    }

    /// From the servers that are running now.
    pub fn cut_off(&self, until: Duration) {
        let servers = self.network.listening_on(RPC_PORT);
        let (near, far) = (vec![self.ip], Vec::from_iter(servers.iter().map(|at| at.ip())));
        for (from, to) in [(near.clone(), far.clone()), (far, near)] {
            self.network.impair(Impairment { from, to, harm: Harm::Loss(1.0), until });
        }
    }

    /// Calls that are under way get time to end.
    async fn leave(&self, session: Session, grace: Duration) {
        if self.session.lock().await.take_if(|open| open.is(&session)).is_some() {
            tokio::spawn(async move {
                tokio::time::sleep(grace).await;
                session.close();
            });
        }
    }

    async fn session(&self) -> Result<Session, Error> {
        let mut open = self.session.lock().await;
        if let Some(session) = open.as_ref().filter(|session| !session.is_closed()) {
            return Ok(session.clone());
        }
        let servers = self.network.listening_on(RPC_PORT);
        let server = *servers.choose(&mut rand::rng()).ok_or_else(Error::no_leader)?;
        let dialer = self.network.dialer(self.ip);
        let connect = Session::connect(&*dialer, server, Arc::new(Plugin));
        let session = timeout(Duration::from_secs(1), connect).await;
        Ok(open.insert(session.map_err(|_| Error::no_leader())??).clone())
    }
}

/// Sleeps for up to `most`.
pub async fn dawdle(most: Duration) {
    tokio::time::sleep(most.mul_f64(rand::random())).await;
}
