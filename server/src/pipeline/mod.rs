//! The one way from a request to its endpoint, whether it came over RPC or HTTP.
//!
//! Every method of [`Call`] is in this module. A resource's own helpers are plain functions.

mod audit;
mod authenticate;
mod authorize;
mod denial;
mod endpoint;
mod forward;
mod gate;
mod grant;
mod page;
mod scan;
mod subject;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use drover_actors::Leader;
use drover_identity::Verified;
use drover_model::{Namespace, Permission, Timestamp};
use drover_rpc::{Answer, Empty, Error, ErrorKind, Options};
use drover_storage::{Applied, Command, EntryVersion, Precondition, State};
use parking_lot::Mutex;

pub use self::audit::AuditLog;
pub use self::authenticate::authenticate;
use self::authorize::Decision;
pub use self::endpoint::{AnsweredBy, Endpoint, Guarded, Reply};
use self::endpoint::{AnyReply, DynEndpoint, downcast};
pub use self::grant::Grant;
pub use self::page::{Listed, Page, age_token, name_token};
pub use self::scan::Scan;
pub(crate) use self::subject::subject;
pub use self::subject::{Scope, Subject, Subjects, subjects};
use crate::Core;

/// Who handed a request to this server. It decides how much further the request may travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A node, an operator or a program.
    Client,
    /// A server of another region. The request stays in this one.
    OtherRegion,
    /// A server of this region. The request stays here.
    Sibling,
}

/// A request on its way through.
pub struct Call<'a> {
    pub core: &'a Core,
    pub origin: Origin,
    /// Its region and namespace are never empty.
    pub options: Options,
    /// Where the connection came from, unless another server passed the call on.
    peer: Option<SocketAddr>,
    grant: Mutex<Option<Arc<Grant>>>,
    verified: OnceLock<Arc<Verified>>,
}

impl<'a> Call<'a> {
    pub fn new(core: &'a Core, origin: Origin, mut options: Options) -> Self {
        if options.region.is_empty() {
            options.region = core.config.region.clone();
        }
        if options.namespace.is_empty() {
            options.namespace = Namespace::DEFAULT.into();
        }
        Self {
            core,
            origin,
            options,
            peer: None,
            grant: Mutex::default(),
            verified: OnceLock::new(),
        }
    }

    /// Notes where the connection came from, unless a server has done so already.
    pub fn coming_from(mut self, address: Option<SocketAddr>) -> Self {
        if self.origin == Origin::Client {
            self.peer = address;
            let audited = address.filter(|_| self.core.audit.is_some());
            self.options.caller_address = audited.map(|address| address.to_string());
        }
        self
    }

    pub async fn run<E: Endpoint>(&self, args: &E) -> Reply<E> {
        downcast::<E>(self.route(args).await.map_err(|error| error.for_caller(E::IS_IDEMPOTENT)))
    }

    async fn route(&self, args: &dyn DynEndpoint) -> AnyReply {
        args.validate()?;
        // Do not forward this: the next server would see it come from a server, and allow it.
        if self.origin == Origin::Client && args.info().permission == Permission::Server {
            return self.answer_here(args).await;
        }
        if !self.is_for_this_region() {
            // A node's certificate is valid only in its own region, and the next server would see
            // this server's certificate in place of the node's.
            permit(args.info().permission != Permission::Client || !self.core.config.tls.rpc)?;
            return Box::pin(self.in_other_region(args)).await;
        }
        let is_answered_here = match args.info().answered_by {
            AnsweredBy::Leader => false,
            AnsweredBy::LeaderUnlessStale => {
                self.options.allow_stale && !self.is_catching_up() && !self.may_deny_wrongly(args)
            }
            AnsweredBy::AnyServer => true,
        };
        let mut reply = if is_answered_here {
            self.answer_here(args).await
        } else {
            self.on_leader(args).await
        };
        // Only the leader knows whether a node is ahead of just this server or of the cluster.
        if is_answered_here
            && args.info().permission == Permission::Client
            && reply.as_ref().is_err_and(|error| error.kind == ErrorKind::Behind)
            && self.core.remote_leader().is_some()
        {
            reply = Box::pin(self.on_leader(args)).await;
        }
        self.core.telemetry.calls.count(&reply);
        reply
    }

