//! What calls to Consul, to AWS and to HTTPS checks share. Each call blocks.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::Agent;
use ureq::config::Config;
use ureq::http::{Response, Uri, request};
use ureq::tls::TlsConfig;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

const MAX_REPLY_BYTES: u64 = 16 << 20;
/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Keeps the slashes.
pub fn escape_path(path: &str) -> String {
    Vec::from_iter(path.split('/').map(escape)).join("/")
}

/// Credentials go to the given address alone, so it uses no proxy and follows no redirect.
pub fn settings(timeout: Duration, tls: Option<TlsConfig>) -> Config {
    let settings = Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(timeout))
        .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")));
    match tls {
        Some(tls) => settings.tls_config(tls).build(),
        None => settings.build(),
    }
}

pub fn send(
    agent: &Agent,
    head: request::Builder,
    body: Option<String>,
) -> Result<Response<String>, ureq::Error> {
    let mut response = match body {
        Some(body) => agent.run(head.body(body)?)?,
        None => agent.run(head.body(())?)?,
    };
    let text = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string()?;
    Ok(response.map(|_| text))
}

/// An agent that sends every request to a Unix socket.
pub fn over_socket(settings: Config, path: PathBuf) -> Agent {
    Agent::with_parts(settings, Socket(path.clone()), Socket(path))
}

#[derive(Debug)]
struct Socket(PathBuf);

impl Resolver for Socket {
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

impl Connector for Socket {
    type Out = Stream;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Stream>, ureq::Error> {
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Stream { socket: UnixStream::connect(&self.0)?, buffers }))
    }
}

#[derive(Debug)]
struct Stream {
    socket: UnixStream,
    buffers: LazyBuffers,
}

impl Transport for Stream {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.socket.set_write_timeout(timeout.not_zero().map(|left| *left))?;
        Ok(self.socket.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.socket.set_read_timeout(timeout.not_zero().map(|left| *left))?;
        let amount = self.socket.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// A local socket costs little, so none is used twice.
    fn is_open(&mut self) -> bool {
        false
    }
}
