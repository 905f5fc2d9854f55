//! The one way from a request to its endpoint, whether it came over RPC or HTTP.

mod forward;
mod gate;
mod peers;

use std::sync::Arc;

use drover_actors::{Consensus, Directory, Identity, Leader, Leadership, Members};
use drover_gossip::Profile;
use drover_jobspec::config::AgentConfig;
use drover_model::{Namespace, NodeId, NodeSecret, Permission};
use drover_rpc::tls::Tls;
use drover_rpc::{Answer, Error, ErrorKind, Kind, Method, Options};

pub use self::peers::Peers;
use crate::WorkerStats;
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
    pub peers: Peers,
    pub connections: Arc<Connections>,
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

/// A method's entry in the table of [`crate::endpoints`].
pub trait Guarded {
    const PERMISSION: Permission;
}

pub type Reply<M> = Result<Answer<<M as Method>::Reply>, Error>;

/// What a method does, once it has reached the server that answers it.
pub trait Endpoint: Method + Guarded {
    const ANSWERED_BY: AnsweredBy = match Self::KIND {
        Kind::Write => AnsweredBy::Leader,
        Kind::Read => AnsweredBy::LeaderUnlessStale,
        Kind::Status => AnsweredBy::AnyServer,
    };

    /// It is called again after an error of the kind that says that nothing was done.
    fn answer(&self, call: &Call<'_>) -> impl Future<Output = Reply<Self>> + Send;

    /// The node that claims to be calling, so that its connection can carry calls back to it.
    fn speaker(&self, _: &Options) -> Option<(NodeId, NodeSecret)> {
        None
    }
}

/// A request on its way through.
pub struct Call<'a> {
    pub core: &'a Core,
    pub origin: Origin,
    /// Its region and namespace are never empty.
    pub options: Options,
}

impl<'a> Call<'a> {
    pub fn new(core: &'a Core, origin: Origin, mut options: Options) -> Self {
        if options.region.is_empty() {
            options.region = core.config.region.clone();
        }
        if options.namespace.is_empty() {
            options.namespace = Namespace::DEFAULT.into();
        }
        Self { core, origin, options }
    }

    pub async fn run<E: Endpoint>(&self, args: &E) -> Reply<E> {
        if !self.is_for_this_region() {
            return Box::pin(self.in_other_region(args)).await;
        }
        let any_will_do = match E::ANSWERED_BY {
            AnsweredBy::Leader => false,
            AnsweredBy::LeaderUnlessStale => self.options.allow_stale && !self.is_catching_up(),
            AnsweredBy::AnyServer => true,
        };
        if any_will_do { self.here(args).await } else { self.on_leader(args).await }
    }

    pub fn is_for_this_region(&self) -> bool {
        self.options.region == self.core.config.region
    }

    /// Whether this server has no whole state yet, and knows a leader who has.
    fn is_catching_up(&self) -> bool {
        !self.core.consensus.is_restored() && self.core.consensus.leader().is_some()
    }

    async fn here<E: Endpoint>(&self, args: &E) -> Reply<E> {
        self.authorize(E::PERMISSION)?;
        args.answer(self).await
    }

    /// There are no ACLs, so anyone may do all that is not reserved for servers.
    pub fn authorize(&self, permission: Permission) -> Result<(), Error> {
        if permission == Permission::Server && self.origin == Origin::Client {
            return Err(Error::new(ErrorKind::Denied, "Permission denied"));
        }
        Ok(())
    }

    /// The leader's actors, for a method that the leader answers.
    pub fn leader(&self) -> Result<Arc<Leader>, Error> {
        self.core.leadership.current().ok_or_else(Error::no_leader)
    }

    /// Whether a list should hold what is in `namespace`.
    pub fn covers(&self, namespace: &Namespace) -> bool {
        &*self.options.namespace == Namespace::ALL || self.options.namespace == *namespace
    }
}
