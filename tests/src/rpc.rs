//! RPC for tests that are not async.

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::{Arc, LazyLock};

use drover_rpc::{
    Answer, Body, Error, Limits, Method, NoService, Options, Protocol, Service, Session,
    StreamFrame, Tcp,
};
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::{Agent, PATIENCE};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
});

/// One yamux connection to a server, as a client has. Threads may share it.
pub struct Rpc {
    pub(crate) session: Session,
}

impl Rpc {
    #[track_caller]
    pub fn connect(server: &Agent) -> Self {
        let session = finish(Session::connect(&Tcp, server.address().rpc, Arc::new(NoService)));
        Self { session: session.expect("a server that listens") }
    }

    /// Connects from a loopback address of its own. The server's calls go to `service`.
    #[track_caller]
    pub fn serving(from: IpAddr, server: &Agent, service: Arc<impl Service>) -> Self {
        let stream = connect_from(from, server.address().rpc);
        let session = finish(async {
            stream.set_nonblocking(true)?;
            let mut connection = Tcp::prepare(tokio::net::TcpStream::from_std(stream)?)?;
            Protocol::Multiplexed.write(&mut connection).await?;
            std::io::Result::Ok(Session::dialled(connection, service))
        });
        Self { session: session.expect("a server that listens") }
    }

    /// Calls with no options, so in the server's own region.
    #[track_caller]
    pub fn call<M: Method>(&self, args: &M) -> Result<Answer<M::Reply>, Error> {
        self.call_with(&Options::default(), args)
    }

    #[track_caller]
    pub fn call_with<M: Method>(
        &self,
        options: &Options,
        args: &M,
    ) -> Result<Answer<M::Reply>, Error> {
        finish(self.session.call(options, args))
    }

    /// Sends what the typed methods cannot express, and gives the reply as the server sent it.
    #[track_caller]
    pub fn call_raw(&self, method: &str, args: &serde_json::Value) -> Result<Body, Error> {
        finish(self.session.relay(method, &Body::encode(args)))
    }

    /// Opens a streaming call, ends its input, and gives its first message.
    #[track_caller]
    pub fn stream_without_input(
        &self,
        method: &str,
        args: &serde_json::Value,
    ) -> serde_json::Value {
        let message = finish(async {
            let (mut output, input) =
                self.session.stream(method, &Body::encode(args)).await?.split();
            input.close().await;
            output.expect(Limits::REQUEST).await?.to_json()
        });
        message.expect("a message")
    }

    /// Opens a streaming call, and gives its first output.
    #[track_caller]
    pub fn stream_raw(&self, method: &str, args: &serde_json::Value) -> Result<Vec<u8>, Error> {
        finish(async {
            let mut wire = self.session.stream(method, &Body::encode(args)).await?;
            StreamFrame::decode(&wire.expect(Limits::REQUEST).await?)
        })
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        self.session.close();
    }
}

/// A bare connection, from a loopback address of the caller's choosing.
#[track_caller]
pub fn connect_from(from: IpAddr, to: SocketAddr) -> TcpStream {
    let connected = finish(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind((from, 0).into())?;
        let stream = socket.connect(to).await?.into_std()?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(PATIENCE)).map(|()| stream)
    });
    connected.expect("a server that listens")
}

#[track_caller]
fn finish<T>(call: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { timeout(PATIENCE, call).await }).expect("an answer in time")
}
