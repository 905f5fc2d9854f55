//! A bounded way to reach an actor. actix's own mailboxes take whatever is sent.

use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, Addr, Context, Handler, Message};
use actix_rt::ArbiterHandle;
use drover_meters::MailboxMeter;
use drover_rpc::Error;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::consensus::outcome_unknown;

/// A message that is answered.
pub(crate) trait Request: Send + 'static {
    type Answer: Send + 'static;
}

/// A request as it reaches the actor. It is handled even if the caller has given up.
pub(crate) struct Envelope<R: Request>(pub R, pub Reply<R::Answer>);

impl<R: Request> Message for Envelope<R> {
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

/// A message on its way, which counts in the depth of its kind of mailbox.
pub(crate) struct Queued<M> {
    message: M,
    ticket: Ticket,
}

impl<M> Message for Queued<M> {
    type Result = ();
}

impl<M> Queued<M> {
    pub fn receive(self) -> M {
        self.ticket.meter.wait.since(self.ticket.drawn);
        self.message
    }
}

struct Ticket {
    meter: Arc<MailboxMeter>,
    drawn: Instant,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.meter.depth.lower();
    }
}

/// An actor that takes any of its messages as [`Queued`]. `metered!` implements it.
pub(crate) trait Metered: Actor<Context = Context<Self>> {
    fn post<M: Message + Send + 'static>(address: &Addr<Self>, message: Queued<M>)
    where
        Self: Handler<M>;
}

macro_rules! metered {
    ($actor:ty) => {
        impl<M: actix::Message> actix::Handler<$crate::mailbox::Queued<M>> for $actor
        where
            Self: actix::Handler<M> + actix::Actor<Context = actix::Context<Self>>,
        {
            type Result = ();

            fn handle(
                &mut self,
                queued: $crate::mailbox::Queued<M>,
                ctx: &mut actix::Context<Self>,
            ) {
                <Self as actix::Handler<M>>::handle(self, queued.receive(), ctx);
            }
        }

        impl $crate::mailbox::Metered for $actor {
            fn post<M>(address: &actix::Addr<Self>, message: $crate::mailbox::Queued<M>)
            where
                M: actix::Message + Send + 'static,
                Self: actix::Handler<M>,
            {
                address.do_send::<$crate::mailbox::Queued<M>>(message);
            }
        }
    };
}

pub(crate) struct Mailbox<A: Actor> {
    address: Addr<A>,
    meter: Arc<MailboxMeter>,
    room: Arc<Semaphore>,
    capacity: usize,
}

impl<A: Actor> Clone for Mailbox<A> {
    fn clone(&self) -> Self {
        let Self { address, meter, room, capacity } = self;
        Self {
            address: address.clone(),
            meter: meter.clone(),
            room: room.clone(),
            capacity: *capacity,
        }
    }
}

impl<A: Metered> Mailbox<A> {
    /// Starts the actor on `thread`. Callers wait while `capacity` requests are unanswered.
    pub fn start(
        thread: &ArbiterHandle,
        capacity: usize,
        meter: &Arc<MailboxMeter>,
        actor: A,
    ) -> Self
    where
        A: Send,
    {
        let address = A::start_in_arbiter(thread, |_| actor);
        Self { address, meter: meter.clone(), room: Arc::new(Semaphore::new(capacity)), capacity }
    }

    /// Fails if the actor stops first, as the leader's do when its term ends. It may have acted.
    pub async fn ask<R: Request>(&self, request: R) -> Result<R::Answer, Error>
    where
        A: Handler<Envelope<R>>,
    {
        let ticket = self.ticket();
        let place = self.room.clone().acquire_owned().await.map_err(|_| Error::no_leader())?;
        let (caller, answer) = oneshot::channel();
        A::post(
            &self.address,
            Queued { message: Envelope(request, Reply { caller, place }), ticket },
        );
        answer.await.map_err(|_| outcome_unknown())
    }

    /// For one actor to tell another. What bounds the sender bounds these too.
    pub fn tell<M: Message<Result = ()> + Send + 'static>(&self, message: M)
    where
        A: Handler<M>,
    {
        A::post(&self.address, Queued { message, ticket: self.ticket() });
    }

    fn ticket(&self) -> Ticket {
        self.meter.depth.raise();
        Ticket { meter: self.meter.clone(), drawn: Instant::now() }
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

pub(crate) use {messages, metered};
