//! The HTTP API of the local Consul agent. Each call blocks a thread of its own.

mod advertise;
mod agent;
mod catalog;
mod gateways;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_config::{AgentConfig, ConsulConfig, Credential};
use drover_model::Region;
use drover_rpc::tls::HttpsClient;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use ureq::http::{HeaderValue, Method, Request, Response, Uri, request};
use ureq::tls::TlsConfig;

pub use self::advertise::{Advertisement, Endpoint};
pub use self::agent::CheckState;
use crate::{http, variable};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8500";
const MAX_CALLS_AT_ONCE: usize = 8;
/// The key in a server's registration by which other regions know to pass it over.
const REGION: &str = "region";

#[derive(Debug, thiserror::Error)]
pub enum ConsulError {
    #[error("the consul block is unusable: {0}")]
    Settings(String),
    #[error("cannot reach Consul at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("Consul answered {status}: {reason:.512}")]
    Refused { status: u16, reason: String },
    #[error("Consul's answer is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
}

#[derive(Clone)]
pub struct Consul(Arc<Shared>);

struct Shared {
    agent: ureq::Agent,
    /// For blocking queries, as is `watches`.
    patient: ureq::Agent,
    watches: Arc<Semaphore>,
    /// As it was given, for messages.
    address: String,
    url: String,
    headers: Vec<(&'static str, HeaderValue)>,
    turns: Arc<Semaphore>,
    service: String,
    region: Region,
}

impl Consul {
    /// `None` unless the configuration has a `consul` block. It calls nothing.
    pub fn new(
        AgentConfig { consul, region, .. }: &AgentConfig,
    ) -> Result<Option<Self>, ConsulError> {
        if !consul.is_present {
            return Ok(None);
        }
        let address = (consul.address.clone().or_else(|| variable("CONSUL_HTTP_ADDR")))
            .unwrap_or_else(|| DEFAULT_ADDRESS.to_owned());
        let (patient, _) = agent(consul, &address, consul.timeout + watch::LONGEST_WAIT)?;
        let (agent, url) = agent(consul, &address, consul.timeout)?;
        Ok(Some(Self(Arc::new(Shared {
            agent,
            patient,
            watches: Semaphore::new(watch::MAX_WATCHES).into(),
            address,
            url,
            headers: headers(consul)?,
            turns: Semaphore::new(MAX_CALLS_AT_ONCE).into(),
            service: consul.server_service_name.clone(),
            region: region.clone(),
        }))))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ConsulError> {
        Ok(serde_json::from_str(&self.call(Method::GET, path, None).await?)?)
    }

    async fn put(&self, path: &str, body: &Value) -> Result<(), ConsulError> {
        self.call(Method::PUT, path, Some(body.to_string())).await.map(drop)
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<String>,
    ) -> Result<String, ConsulError> {
        body_of(self.exchange(self.head(method, path), body).await?)
    }

    fn head(&self, method: Method, path: &str) -> request::Builder {
        let head = Request::builder().method(method).uri(format!("{}/v1/{path}", self.0.url));
        self.0.headers.iter().fold(head, |head, (name, value)| head.header(*name, value))
    }

    async fn exchange(
        &self,
        head: request::Builder,
        body: Option<String>,
    ) -> Result<Response<String>, ConsulError> {
        let (agent, turn) = (self.0.agent.clone(), self.0.turns.clone().acquire_owned().await);
        let sent = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            http::send(&agent, head, body)
        });
        sent.await.map_err(|error| self.unreachable(error))?.map_err(|it| self.unreachable(it))
    }

    fn unreachable(&self, cause: impl ToString) -> ConsulError {
        ConsulError::Unreachable { address: self.0.address.clone(), cause: cause.to_string() }
    }
}

fn body_of(reply: Response<String>) -> Result<String, ConsulError> {
    match reply.status().as_u16() {
        200 => Ok(reply.into_body()),
        status => {
            let reason = Vec::from_iter(reply.body().split_whitespace()).join(" ");
            Err(ConsulError::Refused { status, reason })
        }
    }
}

/// Also gives the URL under which the agent finds Consul.
fn agent(
    config: &ConsulConfig,
    address: &str,
    timeout: Duration,
) -> Result<(ureq::Agent, String), ConsulError> {
    let (scheme, place) = address.split_once("://").unwrap_or(("", address));
    if scheme == "unix" {
        let agent = http::over_socket(http::settings(timeout, None), place.into());
        return Ok((agent, "http://localhost".to_owned()));
    }
    let is_secure = scheme == "https" || switch(config.ssl, "CONSUL_HTTP_SSL") == Some(true);
    let url = format!("http{}://{}", if is_secure { "s" } else { "" }, place.trim_end_matches('/'));
    if !matches!(scheme, "" | "http" | "https")
        || place.contains('@')
        || url.parse::<Uri>().is_err()
    {
        let expected = "address must be HOST:PORT, an http or https URL, or unix://PATH";
        return Err(ConsulError::Settings(expected.to_owned()));
    }
    let tls = is_secure.then(|| tls(config)).transpose()?;
    Ok((http::settings(timeout, tls).new_agent(), url))
}

fn switch(given: Option<bool>, name: &str) -> Option<bool> {
    given.or_else(|| Some(matches!(&*variable(name)?.to_ascii_lowercase(), "1" | "t" | "true")))
}

fn tls(config: &ConsulConfig) -> Result<TlsConfig, ConsulError> {
    let file =
        |given: &Option<PathBuf>, name| given.clone().or_else(|| variable(name).map(PathBuf::from));
    let ca = file(&config.ca_file, "CONSUL_CACERT");
    let cert = file(&config.cert_file, "CONSUL_CLIENT_CERT");
    let key = file(&config.key_file, "CONSUL_CLIENT_KEY");
    if cert.is_some() != key.is_some() {
        return Err(ConsulError::Settings("cert_file and key_file must be set together".into()));
    }
    let client = HttpsClient {
        ca_file: ca.as_deref(),
        ca_dir: None,
        cert_and_key: cert.as_deref().zip(key.as_deref()),
        skip_verify: switch(config.verify_ssl, "CONSUL_HTTP_SSL_VERIFY") == Some(false),
    };
    client.config().map_err(|error| ConsulError::Settings(error.to_string()))
}

fn headers(config: &ConsulConfig) -> Result<Vec<(&'static str, HeaderValue)>, ConsulError> {
    let secret =
        |given: &Option<Credential>, name| given.clone().map(|it| it.0).or_else(|| variable(name));
    let token = secret(&config.token, "CONSUL_HTTP_TOKEN").map(|token| ("X-Consul-Token", token));
    let login = secret(&config.auth, "CONSUL_HTTP_AUTH").map(|mut login| {
        login.extend((!login.contains(':')).then_some(':'));
        ("Authorization", format!("Basic {}", BASE64_STANDARD.encode(login)))
    });
    let header = |(name, text): (&'static str, String)| match HeaderValue::from_str(text.trim()) {
        Ok(value) => Ok((name, value)),
        Err(_) => Err(ConsulError::Settings("token is not one line of text".to_owned())),
    };
    token.into_iter().chain(login).map(header).collect()
}
