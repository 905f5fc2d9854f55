//! A client of the HTTP API.

mod endpoint;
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

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{Index, Namespace};
use drover_rpc::NoPath;
use drover_rpc::tls::{CertificateFault, Role};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::AsSendBody;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{self, HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};

use self::endpoint::{Endpoint, Endpoints, NotConnected, Repeat};
pub use self::reply::{Reply, Stream};
pub use self::saved::Saved;
pub use self::socket::Socket;
use self::tls::TlsFlags;

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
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
    /// An agent's HTTP address, or several with commas between [default: the saved cluster's, or http://127.0.0.1:4646]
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
                let has_all = |saved: &Saved| {
                    endpoint::split(&address).all(|one| saved.addresses().any(|it| it == one))
                };
                Saved::load().ok().flatten().filter(has_all)
            }
        };
        let Some(saved) = saved else { return self.open() };
        self.address = given(self.address).or_else(|| Some(saved.address_list()));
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
            && let Ok(status) =
                api.first_agent().at(&["cluster", "status"]).within(REFRESH_TIMEOUT).get()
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
        let addresses = given(self.address);
        Ok(Api {
            endpoints: Endpoints::new(addresses.as_deref().unwrap_or(DEFAULT_ADDRESS), &self.tls)?,
            region: given(self.region),
            namespace: given(self.namespace.or_else(|| env::var("NOMAD_NAMESPACE").ok())),
            headers,
            is_stale: false,
            saved: None,
        })
    }
}

fn given(value: Option<String>) -> Option<String> {
    value.filter(|text| !text.is_empty())
}

#[derive(Clone)]
pub struct Api {
    endpoints: Endpoints,
    region: Option<String>,
    namespace: Option<String>,
    headers: HeaderMap,
    is_stale: bool,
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

    /// With `is_stale`, a server answers each read from its own state, with or without a leader.
    pub fn stale(self, is_stale: bool) -> Self {
        Self { is_stale, ..self }
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(Namespace::DEFAULT)
    }

    /// That of the agent that answered last.
    pub fn address(&self) -> &str {
        &self.endpoints.current().address
    }

    pub fn agent_count(&self) -> usize {
        self.endpoints.count()
    }

    /// Has the next request start with another agent, if there is one.
    pub fn pass_over_agent(&self) {
        self.endpoints.advance();
    }

    /// For a command about the agent itself, which must not act on another in its place.
    pub fn first_agent(&self) -> Self {
        Self { endpoints: self.endpoints.first_alone(), ..self.clone() }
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
        let request = Request { api: self, target, timeout: ANSWER_TIMEOUT, is_idempotent: false };
        self.scope().fold(request.switch("stale", self.is_stale), |request, (key, value)| {
            let is_given =
                request.target.split(['?', '&']).any(|it| it.starts_with(&format!("{key}=")));
            request.optional(key, (!is_given).then_some(value))
        })
    }

    fn no_answer(&self, from: &Endpoint, error: ureq::Error) -> Failure {
        let (error, was_sent) = match error {
            ureq::Error::Other(other) => match other.downcast::<NotConnected>() {
                Ok(unsent) => (unsent.0, false),
                Err(other) => (ureq::Error::Other(other), true),
            },
            ureq::Error::Io(error) if from.socket.is_some() => {
                use io::ErrorKind::{ConnectionRefused, NotFound, PermissionDenied};
                let was_sent =
                    !matches!(error.kind(), ConnectionRefused | NotFound | PermissionDenied);
                (error.into(), was_sent)
            }
            error => (error, true),
        };
        match error {
            ureq::Error::Io(error) => self.failure(from, error.into(), was_sent),
            error => self.failure(from, error.into(), was_sent),
        }
    }

    fn failure(&self, from: &Endpoint, cause: anyhow::Error, was_sent: bool) -> Failure {
        let address = &from.address;
        if let Some(fault) = certificate_fault(&cause) {
            let flags = "-ca-cert, -tls-server-name and -client-cert";
            return Failure::Tls(format!("TLS failed with {address}: {fault}\nCheck {flags}."));
        }
        let advice = match &self.saved {
            Some(saved) => format!(
                "The address is from {}. For another cluster, or a development agent, give \
                 -address or NOMAD_ADDR.",
                saved.record_file().display()
            ),
            None => "Start an agent with `drover agent -dev`, or give the HTTP address of one \
                     with -address or NOMAD_ADDR."
                .to_owned(),
        };
        let message = format!("no answer from {address}: {cause}\n{advice}");
        if was_sent { Failure::Interrupted(message) } else { Failure::Unreachable(message) }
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
    /// There was no connection, so nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    /// The request may have arrived, but no whole answer did.
    #[error("{0}")]
    Interrupted(String),
    #[error("{0}")]
    Tls(String),
    #[error("{1}")]
    Refused(StatusCode, String),
}

/// Whether `error` is the agent's answer, with this status.
pub fn has_status(error: &anyhow::Error, status: StatusCode) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Refused(given, _)) if *given == status)
}

/// Whether `error` may pass by itself, as an agent returns or a leader is elected.
pub fn is_transient(error: &anyhow::Error) -> bool {
    Repeat::Always.allows(error)
}

