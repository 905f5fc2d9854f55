//! Takes a request to the leader, or to another region.

use std::time::Duration;

use drover_model::ServerId;
use drover_rpc::{Error, ErrorKind, Kind, Options, Session};
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::dyn_endpoint::{AnyReply, Errand, Facts, typed};
use super::{Call, Endpoint, Origin, Reply};

/// How long a call is held for want of a leader. An election takes a third of it.
const HOLD: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long a deposed leader has to say what became of a write.
const LAST_WORD: Duration = Duration::from_secs(1);
/// How long another server may take to answer, beyond the time that the call asks to block.
const PATIENCE: Duration = Duration::from_secs(30);

impl Call<'_> {
    pub(super) async fn on_leader(&self, args: &dyn Errand) -> AnyReply {
        // The sender holds the call, and knows better where to try next.
        if self.origin == Origin::Sibling {
            self.leader()?;
            return self.here(args).await;
        }
        let mut held_until = None;
        loop {
            let result = match self.core.consensus.leader() {
                Some(id) if id != self.core.identity.id => Box::pin(self.through(id, args)).await,
                _ if self.leader().is_ok() => self.here(args).await,
                _ => Err(Error::no_leader()),
            };
            match result {
                Err(error) if may_repeat(args.facts(), &error) => {
                    let deadline = *held_until.get_or_insert_with(|| Instant::now() + self.hold());
                    timeout_at(deadline, sleep(RETRY_PAUSE)).await.map_err(|_| error)?;
                }
                result => return result,
            }
        }
    }

    /// For a stream, which cannot be tried twice: a connection to the server that it goes on to, or
    /// `None` if this one answers it.
    pub async fn next_server(&self, needs_leader: bool) -> Result<Option<Session>, Error> {
        if !self.is_for_this_region() {
            return self.region_session().await.map(Some);
        }
        let (core, deadline) = (self.core, Instant::now() + self.hold());
        while needs_leader && self.leader().is_err() {
            let may_go_on = |id: &_| *id != core.identity.id && self.origin != Origin::Sibling;
            let leader = core.consensus.leader().filter(may_go_on);
            if let Some(leader) = leader.and_then(|id| core.directory.member(id))
                && let Ok(session) = core.peers.session(&leader.profile).await
            {
                return Ok(Some(session));
            }
            timeout_at(deadline, sleep(RETRY_PAUSE)).await.map_err(|_| Error::no_leader())?;
        }
        Ok(None)
    }

    /// How long the call may wait for a server that can answer it.
    pub(super) fn hold(&self) -> Duration {
        self.longest_wait().min(HOLD)
    }

    async fn through(&self, leader: ServerId, args: &dyn Errand) -> AnyReply {
        let member = self.core.directory.member(leader).ok_or_else(Error::no_leader)?;
        let replaced = || self.core.consensus.leader_is(|now| now != Some(leader));
        let session = tokio::select! {
            session = self.core.peers.session(&member.profile) => session?,
            () = replaced() => return Err(Error::no_leader()),
        };
        let deposed = async {
            replaced().await;
            if args.facts().kind == Kind::Write {
                sleep(LAST_WORD).await;
            }
        };
        tokio::select! {
            result = self.send(session, args) => result,
            () = deposed => Err(Error::outcome_unknown("the leader changed")),
        }
    }

    pub(super) async fn in_other_region(&self, args: &dyn Errand) -> AnyReply {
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
        typed::<E>(Box::pin(call.in_other_region(args)).await)
    }

    /// A connection to any server of the region that the call names.
    pub async fn region_session(&self) -> Result<Session, Error> {
        let region = &self.options.region;
        let mut session = Err(Error::failed(format_args!("No path to region {:?}", &**region)));
        if self.origin == Origin::Client {
            let mut servers = self.core.directory.live_servers(region);
            servers.shuffle(&mut rand::rng());
            while let (Err(_), Some(server)) = (&session, servers.pop()) {
                session = self.core.peers.session(&server).await;
            }
        }
        session
    }

    async fn send(&self, session: Session, args: &dyn Errand) -> AnyReply {
        let Facts { name, kind, decode_reply, .. } = *args.facts();
        let blocks = kind == Kind::Read && self.options.min_query_index > 0;
        let blocking = if blocks { self.longest_wait() * 2 } else { Duration::ZERO };
        let request = args.encode(&self.options);
        let reply = session.call_decoding(name, &request, &self.options, decode_reply);
        match timeout(blocking + PATIENCE, reply).await {
            Ok(Err(error)) if error.is_connection_failure() => {
                Err(Error::outcome_unknown("the connection to the next server was lost"))
            }
            Ok(result) => result,
            Err(_) => Err(Error::outcome_unknown("the next server did not answer")),
        }
    }
}

/// A write is repeated only if it is known to have done nothing, or if doing it twice is harmless.
fn may_repeat(method: &Facts, error: &Error) -> bool {
    error.kind == ErrorKind::Unavailable
        || (error.kind == ErrorKind::Interrupted && method.is_idempotent)
}
