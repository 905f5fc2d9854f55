//! Takes a request to the leader, or to another region.

use std::time::Duration;

use drover_model::ServerId;
use drover_rpc::{Error, ErrorKind, Kind, NoPath, Options, Session};
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::endpoint::{AnyReply, DynEndpoint, MethodInfo, downcast};
use super::{Call, Endpoint, Origin, Reply};

/// How long a call is held for want of a leader. An election takes a third of it.
const MAX_HOLD: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long a deposed leader has to say what became of a write.
const DEPOSED_GRACE: Duration = Duration::from_secs(1);
/// How long another server may take to answer, beyond the time that the call asks to block.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

impl Call<'_> {
    pub(super) async fn on_leader(&self, args: &dyn DynEndpoint) -> AnyReply {
        // The server that forwarded the call retries it, and knows better where to try next.
        if self.origin == Origin::Sibling {
            self.leader()?;
            return self.answer_here(args).await;
        }
        let mut held_until = None;
        loop {
            let result = match self.core.remote_leader() {
                Some(id) => Box::pin(self.forward_to(id, args)).await,
                _ if self.leader().is_ok() => self.answer_here(args).await,
                _ => Err(Error::no_leader()),
            };
            match result {
                Err(error) if may_repeat(args.info(), &error) => {
                    let deadline = *held_until.get_or_insert_with(|| Instant::now() + self.hold());
                    timeout_at(deadline, sleep(RETRY_PAUSE)).await.map_err(|_| error)?;
                }
                result => return result,
            }
        }
    }

    /// Connects to the server that a stream is forwarded to, or returns `None` if this server
    /// answers it. A stream cannot be retried, so the choice is made before it starts.
    pub async fn next_server(&self, needs_leader: bool) -> Result<Option<Session>, Error> {
        if !self.is_for_this_region() {
            return self.region_session().await.map(Some);
        }
        let (core, deadline) = (self.core, Instant::now() + self.hold());
        while needs_leader && self.leader().is_err() {
            let leader = core.remote_leader().filter(|_| self.origin != Origin::Sibling);
            if let Some(leader) = leader.and_then(|id| core.network.directory.member(id))
                && let Ok(session) = core.network.session(&leader.profile).await
            {
                return Ok(Some(session));
            }
            timeout_at(deadline, sleep(RETRY_PAUSE)).await.map_err(|_| Error::no_leader())?;
        }
        Ok(None)
    }

    /// How long the call may wait for a server that can answer it.
    pub(super) fn hold(&self) -> Duration {
        self.longest_wait().min(MAX_HOLD)
    }

    async fn forward_to(&self, leader: ServerId, args: &dyn DynEndpoint) -> AnyReply {
        let member = self.core.network.directory.member(leader).ok_or_else(Error::no_leader)?;
        let replaced = || self.core.consensus.leader_is(|now| now != Some(leader));
        let session = tokio::select! {
            session = self.core.network.session(&member.profile) => session?,
            () = replaced() => return Err(Error::no_leader()),
        };
        let deposed = async {
            replaced().await;
            if args.info().kind == Kind::Write {
                sleep(DEPOSED_GRACE).await;
            }
        };
        tokio::select! {
            result = self.send(session, args) => result,
            () = deposed => Err(Error::outcome_unknown("the leader changed")),
        }
    }

    pub(super) async fn in_other_region(&self, args: &dyn DynEndpoint) -> AnyReply {
        self.send(self.region_session().await?, args).await
    }

    /// Whether this region copies its ACLs and namespaces from another.
    pub fn is_replica(&self) -> bool {
        self.core.config.authority().is_some()
    }

    /// Sends a change to the region that the others copy it from.
    pub async fn in_authoritative_region<E: Endpoint>(&self, args: &E) -> Reply<E> {
        let region = self.core.config.authority().filter(|_| !self.options.redirected);
        let region =
            region.ok_or_else(|| Error::failed("regions differ on authoritative_region"))?;
        let options = Options { region: region.clone(), redirected: true, ..self.options.clone() };
        let call = Call::new(self.core, Origin::Client, options);
        downcast::<E>(Box::pin(call.in_other_region(args)).await)
    }

    /// A connection to any server of the region that the call names.
    pub async fn region_session(&self) -> Result<Session, Error> {
        let region = &self.options.region;
        let mut session = Err(Error::failed(format_args!("{} {:?}", NoPath::Region, &**region)));
        if self.origin == Origin::Client {
            let mut servers = self.core.network.directory.live_servers(region);
            servers.shuffle(&mut rand::rng());
            while let (Err(_), Some(server)) = (&session, servers.pop()) {
                session = self.core.network.session(&server).await;
            }
        }
        session
    }

    async fn send(&self, session: Session, args: &dyn DynEndpoint) -> AnyReply {
        let MethodInfo { name, kind, decode_reply, .. } = *args.info();
        let blocks = kind == Kind::Read && self.options.min_query_index > 0;
        let blocking = if blocks { self.longest_wait() * 2 } else { Duration::ZERO };
        let request = args.encode(&self.options);
        let reply = session.call_decoding(name, &request, &self.options, decode_reply);
        match timeout(blocking + REPLY_TIMEOUT, reply).await {
            Ok(Err(error)) if error.is_connection_failure() => {
                Err(Error::outcome_unknown("the connection to the next server was lost"))
            }
            Ok(result) => result,
            Err(_) => Err(Error::outcome_unknown("the next server did not answer")),
        }
    }
}

/// A write is repeated only if it is known to have done nothing, or if doing it twice is harmless.
fn may_repeat(method: &MethodInfo, error: &Error) -> bool {
    error.kind == ErrorKind::Unavailable
        || (error.kind == ErrorKind::Interrupted && method.is_idempotent)
}
