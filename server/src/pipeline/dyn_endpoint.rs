//! An endpoint with its types set aside, so that the pipeline is compiled once and not once for
//! each method.

use std::any::Any;

use drover_model::{Caller, NodeId, NodeSecret, Permission};
use drover_rpc::{Answer, Body, Error, Kind, Method, Options};
use drover_storage::State;
use futures::future::BoxFuture;

use super::{AnsweredBy, Call, Endpoint, Guarded, Reply, Subject};

pub(super) type AnyReply = Result<Box<dyn Any + Send>, Error>;

/// What is the same for every call of a method.
pub(super) struct Facts {
    pub name: &'static str,
    pub kind: Kind,
    pub is_idempotent: bool,
    pub permission: Permission,
    pub slot: usize,
    pub answered_by: AnsweredBy,
    pub decode_reply: fn(&Body, &Options) -> AnyReply,
}

/// The methods are those of [`Endpoint`].
pub(super) trait Errand: Sync {
    fn facts(&self) -> &'static Facts;
    fn validate(&self) -> Result<(), Error>;
    fn subjects(&self) -> Vec<Subject>;
    fn speaker(&self, options: &Options) -> Option<(NodeId, NodeSecret)>;
    fn appeal(&self, call: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error>;
    fn encode(&self, options: &Options) -> Body;
    fn answer<'a>(&'a self, call: &'a Call<'a>) -> BoxFuture<'a, AnyReply>;
}

impl<E: Endpoint> Errand for E {
    fn facts(&self) -> &'static Facts {
        &const {
            Facts {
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

    fn subjects(&self) -> Vec<Subject> {
        Guarded::subjects(self)
    }

    fn speaker(&self, options: &Options) -> Option<(NodeId, NodeSecret)> {
        Endpoint::speaker(self, options)
    }

    fn appeal(&self, call: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error> {
        Endpoint::appeal(self, call, caller, state)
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

pub(super) fn typed<E: Endpoint>(reply: AnyReply) -> Reply<E> {
    Ok(*reply?.downcast().expect("the reply of the method that was called"))
}
