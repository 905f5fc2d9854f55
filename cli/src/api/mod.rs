//! A client of the HTTP API.

mod reply;
#[cfg(test)]
mod tests;
mod tls;
mod transfer;

use std::fmt::Display;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use drover_model::Index;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{self, HeaderValue, Method, Response, StatusCode, Uri};
use ureq::unversioned::transport::DefaultConnector;

pub use self::reply::{Reply, Stream};
use self::tls::{Pinned, TlsFlags};

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the server holds a blocking query.
const BLOCK: Duration = Duration::from_secs(30);
/// Longer than `BLOCK`, and than a server waits for a leader.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ERROR_BYTES: u64 = 64 << 10;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

// Which agent to ask, and on whose behalf.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// An agent's HTTP address [default: http://127.0.0.1:4646]
    #[arg(long, global = true, env = "NOMAD_ADDR", value_name = "URL")]
    address: Option<String>,
    /// The region to ask, if not the agent's own
    #[arg(long, global = true, env = "NOMAD_REGION")]
    region: Option<String>,
    /// The namespace, or * to search all
    #[arg(long, global = true, env = "NOMAD_NAMESPACE")]
    namespace: Option<String>,
    /// The secret of an ACL token
    #[arg(long, global = true, env = "NOMAD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    tls: TlsFlags,
}

impl Target {
    pub fn connect(self) -> Result<Api> {
        let given = |value: Option<String>| value.filter(|text| !text.is_empty());
        let token = given(self.token).map(|token| HeaderValue::from_str(token.trim())).transpose();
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
            namespace: given(self.namespace),
            token: token
                .context("the token is not one line of text; check -token or NOMAD_TOKEN")?,
        })
    }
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
    token: Option<HeaderValue>,
}

impl Api {
    pub fn in_region(self, region: &str) -> Self {
        Self { region: Some(region.to_owned()), ..self }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// A request for `/v1/` and the segments of `path`, which may hold any text.
    pub fn at(&self, path: &[&str]) -> Request<'_> {
        let segments: Vec<_> = path.iter().map(|segment| encode(segment)).collect();
        let scope = [("region", &self.region), ("namespace", &self.namespace)];
        scope.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?))).fold(
            Request { api: self, target: format!("/v1/{}", segments.join("/")) },
            |request, (key, value)| request.with(key, value),
        )
    }

    fn unreachable(&self, error: &ureq::Error) -> anyhow::Error {
        let cause = match error {
            ureq::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        };
        if cause.to_lowercase().contains("certificate") {
            let flags = "-ca-cert, -tls-server-name and -client-cert";
            return anyhow!("TLS failed with {}: {cause}\nCheck {flags}.", self.address);
        }
        anyhow!(
            "no answer from {}: {cause}\nStart an agent with `drover agent -dev`, \
             or give the HTTP address of one with -address or NOMAD_ADDR.",
            self.address
        )
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub struct Request<'a> {
    api: &'a Api,
    /// The path and the query.
    target: String,
}

impl Request<'_> {
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        let joint = if self.target.contains('?') { '&' } else { '?' };
        self.target += &format!("{joint}{key}={}", encode(&value.to_string()));
        self
    }

    /// Sets a switch. Some routes take one for set whatever its value, so `false` is not sent.
    pub fn switch(self, key: &str, on: bool) -> Self {
        if on { self.with(key, true) } else { self }
    }

    /// Makes it a blocking query, which waits a while for a change after `index`.
    pub fn after(self, index: Index) -> Self {
        self.with("index", index).with("wait", format_args!("{}s", BLOCK.as_secs()))
    }

    pub fn get<T: DeserializeOwned>(self) -> Result<T> {
        self.read()?.decode()
    }

    pub fn read(self) -> Result<Reply> {
        self.call(Method::GET, None)
    }

    pub fn put(self, body: Option<&Value>) -> Result<Reply> {
        self.call(Method::PUT, body)
    }

    pub fn delete(self) -> Result<Reply> {
        self.call(Method::DELETE, None)
    }

    /// Reads an answer that may never end. A silence longer than `patience` is an error.
    pub fn stream(self, patience: Option<Duration>) -> Result<Stream> {
        let config = self.api.agent.configure_request(self.build(Method::GET).body(())?);
        let response = self.api.agent.run(config.timeout_per_read(patience).build());
        Ok(Stream::new(self.accept(response)?.into_body().into_reader()))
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
        self.api.token.iter().fold(request, |request, token| request.header("X-Nomad-Token", token))
    }

    fn run(&self, request: http::Request<impl ureq::AsSendBody>) -> Outcome {
        let config = self.api.agent.configure_request(request);
        self.api.agent.run(config.timeout_global(Some(ANSWER_TIMEOUT)).build())
    }

    /// Turns all but a success into an error that says what to do.
    fn accept(&self, outcome: Outcome) -> Result<Response<ureq::Body>> {
        let response = outcome.map_err(|error| self.api.unreachable(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status alone still tells something if the body breaks off.
        let _ = response.into_body().into_reader().take(MAX_ERROR_BYTES).read_to_end(&mut body);
        let reason = String::from_utf8_lossy(body.trim_ascii());
        let advice = match status {
            StatusCode::FORBIDDEN => "\nGive a token that allows this, with -token or NOMAD_TOKEN.",
            _ if reason.contains("No cluster leader") => {
                "\nMost servers must be up to elect one. `drover server members` shows which are."
            }
            _ if reason.contains("No path to region") => {
                "\nCheck -region or NOMAD_REGION. `drover server members` shows the regions."
            }
            _ => "",
        };
        match &*reason {
            "" => bail!("{} answered {status} to {}{advice}", self.api.address, self.target),
            reason => bail!("{reason}{advice}"),
        }
    }
}

type Outcome = Result<Response<ureq::Body>, ureq::Error>;
