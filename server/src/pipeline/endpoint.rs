//! What the pipeline needs to know of a method.

use std::any::Any;

use drover_model::{Caller, NodeId, NodeSecret, Permission};
use drover_rpc::{Answer, Body, Error, ErrorKind, Kind, Method, Options};
use drover_storage::State;
use futures::future::BoxFuture;

use super::{Call, Subjects};

/// Which server of the named region answers a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnsweredBy {
    Leader,
    LeaderUnlessStale,
    AnyServer,
}

/// A method's row in the `endpoints!` table of its resource.
pub trait Guarded {
    const PERMISSION: Permission;
    /// Its position among all endpoints, and so among the timers.
    const SLOT: usize;

    fn subjects(&self) -> Subjects;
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

    /// Runs again after an [`ErrorKind::Unavailable`], which says that nothing was done.
    fn answer(&self, call: &Call<'_>) -> impl Future<Output = Reply<Self>> + Send;

    /// The node that the arguments claim is calling, with its secret. If the secret is right, the
    /// call is that node's, and its connection can carry calls back to it.
    fn claimed_node(&self, _: &Options) -> Option<(NodeId, NodeSecret)> {
        None
    }

    /// Checks what needs no state. It runs before authorization, so any caller learns of a mistake.
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Runs when authorization fails, and may allow the call or choose the error.
    fn on_denied(&self, _: &Call<'_>, _: &Caller, _: &State) -> Result<(), Error> {
        Err(Error::denied())
    }

    /// Chooses what a stock client is sent for a call that failed. That client's HTTP port answers
    /// 500 unless the text holds a status. The calls that a client makes for itself need none.
    fn on_error(error: Error) -> Reply<Self> {
        let has_status = matches!(
            error.kind,
            ErrorKind::Invalid | ErrorKind::Unauthenticated | ErrorKind::Unsupported
        ) || error.is_explained_denial();
        let needs_code = has_status && Self::PERMISSION != Permission::Client;
        Err(if needs_code { error.coded() } else { error })
    }

    /// How many rows a reply has. A long reply is encoded on another thread.
    fn row_count(_: &Self::Reply) -> usize {
        0
    }
}

pub(super) type AnyReply = Result<Box<dyn Any + Send>, Error>;

/// What is the same for every call of a method.
pub(super) struct MethodInfo {
    pub name: &'static str,
    pub kind: Kind,
    pub is_idempotent: bool,
    pub permission: Permission,
    pub slot: usize,
    pub answered_by: AnsweredBy,
    pub decode_reply: fn(&Body, &Options) -> AnyReply,
}

/// An [`Endpoint`] with its types erased, so that the pipeline is compiled once for all methods.
pub(super) trait DynEndpoint: Sync {
    fn info(&self) -> &'static MethodInfo;
    fn validate(&self) -> Result<(), Error>;
    fn subjects(&self) -> Subjects;
    fn claimed_node(&self, options: &Options) -> Option<(NodeId, NodeSecret)>;
    fn on_denied(&self, call: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error>;
    fn encode(&self, options: &Options) -> Body;
    fn answer<'a>(&'a self, call: &'a Call<'a>) -> BoxFuture<'a, AnyReply>;
}

impl<E: Endpoint> DynEndpoint for E {
    fn info(&self) -> &'static MethodInfo {
        &const {
            MethodInfo {
                name: E::NAME,
                kind: E::KIND,
                is_idempotent: E::IS_IDEMPOTENT,
                permission: E::PERMISSION,
                slot: E::SLOT,
                answered_by: E::ANSWERED_BY,
                decode_reply: |reply, asked| Answer::decode(reply, E::KIND, asked).map(erase::<E>),
            }
        }
    }

    fn validate(&self) -> Result<(), Error> {
        Endpoint::validate(self)
    }

    fn subjects(&self) -> Subjects {
        Guarded::subjects(self)
    }

    fn claimed_node(&self, options: &Options) -> Option<(NodeId, NodeSecret)> {
        Endpoint::claimed_node(self, options)
    }

    fn on_denied(&self, call: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error> {
        Endpoint::on_denied(self, call, caller, state)
    }

    fn encode(&self, options: &Options) -> Body {
        Method::encode(self, options)
    }

    fn answer<'a>(&'a self, call: &'a Call<'a>) -> BoxFuture<'a, AnyReply> {
        Box::pin(async move { Endpoint::answer(self, call).await.map(erase::<E>) })
    }
}

fn erase<E: Endpoint>(answer: Answer<E::Reply>) -> Box<dyn Any + Send> {
    Box::new(answer)
}

pub(super) fn downcast<E: Endpoint>(reply: AnyReply) -> Reply<E> {
    Ok(*reply?.downcast().expect("the reply of the method that was called"))
}
