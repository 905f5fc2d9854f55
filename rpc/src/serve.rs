//! The answering side of a connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_msgpack::ScanError;
use yamux::Mode;

use crate::budget::unread_replies;
use crate::meter::Meter;
use crate::method::Header;
use crate::no_ping::NoPing;
use crate::streaming::{StreamAck, StreamHeader};
use crate::{
    Body, Budget, Charge, Connection, Empty, Error, ErrorKind, Limits, Protocol, Session, Wire, mux,
};

/// How long a call goes on after its caller has closed the stream. It may only have closed its
/// half, and still be reading.
const HANG_UP_GRACE: Duration = Duration::from_secs(5);
/// A reply up to this long is sent even on a connection that holds all that it may.
const SHORT_REPLY: usize = 4 << 10;

pub trait Service: Send + Sync + 'static {
    /// The future is dropped if the caller goes away, so work that must finish belongs in an actor.
    fn call(&self, call: Call) -> impl Future<Output = Result<Body, Error>> + Send;

    /// Whether `method` is one that [`Service::stream`] takes.
    fn streams(&self, _method: &str) -> bool {
        false
    }

    fn stream(&self, call: StreamCall) -> impl Future<Output = ()> + Send {
        call.wire.close()
    }

    /// What the caller's streams, its requests and the replies that it has yet to read, may hold together.
    fn budget(&self) -> &Budget {
        Budget::NONE
    }

    /// Whether `method` is answered even on a connection that holds all that it may.
    fn is_vital(&self, _method: &str) -> bool {
        false
    }
}

/// For a session on which the other side has nothing to ask.
pub struct NoService;

impl Service for NoService {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        Err(Error::unknown_method(&call.method))
    }
}

pub struct Call {
    pub method: String,
    pub request: Body,
    /// The connection that it came on, unless that is bare TCP.
    pub session: Option<Session>,
}

pub struct StreamCall {
    pub method: String,
    pub request: Body,
    /// Takes [`StreamFrame`](crate::StreamFrame)s.
    pub wire: Wire,
}

/// Serves a connection whose first byte has been read, until it ends.
pub async fn serve(
    protocol: Protocol,
    connection: Connection,
    service: Arc<impl Service>,
) -> io::Result<()> {
    if protocol == Protocol::Multiplexed {
        return Session::new(NoPing::wrap(connection), Mode::Server, service, None).1.await;
    }
    // Boxed, so that nodes' connections do not pay for its size.
    Box::pin(answer(protocol, Wire::new(connection), &*service, None)).await
}

/// Serves yamux on a connection that the peer opened.
pub async fn serve_session(connection: Connection, service: Arc<impl Service>) {
    if let Err(error) = Session::new(connection, Mode::Server, service, None).1.await {
        tracing::warn!(%error, "ended an RPC connection");
    }
}

pub(crate) async fn serve_stream(
    mut stream: Connection,
    service: Arc<impl Service>,
    session: Session,
) {
    let served = async {
        mux::acknowledge(&mut stream).await?;
        let protocol = Protocol::read(&mut stream).await?;
        answer(protocol, Wire::new(stream), &*service, Some(session)).await
    };
    if let Err(error) = served.await {
        tracing::debug!(%error, "RPC stream failed");
    }
}

async fn answer(
    protocol: Protocol,
    mut wire: Wire,
    service: &impl Service,
    session: Option<Session>,
) -> io::Result<()> {
    match protocol {
        Protocol::Calls => {
            let served = answer_calls(&mut wire, service, session).await;
            match &served {
                Err(error) if is_refusal(error) => Box::pin(wire.close_unread()).await,
                _ => wire.close().await,
            }
            served
        }
        // Boxed, so that the many streams that carry plain calls do not pay for its size.
        Protocol::Streaming => Box::pin(answer_stream(wire, service, session)).await,
        other => {
            Err(io::Error::new(io::ErrorKind::Unsupported, format!("{other:?} is not served")))
        }
    }
}

