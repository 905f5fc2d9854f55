//! A client of the HTTP API.

mod reply;
mod saved;
mod socket;
#[cfg(test)]
mod tests;
mod tls;
mod transfer;

use std::env;
use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{Index, Namespace};
use drover_rpc::NoPath;
use drover_rpc::tls::{CertificateFault, Role};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::AsSendBody;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{self, HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use ureq::unversioned::transport::DefaultConnector;

pub use self::reply::{Reply, Stream};
pub use self::saved::Saved;
pub use self::socket::Socket;
use self::tls::{Pinned, TlsFlags};

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the server holds a blocking query.
const BLOCK: Duration = Duration::from_secs(30);
/// Longer than `BLOCK`, and than a server waits for a leader.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// How often in a row a watch is told that there is no leader before it gives up.
const WATCH_RETRIES: u32 = 12;
const REFRESH_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_ERROR_BYTES: u64 = 64 << 10;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

// Which agent to ask, and on whose behalf.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// An agent's HTTP address [default: the saved cluster's, or http://127.0.0.1:4646]
    #[arg(long, global = true, env = "NOMAD_ADDR", value_name = "URL")]
    address: Option<String>,
    /// The region to ask, if not the agent's own
    #[arg(long, global = true, env = "NOMAD_REGION")]
    region: Option<String>,
    /// The namespace, or * to search all [env: NOMAD_NAMESPACE]
    // `connect` reads the variable, since `acl policy apply` must tell it from the flag.
    #[arg(long, global = true)]
    namespace: Option<String>,
    /// The secret of an ACL token
    #[arg(long, global = true, env = "NOMAD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// USER:PASSWORD, for a proxy in front of the agent
    #[arg(long, global = true, env = "NOMAD_HTTP_AUTH", hide_env_values = true, hide = true)]
    http_auth: Option<String>,
    #[command(flatten)]
    tls: TlsFlags,
}

impl Target {
    /// The saved credentials fill in what is not given, unless another address is.
    pub fn connect(mut self) -> Result<Api> {
        let saved = match given(self.address.clone()) {
            None => Saved::load()?,
            Some(address) => {
                Saved::load().ok().flatten().filter(|it| it.addresses().any(|it| *it == address))
            }
        };
        let Some(saved) = saved else { return self.open() };
        self.address = given(self.address).or_else(|| Some(saved.reachable_address().clone()));
        self.token = given(self.token).or_else(|| Some(saved.token.0.clone()));
        let tls = &mut self.tls;
        tls.tls_server_name.get_or_insert_with(|| saved.tls_server_name.clone());
        if tls.ca_path.is_none() {
            tls.ca_cert.get_or_insert_with(|| saved.ca_file());
        }
        let is_operator = self.token.as_ref() == Some(&saved.token.0);
        let api = Api { saved: Some(saved), ..self.open()? };
        // If this fails, the command's own request says why.
        if let Some(saved) = api.saved().filter(|it| is_operator && it.is_due_for_refresh())
            && let Ok(status) = api.at(&["cluster", "status"]).within(REFRESH_TIMEOUT).get()
        {
            saved.note_servers(&status);
        }
        Ok(api)
    }

    /// A client with no token, for whatever at `HOST:PORT` this CA calls a server of `region`.
    pub fn server(address: &str, region: &str, ca_file: &Path) -> Result<Api> {
        let tls_server_name = Some(Role::Server.name_in(region));
        let tls =
            TlsFlags { ca_cert: Some(ca_file.to_owned()), tls_server_name, ..TlsFlags::default() };
        Self { address: Some(format!("https://{address}")), tls, ..Self::default() }.open()
    }

    /// A client with no token, for whatever is at `HOST:PORT`. Send it nothing secret.
    pub fn unverified(address: &str) -> Result<Api> {
        let tls = TlsFlags { skip_verify: true, ..TlsFlags::default() };
        Self { address: Some(format!("https://{address}")), tls, ..Self::default() }.open()
    }

    fn open(self) -> Result<Api> {
        let mut headers = HeaderMap::new();
        if let Some(token) = given(self.token) {
            let token = HeaderValue::from_str(token.trim())
                .context("the token is not one line of text; check -token or NOMAD_TOKEN")?;
            headers.insert("X-Nomad-Token", token);
        }
        if let Some(login) = given(self.http_auth) {
            let login = if login.contains(':') { login } else { login + ":" };
            headers
                .insert(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)).parse()?);
        }
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // The token goes to the given address and nowhere else.
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")));
        let address = base_url(given(self.address).as_deref().unwrap_or(DEFAULT_ADDRESS))?;
        let secure = address.starts_with("https:");
        let config = if secure { config.tls_config(self.tls.config()?) } else { config }.build();
        let (agent, base) = match given(self.tls.tls_server_name).filter(|_| secure) {
            Some(name) => {
                let real: Uri = address.parse()?;
                let base = format!("https://{name}{}", real.path().trim_end_matches('/'));
                (ureq::Agent::with_parts(config, DefaultConnector::new(), Pinned(real)), base)
            }
            None => (config.new_agent(), address.clone()),
        };
        Ok(Api {
            agent,
            address,
            base,
            region: given(self.region),
            namespace: given(self.namespace.or_else(|| env::var("NOMAD_NAMESPACE").ok())),
            headers,
            saved: None,
        })
    }
}

