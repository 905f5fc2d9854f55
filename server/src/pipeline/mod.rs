//! The one way from a request to its endpoint, whether it came over RPC or HTTP.

mod authenticate;
mod authorize;
mod dyn_endpoint;
mod forward;
mod gate;
mod grant;
pub mod page;
mod peers;
pub mod scan;
mod subject;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use drover_actors::{
    Consensus, Directory, Identity, Leader, Leadership, Members, RootKeys, Vault, Verified,
};
use drover_config::AgentConfig;
use drover_gossip::Profile;
use drover_model::{Caller, Namespace, NodeId, NodeSecret, Permission};
use drover_rpc::tls::Tls;
use drover_rpc::{Answer, Error, ErrorKind, Kind, Method, Options};
use drover_storage::State;
use parking_lot::Mutex;

use self::authorize::Verdict;
pub use self::authorize::permit;
use self::dyn_endpoint::{AnyReply, Errand, typed};
pub use self::grant::Pass;
pub use self::peers::Peers;
pub use self::subject::{Names, Subject};
use crate::WorkerStats;
use crate::audit::AuditLog;
use crate::events::Streams;
use crate::intake::Intake;
use crate::metrics::Telemetry;
use crate::relay::Connections;

/// All that a request may need of its server.
pub struct Core {
    pub config: Arc<AgentConfig>,
    pub profile: Profile,
    pub identity: Arc<Identity>,
    pub consensus: Consensus,
    pub directory: Directory,
    pub members: Members,
    pub leadership: Leadership,
    pub tls: Tls,
    pub keys: RootKeys,
    /// `None` unless this server has a token for it.
    pub vault: Option<Vault>,
    pub peers: Peers,
    pub connections: Arc<Connections>,
    pub audit: Option<AuditLog>,
    pub streams: Streams,
    pub intake: Intake,
    pub telemetry: Telemetry,
    pub worker: Option<WorkerStats>,
}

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

/// Which server of the named region answers a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnsweredBy {
    Leader,
    LeaderUnlessStale,
    AnyServer,
}

/// A method's entry in the table of [`crate::resources`].
pub trait Guarded {
    const PERMISSION: Permission;
    /// Its place in that table, and so among the timers.
    const SLOT: usize;

    fn subjects(&self) -> Vec<Subject>;
}

pub type Reply<M> = Result<Answer<<M as Method>::Reply>, Error>;

/// What a method does, once it has reached the server that answers it.
pub trait Endpoint: Method + Guarded {
    const ANSWERED_BY: AnsweredBy = match Self::KIND {
        Kind::Write => AnsweredBy::Leader,
        Kind::Read => AnsweredBy::LeaderUnlessStale,
        Kind::Status => AnsweredBy::AnyServer,
    };

    /// Whether a call that may have taken effect can be made again without harm.
    const IS_IDEMPOTENT: bool = !matches!(Self::KIND, Kind::Write);

    /// It is called again after an error of the kind that says that nothing was done.
    fn answer(&self, call: &Call<'_>) -> impl Future<Output = Reply<Self>> + Send;

    /// The node that claims to be calling, so that its connection can carry calls back to it.
    fn speaker(&self, _: &Options) -> Option<(NodeId, NodeSecret)> {
        None
    }

    /// Checks what needs no state, so that even a caller who is refused learns of a mistake.
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }

    /// What a stock client is sent for a call that failed. Its HTTP port answers 500 unless the
    /// text has a status, which the calls that it makes for itself do not need.
    fn failure(error: Error) -> Reply<Self> {
        let has_status = matches!(error.kind, ErrorKind::Invalid | ErrorKind::Unsupported);
        Err(if has_status && Self::PERMISSION != Permission::Client {
            error.coded()
        } else {
            error
        })
    }

    /// How many rows a reply has, for a list that can be very long.
    fn length(_: &Self::Reply) -> usize {
        0
    }