async fn answer_calls(
    wire: &mut Wire,
    service: &impl Service,
    session: Option<Session>,
) -> io::Result<()> {
    let (budget, meter) = (service.budget(), session.as_ref().and_then(Session::meter));
    loop {
        let (mut header_charge, mut charge) = (Charge::on(meter), Charge::on(meter));
        let header = wire.read_charged(Limits::HEADER, budget, &mut header_charge).await?;
        let Some(header) = header else { return Ok(()) };
        let header: Header = header.decode().map_err(io::Error::other)?;
        let request = match read_request(wire, budget, &mut charge).await {
            Ok(request) => request,
            // Where the next message starts is lost, so the stream ends after saying why.
            Err(error) => {
                return reply(wire, header, Err(error_for_sender(&error))).await.and(Err(error));
            }
        };
        if is_full(meter) && !service.is_vital(&header.service_method) {
            drop((request, charge));
            // Ending the stream gives its room back, whatever the caller does.
            return reply(wire, header, Err(too_many_calls())).await;
        }
        let call =
            Call { method: header.service_method.clone(), request, session: session.clone() };
        let abandoned = async {
            wire.hung_up().await;
            tokio::time::sleep(HANG_UP_GRACE).await;
        };
        let result = tokio::select! {
            biased;
            result = service.call(call) => result,
            () = abandoned => return Ok(()),
        };
        drop(charge);
        let length = result.as_ref().map_or_else(|e| e.message.len(), |body| body.0.len());
        let held = budget.cover_reply(Charge::on(meter), length).and_then(|charge| {
            if length > SHORT_REPLY && is_full(meter) { Err(unread_replies()) } else { Ok(charge) }
        });
        let result = held.as_ref().map_err(Error::clone).and(result);
        reply(wire, header, result).await?;
    }
}

fn is_full(meter: Option<&Arc<Meter>>) -> bool {
    meter.is_some_and(|meter| meter.is_full())
}

fn too_many_calls() -> Error {
    Error::retry(ErrorKind::Unavailable, "too many calls are under way on this connection")
}

async fn read_request(wire: &mut Wire, budget: &Budget, charge: &mut Charge) -> io::Result<Body> {
    let request = wire.read_charged(Limits::REQUEST, budget, charge).await?;
    request.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// Whether a message was past a limit or a budget, as opposed to the stream failing.
fn is_refusal(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|why| why.is::<ScanError>() || why.is::<Error>())
}

/// What the sender of a request that cannot be read is told.
fn error_for_sender(error: &io::Error) -> Error {
    let over_budget = error.get_ref().and_then(|why| why.downcast_ref::<Error>());
    over_budget.cloned().unwrap_or_else(|| Error::invalid(error).coded())
}

async fn reply(wire: &mut Wire, mut header: Header, result: Result<Body, Error>) -> io::Result<()> {
    let body;
    (body, header.error, header.error_kind) = match result {
        Ok(body) => (body, String::new(), None),
        Err(error) => (Body::encode(&Empty {}), error.message, Some(error.kind)),
    };
    wire.write_pair(&Body::encode(&header), &body).await
}

async fn answer_stream(
    mut wire: Wire,
    service: &impl Service,
    session: Option<Session>,
) -> io::Result<()> {
    let meter = session.as_ref().and_then(Session::meter);
    let (budget, mut charge) = (service.budget(), Charge::on(meter));
    let header = wire.read_charged(Limits::HEADER, budget, &mut charge).await?;
    let header = header.ok_or(io::ErrorKind::UnexpectedEof)?;
    let StreamHeader { method } = header.decode().map_err(io::Error::other)?;
    drop(header);
    let unknown = (!service.streams(&method)).then(|| format!("Unknown rpc method: {method:?}"));
    if let Some(error) = unknown.or_else(|| is_full(meter).then(|| too_many_calls().message)) {
        wire.write(&Body::encode(&StreamAck { error })).await?;
        wire.close().await;
        return Ok(());
    }
    wire.write(&Body::encode(&StreamAck::default())).await?;
    let request = read_request(&mut wire, budget, &mut charge).await?;
    service.stream(StreamCall { method, request, wire }).await;
    Ok(())
}
