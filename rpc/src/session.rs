//! A yamux connection, on which either side can call the other.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::watch;
use yamux::Mode;

use crate::meter::Meter;
use crate::method::Header;
use crate::mux::{Mux, Opener};
use crate::no_ping::NoPing;
use crate::serve::serve_stream;
use crate::streaming::begin_stream;
use crate::tap::{Tap, Tapped};
use crate::tls::CertificateFault;
use crate::{
    Answer, Body, Connection, Dialer, Error, ErrorKind, Limits, Method, Options, Protocol, Service,
    Wire,
};

/// Streams kept open for the next call.
const IDLE_STREAMS: usize = 4;
/// Decoding more bytes than this would hold up the other calls on the thread.
const LONG_REPLY: usize = 1 << 20;

/// A handle to the connection, which lives until it fails or is closed.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    opener: Opener,
    idle: Mutex<Vec<Wire>>,
    closed: watch::Sender<bool>,
    /// What the other side may send in a reply.
    reply_limits: Limits,
    /// `None` unless the other side's calls have a budget.
    meter: Option<Arc<Meter>>,
    /// Why TLS ended a connection that we opened.
    refusal: Option<Arc<OnceLock<Error>>>,
}

/// In TLS 1.3 a caller hears that its certificate is refused only when it first reads, and yamux
/// would tell its streams no more than that the connection is closed.
struct NoteRefusal {
    address: SocketAddr,
    refusal: Arc<OnceLock<Error>>,
}

impl Tap for NoteRefusal {
    fn read(
        &mut self,
        io: Pin<&mut impl AsyncRead>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        io.poll_read(cx, buffer).map_err(|error| {
            if let Some(refusal) = refused_at(self.address, &error) {
                self.refusal.get_or_init(|| refusal);
            }
            error
        })
    }
}

impl Session {
    /// Dials a server. Its calls to us go to `service`.
    pub async fn connect(
        dialer: &dyn Dialer,
        address: SocketAddr,
        service: Arc<impl Service>,
    ) -> Result<Self, Error> {
        let opened = async {
            let mut connection = dialer.dial(address).await?;
            Protocol::Multiplexed.write(&mut connection).await.map(|()| connection)
        };
        let failed = |error| refused_at(address, &error).unwrap_or(unreachable_at(address, error));
        let refusal = Arc::<OnceLock<_>>::default();
        let note = NoteRefusal { address, refusal: refusal.clone() };
        let connection = Tapped::boxed(opened.await.map_err(failed)?, note);
        let connection = NoPing::wrap(connection);
        let (session, driver) = Self::new(connection, Mode::Client, service, Some(refusal));
        tokio::spawn(driver);
        Ok(session)
    }

    /// Starts on a connection that we opened, and that has said what it is for.
    pub fn dialled(connection: Connection, service: Arc<impl Service>) -> Self {
        let (session, driver) = Self::new(connection, Mode::Client, service, None);
        tokio::spawn(driver);
        session
    }

    /// The future moves the connection's bytes, and ends with it.
    pub(crate) fn new<S: Service>(
        connection: Connection,
        side: Mode,
        service: Arc<S>,
        refusal: Option<Arc<OnceLock<Error>>>,
    ) -> (Self, impl Future<Output = io::Result<()>> + use<S>) {
        let meter = Meter::new(service.budget());
        let (mux, opener) = Mux::new(connection, side, meter.clone());
        let session = Self(Arc::new(Shared {
            opener,
            idle: Mutex::default(),
            closed: watch::Sender::new(false),
            reply_limits: if side == Mode::Client { Limits::FROM_SERVER } else { Limits::REQUEST },
            meter,
            refusal,
        }));
        let handle = session.clone();
        let driver = async move {
            let accept = mux.run(|stream| {
                tokio::spawn(serve_stream(stream, service.clone(), handle.clone())).abort_handle()
            });
            tokio::select! { () = accept => {}, () = handle.closed() => {} }
            handle.close();
            handle.meter().map_or(Ok(()), |meter| meter.end())
        };
        (session, driver)
    }