    /// Has the last word on a caller who lacks the permission.
    fn appeal(&self, _: &Call<'_>, _: &Caller, _: &State) -> Result<(), Error> {
        Err(Error::denied())
    }
}

/// A request on its way through.
pub struct Call<'a> {
    pub core: &'a Core,
    pub origin: Origin,
    /// Its region and namespace are never empty.
    pub options: Options,
    pass: Mutex<Option<Arc<Pass>>>,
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
        Self { core, origin, options, pass: Mutex::default(), verified: OnceLock::new() }
    }

    /// Notes where the connection came from, unless a server has done so already.
    pub fn coming_from(mut self, address: Option<SocketAddr>) -> Self {
        if self.origin == Origin::Client {
            let audited = address.filter(|_| self.core.audit.is_some());
            self.options.caller_address = audited.map(|address| address.to_string());
        }
        self
    }

    pub async fn run<E: Endpoint>(&self, args: &E) -> Reply<E> {
        typed::<E>(self.carry(args).await.map_err(|error| error.for_caller(E::IS_IDEMPOTENT)))
    }

    async fn carry(&self, args: &dyn Errand) -> AnyReply {
        args.validate()?;
        // Passed on, it would come from a server, which is all that this permission asks for.
        if self.origin == Origin::Client && args.facts().permission == Permission::Server {
            return self.here(args).await;
        }
        if !self.is_for_this_region() {
            // A node's certificate is for its own region, and the next server sees only ours.
            permit(args.facts().permission != Permission::Client || !self.core.config.tls.rpc)?;
            return Box::pin(self.in_other_region(args)).await;
        }
        let any_will_do = match args.facts().answered_by {
            AnsweredBy::Leader => false,
            AnsweredBy::LeaderUnlessStale => {
                self.options.allow_stale && !self.is_catching_up() && !self.is_in_doubt(args)
            }
            AnsweredBy::AnyServer => true,
        };
        let mut reply =
            if any_will_do { self.here(args).await } else { self.on_leader(args).await };
        // Only the leader can tell a node that is ahead of this server from one that is ahead of all.
        if any_will_do
            && args.facts().permission == Permission::Client
            && reply.as_ref().is_err_and(|error| error.kind == ErrorKind::Behind)
            && self.core.consensus.leader().is_some_and(|id| id != self.core.identity.id)
        {
            reply = Box::pin(self.on_leader(args)).await;
        }
        self.core.telemetry.calls.count(&reply);
        reply
    }

    pub fn is_for_this_region(&self) -> bool {
        self.options.region == self.core.config.region
    }

    /// Whether this server has no whole state yet, and knows a leader who has.
    fn is_catching_up(&self) -> bool {
        !self.core.consensus.is_restored() && self.core.consensus.leader().is_some()
    }

    /// Whether this server would refuse a call that the leader may know to be good.
    fn is_in_doubt(&self, args: &dyn Errand) -> bool {
        let verdict = self.judge(args);
        verdict.outcome.is_err() && self.is_worth_asking(&verdict)
    }

    async fn here(&self, args: &dyn Errand) -> AnyReply {
        let start = Instant::now();
        let Verdict { pass, outcome } = self.settle(|| self.judge(args)).await?;
        let entry = self.audit(args.facts().name, &pass, outcome.is_ok())?;
        *self.pass.lock() = Some(pass.clone());
        let reply = match outcome {
            Ok(()) => args.answer(self).await,
            Err(refusal) => Err(refusal),
        };
        // A routine call has no entry, until its endpoint finds it overreaching.
        let is_refused = reply.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied);
        let entry = if is_refused && entry.is_blank() {
            self.audit(args.facts().name, &pass, false)?
        } else {
            entry
        };
        entry.note(&reply);
        self.core.telemetry.calls.answered(args.facts().slot, start);
        reply
    }

    /// The leader's actors, for a method that the leader answers.
    pub fn leader(&self) -> Result<Arc<Leader>, Error> {
        self.core.leadership.current().ok_or_else(Error::no_leader)
    }
}