    pub fn is_for_this_region(&self) -> bool {
        self.options.region == self.core.config.region
    }

    /// Whether this server has no complete state yet, and knows a leader that has one.
    fn is_catching_up(&self) -> bool {
        !self.core.consensus.is_restored() && self.core.consensus.leader().is_some()
    }

    /// Whether this server would refuse a call that the leader may know to be good.
    fn may_deny_wrongly(&self, args: &dyn DynEndpoint) -> bool {
        self.leader_may_allow(&self.decide(args))
    }

    async fn answer_here(&self, args: &dyn DynEndpoint) -> AnyReply {
        let start = Instant::now();
        let Decision { grant, outcome } = self.confirm_denial(|| self.decide(args)).await?;
        let entry = audit::begin(self, args.info().name, &grant, outcome.is_ok())?;
        *self.grant.lock() = Some(grant.clone());
        let reply = match outcome {
            Ok(()) => args.answer(self).await,
            Err(refusal) => Err(self.explain_denial(args.info().name, &grant, refusal)),
        };
        // A routine call is not audited, unless its endpoint denies it.
        let is_refused = reply.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied);
        let entry = if is_refused && entry.is_blank() {
            audit::begin(self, args.info().name, &grant, false)?
        } else {
            entry
        };
        entry.note(&reply);
        self.core.telemetry.calls.answered(args.info().slot, start);
        reply
    }

    /// The leader's actors, for a method that the leader answers.
    pub fn leader(&self) -> Result<Arc<Leader>, Error> {
        self.core.leadership.current().ok_or_else(Error::no_leader)
    }

    pub async fn commit(&self, command: Command) -> Result<Applied, Error> {
        self.leader()?.commit(command).await
    }

    /// Makes a command depend on what its caller saw. An upgrade must not keep an operator from
    /// acting, so until every server can check that as it applies the command, the leader does now.
    pub fn guard(&self, command: Command, seen: Option<Precondition>) -> Result<Command, Error> {
        let (state, Some(seen)) = (self.state_before_commit(), seen) else { return Ok(command) };
        if state.version() >= EntryVersion::V2 {
            return Ok(Command::Guarded(seen, command.into()));
        }
        seen.check(&state).map(|()| command).map_err(|why| Error::new(ErrorKind::Conflict, why))
    }

    /// Commits a command for a method whose reply holds only the index.
    pub async fn write(&self, command: Command) -> Result<Answer<Empty>, Error> {
        Ok(Answer::at(self.commit(command).await?.index, Empty {}))
    }

    /// The call's token, if it is signed and valid. It is looked up once for the call.
    pub fn signed_token(&self, state: &State, now: Timestamp) -> Option<&Verified> {
        if let Some(known) = self.verified.get() {
            return known.holds(state, now).then_some(known);
        }
        let verified = self.core.keys.verify(state, &self.options.auth_token, now)?;
        Some(self.verified.get_or_init(|| verified))
    }
}

/// Denies the call unless it is `allowed`, for a check beyond the method's permission.
pub fn permit(allowed: bool) -> Result<(), Error> {
    if allowed { Ok(()) } else { Err(Error::denied()) }
}

/// Unwraps an argument that the caller has to give, or fails with the message `missing`.
pub fn required<T>(argument: Option<T>, missing: &str) -> Result<T, Error> {
    argument.ok_or_else(|| Error::invalid(missing))
}

/// Rejects the request as invalid, with the message `problem`, unless the condition `holds`.
pub fn require(holds: bool, problem: &str) -> Result<(), Error> {
    required(holds.then_some(()), problem)
}