/// Whether a write that failed with this transient `error` may have been made all the same.
pub fn may_have_taken_effect(error: &anyhow::Error) -> bool {
    !Repeat::IfNothingDone.allows(error)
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
    is_idempotent: bool,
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

    /// Says that a write does no harm if it is made twice, so any failure sends it to another agent.
    pub fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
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
        self.api.endpoints.try_each(Repeat::Always, |to| {
            match self.run(to, Method::GET, (), Wait::Whole(self.timeout))? {
                response if response.status() == status => self.reply(to, response),
                response => self.reply(to, self.accept(to, response)?),
            }
        })
    }

    pub fn put(self, body: Option<&Value>) -> Result<Reply> {
        self.call(Method::PUT, body)
    }

    pub fn delete(self) -> Result<Reply> {
        self.call(Method::DELETE, None)
    }

    /// For the route that takes what to delete in its body.
    pub fn delete_with(self, body: &Value) -> Result<Reply> {
        self.call(Method::DELETE, Some(body))
    }

    /// Reads an answer that may never end. A silence longer than `idle_timeout` is an error.
    pub fn stream(self, idle_timeout: Option<Duration>) -> Result<Stream> {
        Ok(Stream::read(self.transfer(Method::GET, (), idle_timeout)?))
    }

    /// Sends any bytes, and reads the answer as it comes, however long that takes.
    pub fn open(self, method: Method, body: impl AsSendBody + Copy) -> Result<impl Read + 'static> {
        Ok(self.transfer(method, body, None)?.into_body().into_reader())
    }

    /// Like [`open`](Self::open), but takes an answer of any status.
    pub fn exchange(
        self,
        method: Method,
        body: impl AsSendBody + Copy,
    ) -> Result<Response<ureq::Body>> {
        let attempt = |to: &Endpoint| self.run(to, method.clone(), body, Wait::Idle(None));
        self.api.endpoints.try_each(Repeat::IfUnsent, attempt)
    }

    fn call(self, method: Method, body: Option<&Value>) -> Result<Reply> {
        let repeat = if self.is_idempotent { Repeat::Always } else { Repeat::of(&method) };
        let body = body.map(Value::to_string).or((method == Method::PUT).then(String::new));
        let wait = Wait::Whole(self.timeout);
        self.api.endpoints.try_each(repeat, |to| {
            let response = match &body {
                Some(body) => self.run(to, method.clone(), body.as_str(), wait),
                None => self.run(to, method.clone(), (), wait),
            };
            self.reply(to, self.accept(to, response?)?)
        })
    }

    fn reply(&self, from: &Endpoint, response: Response<ureq::Body>) -> Result<Reply> {
        Reply::read(response).map_err(|error| match error.downcast() {
            Ok(error @ (ureq::Error::Io(_) | ureq::Error::Timeout(_))) => {
                self.api.no_answer(from, error).into()
            }
            other => other.map_or_else(|error| error, anyhow::Error::from).context(format!(
                "cannot read the answer from {}; is that an agent?",
                from.address
            )),
        })
    }

    fn run(
        &self,
        to: &Endpoint,
        method: Method,
        body: impl AsSendBody,
        wait: Wait,
    ) -> Result<Response<ureq::Body>> {
        let request = http::Request::builder().method(method).uri(to.base.clone() + &self.target);
        let headers = self.api.headers.iter();
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(body).context("the path is not fit for a URL")?;
        let config = to.agent.configure_request(request);
        let config = match wait {
            Wait::Whole(timeout) => config.timeout_global(Some(timeout)),
            Wait::Idle(timeout) => config.timeout_per_read(timeout),
        };
        Ok(to.agent.run(config.build()).map_err(|error| self.api.no_answer(to, error))?)
    }

    /// For an exchange of any length, in which only a silence longer than `idle_timeout` is an error.
    fn transfer(
        &self,
        method: Method,
        body: impl AsSendBody + Copy,
        idle_timeout: Option<Duration>,
    ) -> Result<Response<ureq::Body>> {
        let repeat = if method == Method::GET { Repeat::Always } else { Repeat::IfUnsent };
        self.api.endpoints.try_each(repeat, |to| {
            self.accept(to, self.run(to, method.clone(), body, Wait::Idle(idle_timeout))?)
        })
    }

    /// Turns all but a success into an error that says what to do.
    fn accept(
        &self,
        from: &Endpoint,
        response: Response<ureq::Body>,
    ) -> Result<Response<ureq::Body>> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status alone still tells something if the body breaks off.
        let _ = response.into_body().into_reader().take(MAX_ERROR_BYTES).read_to_end(&mut body);
        Err(self.refused(from, status, &body).into())
    }

    fn refused(&self, from: &Endpoint, status: StatusCode, body: &[u8]) -> Failure {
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
            "" => format!("{} answered {status} to {}{advice}", from.address, self.target),
            reason => format!("{reason}{advice}"),
        };
        Failure::Refused(status, message)
    }
}

/// What a request's time limit is on.
#[derive(Clone, Copy)]
enum Wait {
    Whole(Duration),
    Idle(Option<Duration>),
}
