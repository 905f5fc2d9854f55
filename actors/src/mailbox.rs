//! A bounded way to reach an actor. actix's own mailboxes take whatever is sent.

use std::sync::Arc;

use actix::{Actor, Addr, Context, Handler, Message};
use actix_rt::ArbiterHandle;
use drover_rpc::Error;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// A message that is answered.
pub(crate) trait Request: Send + 'static {
    type Answer: Send + 'static;
}

/// A request as it reaches the actor. It is handled even if the caller has given up.
pub(crate) struct Letter<R: Request>(pub R, pub Reply<R::Answer>);

impl<R: Request> Message for Letter<R> {
    type Result = ();
}

/// Keeps its place in the mailbox until it is sent, so work in progress counts too.
pub(crate) struct Reply<T> {
    caller: oneshot::Sender<T>,
    place: OwnedSemaphorePermit,
}

impl<T> Reply<T> {
    pub fn send(self, answer: T) {
        drop(self.place);
        // A caller that has gone needs no answer.
        let _ = self.caller.send(answer);
    }
}

pub(crate) struct Mailbox<A: Actor> {
    address: Addr<A>,
    room: Arc<Semaphore>,
    capacity: usize,
}

impl<A: Actor> Clone for Mailbox<A> {
    fn clone(&self) -> Self {
        Self { address: self.address.clone(), room: self.room.clone(), capacity: self.capacity }
    }
}

impl<A: Actor<Context = Context<A>>> Mailbox<A> {
    /// Starts the actor on `lane`. Callers wait while `capacity` requests are unanswered.
    pub fn start(lane: &ArbiterHandle, capacity: usize, actor: A) -> Self
    where
        A: Send,
    {
        let address = A::start_in_arbiter(lane, |_| actor);
        Self { address, room: Arc::new(Semaphore::new(capacity)), capacity }
    }

    /// Fails if the actor stops first, as the leader's do when its term ends.
    pub async fn ask<R: Request>(&self, request: R) -> Result<R::Answer, Error>
    where
        A: Handler<Letter<R>>,
    {
        let place = self.room.clone().acquire_owned().await.map_err(|_| Error::no_leader())?;
        let (caller, answer) = oneshot::channel();
        self.address.do_send(Letter(request, Reply { caller, place }));
        answer.await.map_err(|_| Error::no_leader())
    }

    /// For one actor to tell another. What bounds the sender bounds these too.
    pub fn tell<M: Message<Result = ()> + Send + 'static>(&self, message: M)
    where
        A: Handler<M>,
    {
        self.address.do_send(message);
    }

    pub fn is_idle(&self) -> bool {
        self.room.available_permits() == self.capacity
    }
}

/// Declares requests with their answers, and messages that have none.
macro_rules! messages {
    (@one $name:ty => $answer:ty) => {
        impl $crate::mailbox::Request for $name {
            type Answer = $answer;
        }
    };
    (@one $name:ty) => {
        impl actix::Message for $name {
            type Result = ();
        }
    };
    ($($name:ty $(=> $answer:ty)?;)*) => {$($crate::mailbox::messages!(@one $name $(=> $answer)?);)*};
}

pub(crate) use messages;
