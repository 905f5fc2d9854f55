//! The agents that a command may ask, and when it may ask the next.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_rpc::NoPath;
use ureq::config::Config;
use ureq::http::{Method, StatusCode, Uri};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};

use super::tls::TlsFlags;
use super::{DEFAULT_ADDRESS, Failure, given};
use crate::terminal;

pub const MAX_ADDRESSES: usize = 16;
const UNIX: &str = "unix://";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Where there is another agent to ask.
const SHORT_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Endpoint {
    pub agent: ureq::Agent,
    pub address: String,
    /// What URLs start with: the address, or the name in its certificate.
    pub base: String,
    /// Where a `unix://` address leads.
    pub socket: Option<PathBuf>,
    pub connect_timeout: Duration,
}

impl Endpoint {
    fn new(address: String, tls: &TlsFlags, connect_timeout: Duration) -> Result<Self> {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // The token goes to the given addresses and nowhere else.
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(connect_timeout))
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")));
        if let Some(path) = address.strip_prefix(UNIX).map(PathBuf::from) {
            let agent = drover_discovery::http::over_socket(config.build(), path.clone());
            let base = "http://localhost".to_owned();
            return Ok(Self { agent, address, base, socket: Some(path), connect_timeout });
        }
        let (real, secure): (Uri, _) = (address.parse()?, address.starts_with("https:"));
        let config = if secure { config.tls_config(tls.config()?) } else { config }.build();
        let base = match given(tls.tls_server_name.clone()).filter(|_| secure) {
            Some(name) => format!("https://{name}{}", real.path().trim_end_matches('/')),
            None => address.clone(),
        };
        let agent = ureq::Agent::with_parts(config, Dialer::default(), Pinned(real));
        Ok(Self { agent, address, base, socket: None, connect_timeout })
    }
}

/// Never empty. Its copies share which agent answered last, and ask that one first.
#[derive(Clone)]
pub struct Endpoints {
    all: Arc<[Endpoint]>,
    current: Arc<AtomicUsize>,
}

impl Endpoints {
    pub fn new(addresses: &str, tls: &TlsFlags) -> Result<Self> {
        let urls = split(addresses).map(base_url).collect::<Result<Vec<_>>>()?;
        ensure!(urls.len() <= MAX_ADDRESSES, "give {MAX_ADDRESSES} addresses at most");
        ensure!(
            urls.iter().all(|url| url.starts_with("https:") == urls[0].starts_with("https:")),
            "only some of the addresses start with https://, so the token could go out in the clear"
        );
        let timeout = if urls.len() > 1 { SHORT_CONNECT_TIMEOUT } else { CONNECT_TIMEOUT };
        let all = urls.into_iter().map(|url| Endpoint::new(url, tls, timeout));
        Ok(Self { all: all.collect::<Result<_>>()?, current: Arc::default() })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn first_alone(&self) -> Self {
        Self { all: self.all[..1].into(), current: Arc::default() }
    }

    pub fn current(&self) -> &Endpoint {
        &self.all[self.current.load(Ordering::Relaxed)]
    }

    pub fn advance(&self) {
        let next = (self.current.load(Ordering::Relaxed) + 1) % self.count();
        self.current.store(next, Ordering::Relaxed);
    }

    /// Makes `attempt` on one agent after another, for as long as `repeat` allows.
    pub fn try_each<T>(
        &self,
        repeat: Repeat,
        mut attempt: impl FnMut(&Endpoint) -> Result<T>,
    ) -> Result<T> {
        let (first, mut errors) = (self.current.load(Ordering::Relaxed), Vec::new());
        for position in (first..self.count()).chain(0..first) {
            self.current.store(position, Ordering::Relaxed);
            match attempt(&self.all[position]) {
                Err(error) if repeat.allows(&error) => errors.push(error),
                Err(error) if matches!(error.downcast_ref(), Some(Failure::Interrupted(_))) => {
                    self.advance();
                    return Err(error.context("the request may or may not have taken effect"));
                }
                outcome => return outcome,
            }
        }
        // An agent's own answer says more than another's silence.
        let is_answer =
            |it: &anyhow::Error| matches!(it.downcast_ref(), Some(Failure::Refused(..)));
        if let Some(answer) = errors.iter().rposition(is_answer) {
            return Err(errors.swap_remove(answer));
        }
        let last = errors.pop().expect("one address at least");
        for error in errors {
            terminal::warnings(error.to_string().lines().next().unwrap_or_default());
        }
        Err(last)
    }
}

/// After which failures a request may go to another agent.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    /// It changes nothing, or the same however often it is made.
    Always,
    /// Only if the first agent is known to have done nothing.
    IfNothingDone,
    /// Only if none of it was sent, since its body can be read once or any answer will do.
    IfUnsent,
}

impl Repeat {
    pub fn of(method: &Method) -> Self {
        if method == Method::GET { Self::Always } else { Self::IfNothingDone }
    }

    pub fn allows(self, error: &anyhow::Error) -> bool {
        match (self, error.downcast_ref()) {
            (_, Some(Failure::Unreachable(_))) => true,
            (Self::Always, Some(Failure::Interrupted(_) | Failure::Tls(_))) => true,
            (Self::Always, Some(Failure::Refused(status, text))) => {
                *status == StatusCode::SERVICE_UNAVAILABLE
                    || NoPath::in_text(text) == Some(NoPath::Leader)
            }
            // With a reason after these words, a server of version 0.1 may have made the write.
            (Self::IfNothingDone, Some(Failure::Refused(_, text))) => {
                text.lines().next() == Some(&NoPath::Leader.to_string())
            }
            _ => false,
        }
    }
}

pub fn split(addresses: &str) -> impl Iterator<Item = &str> {
    addresses.split(',').map(str::trim)
}

pub fn base_url(address: &str) -> Result<String> {
    if address.strip_prefix(UNIX).is_some_and(|path| !path.is_empty()) {
        return Ok(address.to_owned());
    }
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
    let has_host = url.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(|h| !h.is_empty()));
    ensure!(
        ["http", "https"].contains(&scheme) && has_host && !rest.contains(['?', '#']),
        "{address:?} is not an address such as {DEFAULT_ADDRESS}; check -address or NOMAD_ADDR"
    );
    Ok(url)
}

/// Marks an error that came before any of the request was sent.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotConnected(pub ureq::Error);

fn not_connected(error: ureq::Error) -> ureq::Error {
    ureq::Error::Other(Box::new(NotConnected(error)))
}

#[derive(Debug, Default)]
struct Dialer(DefaultConnector);

impl Connector for Dialer {
    type Out = Box<dyn Transport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        chained: Option<()>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        self.0.connect(details, chained).map_err(not_connected)
    }
}

/// Sends every request to one address, so that a URL can carry the name in its certificate.
#[derive(Debug)]
struct Pinned(Uri);

impl Resolver for Pinned {
    fn resolve(
        &self,
        _: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        DefaultResolver::default().resolve(&self.0, config, timeout).map_err(not_connected)
    }
}