fn given(value: Option<String>) -> Option<String> {
    value.filter(|text| !text.is_empty())
}

fn base_url(address: &str) -> Result<String> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
    let has_host = url.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(|h| !h.is_empty()));
    ensure!(
        ["http", "https"].contains(&scheme) && has_host && !rest.contains(['?', '#']),
        "{address:?} is not an address such as {DEFAULT_ADDRESS}; check -address or NOMAD_ADDR"
    );
    Ok(url)
}

#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    address: String,
    /// What URLs start with: the address, or the name in its certificate.
    base: String,
    region: Option<String>,
    namespace: Option<String>,
    headers: HeaderMap,
    saved: Option<Saved>,
}

impl Api {
    /// The saved credentials, if this is their cluster.
    pub fn saved(&self) -> Option<&Saved> {
        self.saved.as_ref().filter(|_| self.region.is_none())
    }

    pub fn in_region(self, region: &str) -> Self {
        Self { region: Some(region.to_owned()), ..self }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Uses `namespace` unless the user has named one.
    pub fn or_namespace(&self, namespace: &str) -> Self {
        self.clone().in_namespace(self.namespace.as_deref().unwrap_or(namespace))
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(Namespace::DEFAULT)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The region and the namespace, if they are named, as parameters of a query.
    pub fn scope(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let scope = [("region", &self.region), ("namespace", &self.namespace)];
        scope.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?)))
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// A request for `/v1/` and the segments of `path`, which may hold any text.
    pub fn at(&self, path: &[&str]) -> Request<'_> {
        let segments: Vec<_> = path.iter().map(|segment| encode(segment)).collect();
        self.at_encoded(format!("/v1/{}", segments.join("/")))
    }

    /// A request for a path and a query as they stand in a URL.
    pub fn at_encoded(&self, target: String) -> Request<'_> {
        let request = Request { api: self, target, timeout: ANSWER_TIMEOUT };
        self.scope().fold(request, |request, (key, value)| {
            let is_given =
                request.target.split(['?', '&']).any(|it| it.starts_with(&format!("{key}=")));
            request.optional(key, (!is_given).then_some(value))
        })
    }

    fn unreachable(&self, cause: impl Into<anyhow::Error>) -> Failure {
        let cause = match cause.into().downcast() {
            Ok(ureq::Error::Io(error)) => error.into(),
            Ok(error) => error.into(),
            Err(error) => error,
        };
        let address = &self.address;
        if let Some(fault) = certificate_fault(&cause) {
            let flags = "-ca-cert, -tls-server-name and -client-cert";
            return Failure::Tls(format!("TLS failed with {address}: {fault}\nCheck {flags}."));
        }
        if let Some(saved) = &self.saved {
            return Failure::Unreachable(format!(
                "no answer from {address}: {cause}\nThe address is from {}. For another cluster, \
                 or a development agent, give -address or NOMAD_ADDR.",
                saved.record_file().display()
            ));
        }
        Failure::Unreachable(format!(
            "no answer from {address}: {cause}\nStart an agent with `drover agent -dev`, \
             or give the HTTP address of one with -address or NOMAD_ADDR."
        ))
    }
}

/// What is wrong, if it is a certificate.
fn certificate_fault(error: &anyhow::Error) -> Option<String> {
    let tls = match error.downcast_ref() {
        Some(ureq::Error::Rustls(error)) => error,
        _ => error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()?,
    };
    let other = || matches!(tls, rustls::Error::InvalidCertificate(_)).then(|| tls.to_string());
    CertificateFault::of(tls).map(|fault| fault.to_string()).or_else(other)
}

/// Why a request did not succeed, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Tls(String),
    #[error("{1}")]
    Refused(StatusCode, String),
}

/// Whether `error` is the agent's answer, with this status.
pub fn has_status(error: &anyhow::Error, status: StatusCode) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Refused(given, _)) if *given == status)
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[derive(Clone)]
pub struct Request<'a> {
    api: &'a Api,
    /// The path and the query.
    target: String,
    timeout: Duration,
}