    pub(crate) fn meter(&self) -> Option<&Arc<Meter>> {
        self.0.meter.as_ref()
    }

    /// Why the connection has ended, if the server would not take our certificate.
    pub fn refusal(&self) -> Option<Error> {
        self.0.refusal.as_ref()?.get().cloned()
    }

    pub fn close(&self) {
        self.0.closed.send_replace(true);
        self.0.idle.lock().clear();
    }

    pub fn is_closed(&self) -> bool {
        *self.0.closed.borrow()
    }

    pub async fn closed(&self) {
        // The sender is in `self`, so the wait cannot fail.
        let _ = self.0.closed.subscribe().wait_for(|closed| *closed).await;
    }

    /// Whether the two are handles to one connection.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Calls a method. A read that comes back older than `options.min_query_index` is an error.
    /// There is no deadline: drop the future to give up.
    pub async fn call<M: Method>(
        &self,
        options: &Options,
        args: &M,
    ) -> Result<Answer<M::Reply>, Error> {
        let decode = |reply: &_, options: &_| Answer::decode(reply, M::KIND, options);
        self.call_decoding(M::NAME, &args.encode(options), options, decode).await
    }

    /// The same, for a caller that has erased the method's type.
    pub async fn call_decoding<T: Send + 'static>(
        &self,
        method: &str,
        request: &Body,
        options: &Options,
        decode: fn(&Body, &Options) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let reply = self.relay(method, request).await?;
        if reply.0.len() < LONG_REPLY {
            return decode(&reply, options);
        }
        let options = options.clone();
        tokio::task::spawn_blocking(move || decode(&reply, &options))
            .await
            .map_err(Error::failed)?
    }

    /// Calls a method by name, without looking inside the request or the reply.
    pub async fn relay(&self, method: &str, request: &Body) -> Result<Body, Error> {
        let idle = self.0.idle.lock().pop();
        let mut wire = match idle {
            Some(wire) => wire,
            None => self.open(Protocol::Calls).await?,
        };
        let header = Header { service_method: method.to_owned(), ..Header::default() };
        wire.write_pair(&Body::encode(&header), request).await?;
        let header: Header = wire.expect(Limits::HEADER).await?.decode()?;
        let reply = wire.expect(self.0.reply_limits).await?;

        // A stock peer closes the stream after some errors, so only a success leaves it for reuse.
        let surplus = {
            let mut idle = self.0.idle.lock();
            if header.error.is_empty() && idle.len() < IDLE_STREAMS {
                idle.push(wire);
                None
            } else {
                Some(wire)
            }
        };
        if let Some(wire) = surplus {
            wire.close().await;
        }
        match header.error_kind {
            _ if header.error.is_empty() => Ok(reply),
            Some(kind) => {
                Err(Error::decoded(&header.error).unwrap_or_else(|| Error::new(kind, header.error)))
            }
            None => Err(Error::from_text(header.error)),
        }
    }

    /// Starts a streaming call. What follows on the wire is up to the method.
    pub async fn stream(&self, method: &str, request: &Body) -> Result<Wire, Error> {
        begin_stream(self.open(Protocol::Streaming).await?, method, request).await
    }

    async fn open(&self, protocol: Protocol) -> Result<Wire, Error> {
        let closed = || Error::retry(ErrorKind::Unavailable, "the connection is closed");
        let mut stream = self.0.opener.open().await.ok_or_else(closed)?;
        protocol.write(&mut stream).await?;
        Ok(Wire::new(stream))
    }
}

pub(crate) fn unreachable_at(address: SocketAddr, error: io::Error) -> Error {
    let why = CertificateFault::describe(&error);
    Error::retry(ErrorKind::Unavailable, format_args!("cannot reach {address}: {why}"))
}

fn refused_at(address: SocketAddr, error: &io::Error) -> Option<Error> {
    let fault = CertificateFault::behind(error)?;
    Some(Error::unavailable(format_args!("TLS failed with {address}: {fault}")))
}
