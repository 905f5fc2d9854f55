//! An agent's HTTP API.

use std::io::{BufRead, BufReader, Lines};
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use drover_rpc::tls::HttpsClient;
use serde_json::Value;
use ureq::BodyReader;
use ureq::http::{self, HeaderMap};
use ureq::tls::TlsConfig;

use crate::PATIENCE;

static TRUSTING: LazyLock<TlsConfig> = LazyLock::new(|| {
    let client = HttpsClient { ca_file: None, ca_dir: None, cert_and_key: None, skip_verify: true };
    client.config().expect("settings that name no file")
});

#[derive(Clone, Copy)]
pub struct Api {
    address: SocketAddr,
    timeout: Duration,
    token: &'static str,
    vault_token: Option<&'static str>,
    is_https: bool,
}

impl Api {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, timeout: PATIENCE, token: "", vault_token: None, is_https: false }
    }

    /// Speaks HTTPS or not. It trusts any certificate.
    pub(crate) fn with_https(self, is_https: bool) -> Self {
        Self { is_https, ..self }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.is_https { "https" } else { "http" }, self.address)
    }

    pub(crate) fn of_vault(address: SocketAddr, token: &'static str) -> Self {
        Self { vault_token: Some(token), ..Self::new(address) }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn with_token(self, token: &str) -> Self {
        Self { token: token.to_owned().leak(), ..self }
    }

    /// Leaves the body unread, so it serves for a stream too.
    #[track_caller]
    pub fn status(&self, method: &str, path: &str, body: &str) -> u16 {
        self.send(method, path, body).expect("an answer").status().as_u16()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.answered("GET", path, "")
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Response {
        self.answered("PUT", path, &body.to_string())
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        self.answered("DELETE", path, "")
    }

    /// For polling: the JSON of a successful read, and `None` after any failure.
    pub fn read(&self, path: &str) -> Option<Value> {
        let response = self.request("GET", path, "").ok()?;
        (response.status == 200).then(|| response.json())
    }

    /// The same for a body that is no text.
    pub fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        let response = self.send("GET", path, "").ok().filter(|it| it.status() == 200)?;
        response.into_body().read_to_vec().ok()
    }

    /// An error means that no answer came.
    pub fn request(&self, method: &str, path: &str, body: &str) -> Result<Response, ureq::Error> {
        let (head, mut body) = self.send(method, path, body)?.into_parts();
        let (status, headers) = (head.status.as_u16(), head.headers);
        let index =
            headers.get("X-Nomad-Index").and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Response { status, index, headers, text: body.read_to_string()? })
    }

    /// Opens a stream of JSON lines, which lasts until the time-out at most.
    #[track_caller]
    pub fn stream(&self, path: &str) -> JsonLines {
        let response = self.send("GET", path, "").expect("an answer");
        assert_eq!(response.status(), 200, "GET {path}");
        JsonLines(BufReader::new(response.into_body().into_reader()).lines())
    }

    #[track_caller]
    fn answered(&self, method: &str, path: &str, body: &str) -> Response {
        match self.request(method, path, body) {
            Ok(response) => response,
            Err(error) => panic!("no answer to {method} {path} from {}: {error}", self.address),
        }
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        body: &str,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let config = if self.is_https { config.tls_config(TRUSTING.clone()) } else { config };
        let agent = config.timeout_global(Some(self.timeout)).build().new_agent();
        let request = http::Request::builder().method(method).header("X-Nomad-Token", self.token);
        let request = self.vault_token.iter().fold(request, |r, t| r.header("X-Vault-Token", *t));
        let request = request.uri(self.url() + path);
        if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// `X-Nomad-Index`
    pub index: Option<u64>,
    pub headers: HeaderMap,
    pub text: String,
}

impl Response {
    /// The body of a response that must be a success. An empty one is null.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        match serde_json::from_str(&self.text) {
            Ok(value) => value,
            Err(_) if self.text.is_empty() => Value::Null,
            Err(error) => panic!("{error} in {:?}", self.text),
        }
    }
}

/// Skips the blank lines that keep a stream alive.
pub struct JsonLines(Lines<BufReader<BodyReader<'static>>>);

impl Iterator for JsonLines {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let mut lines = self.0.by_ref().map(|line| line.expect("another line in time"));
        let line = lines.find(|line| !line.trim().is_empty())?;
        Some(serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error} in {line:?}")))
    }
}

/// `name=value`, for a query.
pub fn query(name: &str, value: &str) -> String {
    format!("{name}={}", String::from_iter(value.bytes().map(|byte| format!("%{byte:02X}"))))
}