impl Request<'_> {
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        let joint = if self.target.contains('?') { '&' } else { '?' };
        self.target += &format!("{joint}{key}={}", encode(&value.to_string()));
        self
    }

    pub fn optional(self, key: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |request, value| request.with(key, value))
    }

    /// Waits longer than usual for the answer.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets a switch. Some routes take one for set whatever its value, so `false` is not sent.
    pub fn switch(self, key: &str, on: bool) -> Self {
        if on { self.with(key, true) } else { self }
    }

    /// Makes it a blocking query, which waits a while for a change after `index`.
    fn after(self, index: Index) -> Self {
        self.with("index", index).with("wait", format_args!("{}s", BLOCK.as_secs()))
    }

    pub fn get<T: DeserializeOwned>(self) -> Result<T> {
        self.read()?.decode()
    }

    /// `None` if there is no such thing.
    pub fn find(self) -> Result<Option<Reply>> {
        match self.read() {
            Err(error) if has_status(&error, StatusCode::NOT_FOUND) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Gives `step` each state of a thing until it returns something. It outlasts an election.
    pub fn watch<T: DeserializeOwned, R>(
        self,
        mut step: impl FnMut(T) -> Result<Option<R>>,
    ) -> Result<R> {
        let mut index = 0;
        loop {
            let reply = self.clone().after(index).read_retrying()?;
            index = reply.index.max(1);
            if let Some(outcome) = step(reply.decode()?)? {
                return Ok(outcome);
            }
        }
    }

    /// Reads, and tries again for a while if the cluster has no leader.
    pub fn read_retrying(self) -> Result<Reply> {
        for _ in 0..WATCH_RETRIES {
            match self.clone().read() {
                Err(error) if has_status(&error, StatusCode::SERVICE_UNAVAILABLE) => {
                    thread::sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
        self.read()
    }

    pub fn read(self) -> Result<Reply> {
        self.call(Method::GET, None)
    }

    /// Reads a route whose usual answer may come with this status too.
    pub fn read_despite(self, status: StatusCode) -> Result<Reply> {
        Reply::read(match self.run(self.build(Method::GET).body(())?) {
            Ok(response) if response.status() == status => response,
            outcome => self.accept(outcome)?,
        })
    }

    pub fn put(self, body: Option<&Value>) -> Result<Reply> {
        self.call(Method::PUT, body)
    }

    pub fn delete(self) -> Result<Reply> {
        self.call(Method::DELETE, None)
    }

    /// Reads an answer that may never end. A silence longer than `idle_timeout` is an error.
    pub fn stream(self, idle_timeout: Option<Duration>) -> Result<Stream> {
        Ok(Stream::read(self.transfer(Method::GET, (), idle_timeout)?))
    }

    /// Sends any bytes, and reads the answer as it comes, however long that takes.
    pub fn open(self, method: Method, body: impl AsSendBody) -> Result<impl Read + 'static> {
        let response = self.api.agent.run(self.build(method).body(body)?);
        Ok(self.accept(response)?.into_body().into_reader())
    }

    /// Like [`open`](Self::open), but takes an answer of any status.
    pub fn exchange(self, method: Method, body: impl AsSendBody) -> Result<Response<ureq::Body>> {
        let request = self.build(method).body(body).context("the path is not fit for a URL")?;
        Ok(self.api.agent.run(request).map_err(|error| self.api.unreachable(error))?)
    }

    fn call(self, method: Method, body: Option<&Value>) -> Result<Reply> {
        let request = self.build(method.clone());
        let response = match method {
            Method::PUT => self.run(request.body(body.map(Value::to_string).unwrap_or_default())?),
            _ => self.run(request.body(())?),
        };
        Reply::read(self.accept(response)?).with_context(|| {
            format!("cannot read the answer from {}; is that an agent?", self.api.address)
        })
    }

    fn build(&self, method: Method) -> http::request::Builder {
        let url = format!("{}{}", self.api.base, self.target);
        let request = http::Request::builder().method(method).uri(url);
        self.api.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    fn run(&self, request: http::Request<impl AsSendBody>) -> Outcome {
        let config = self.api.agent.configure_request(request);
        self.api.agent.run(config.timeout_global(Some(self.timeout)).build())
    }

    /// For an exchange of any length, in which only a silence longer than `idle_timeout` is an error.
    fn transfer(
        &self,
        method: Method,
        body: impl AsSendBody,
        idle_timeout: Option<Duration>,
    ) -> Result<Response<ureq::Body>> {
        let config = self.api.agent.configure_request(self.build(method).body(body)?);
        self.accept(self.api.agent.run(config.timeout_per_read(idle_timeout).build()))
    }

    /// Turns all but a success into an error that says what to do.
    fn accept(&self, outcome: Outcome) -> Result<Response<ureq::Body>> {
        let response = outcome.map_err(|error| self.api.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status alone still tells something if the body breaks off.
        let _ = response.into_body().into_reader().take(MAX_ERROR_BYTES).read_to_end(&mut body);
        Err(self.refused(status, &body).into())
    }

    fn refused(&self, status: StatusCode, body: &[u8]) -> Failure {
        let reason = String::from_utf8_lossy(body.trim_ascii());
        let advice = match NoPath::in_text(&reason) {
            _ if status == StatusCode::FORBIDDEN => {
                "\nGive a token that allows this, with -token or NOMAD_TOKEN."
            }
            Some(NoPath::Leader) => {
                "\nMost servers must be up to elect one. `drover server members` shows which are."
            }
            Some(NoPath::Region) => {
                "\nCheck -region or NOMAD_REGION. `drover server members` shows the regions."
            }
            Some(NoPath::Node) => {
                "\nThe node is not connected. `drover node status` shows whether it is up."
            }
            None => "",
        };
        let message = match &*reason {
            "" => format!("{} answered {status} to {}{advice}", self.api.address, self.target),
            reason => format!("{reason}{advice}"),
        };
        Failure::Refused(status, message)
    }
}

type Outcome = Result<Response<ureq::Body>, ureq::Error>;
