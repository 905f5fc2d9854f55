//! Calls to one provider. Each has a thread of its own, so a slow one holds up no shared pool.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use drover_rpc::Error;
use drover_rpc::tls::https_trusting;
use rustls::pki_types::CertificateDer;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};
use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{Method, Request, StatusCode};
use url::Url;

use crate::provider_fault;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CALLS_AT_ONCE: usize = 8;
const MAX_REDIRECTS: u32 = 3;
const MAX_REPLY_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    cas: Vec<CertificateDer<'static>>,
    https_only: bool,
    /// Made on a call's thread, since that may read the system's CAs.
    agent: OnceLock<ureq::Agent>,
    turns: Arc<Semaphore>,
}

pub struct Reply {
    pub status: StatusCode,
    /// Null if the body is no JSON.
    pub json: Value,
}

impl Client {
    /// A provider that is named by an HTTPS `url` cannot lead to a plain one.
    pub fn new(url: &Url, cas: Vec<CertificateDer<'static>>) -> Self {
        Self(Arc::new(Shared {
            cas,
            https_only: url.scheme() == "https",
            agent: OnceLock::new(),
            turns: Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE)),
        }))
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        url: &Url,
        authorization: Option<String>,
    ) -> Result<T, Error> {
        self.send(url, authorization, None).await?.decode(url)
    }

    /// Posts the `form` if there is one.
    pub async fn send(
        &self,
        url: &Url,
        authorization: Option<String>,
        form: Option<String>,
    ) -> Result<Reply, Error> {
        let (shared, target) = (self.0.clone(), url.clone());
        let turn = shared.turns.clone().acquire_owned().await;
        let (answer, answered) = oneshot::channel();
        let call = move || {
            let _turn = turn;
            // The caller may have gone.
            let _ = answer.send(shared.exchange(&target, authorization, form));
        };
        thread::Builder::new().name("login".to_owned()).spawn(call).map_err(Error::failed)?;
        let reply = answered.await.map_err(Error::failed)?;
        reply.map_err(|error| provider_fault(format_args!("{}: {error}", shown(url))))
    }
}

impl Shared {
    fn exchange(
        &self,
        url: &Url,
        authorization: Option<String>,
        form: Option<String>,
    ) -> Result<Reply, ureq::Error> {
        let agent = self.agent.get_or_init(|| self.new_agent());
        let mut head = Request::builder().uri(url.as_str()).header(ACCEPT, "application/json");
        if let Some(value) = authorization {
            head = head.header(AUTHORIZATION, value);
        }
        let mut response = match form {
            Some(form) => {
                let head = head.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
                agent.run(head.method(Method::POST).body(form)?)?
            }
            None => agent.run(head.body(())?)?,
        };
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Reply { status: response.status(), json })
    }

    fn new_agent(&self) -> ureq::Agent {
        ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .https_only(self.https_only)
            .max_redirects(MAX_REDIRECTS)
            // Logins are rare, and a code must not be lost on a connection that has gone stale.
            .max_idle_connections(0)
            .timeout_global(Some(TIMEOUT))
            .tls_config(https_trusting(&self.cas))
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
            .build()
            .new_agent()
    }
}

impl Reply {
    /// An error reaches whoever tried to log in, so it quotes nothing of the body.
    pub fn decode<T: DeserializeOwned>(self, url: &Url) -> Result<T, Error> {
        let fault = |why: &str| provider_fault(format_args!("{} answered {why}", shown(url)));
        if !self.status.is_success() {
            return Err(fault(&self.status.to_string()));
        }
        drover_model::from_json(self.json).map_err(|_| fault("without the JSON that is expected"))
    }
}

/// Without a password or a query, which may be secret.
fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

pub fn parse_url(field: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| format!("{field} is not an http or https URL"))
}
