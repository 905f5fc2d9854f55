//! Vault's HTTP API. Each call blocks a thread of its own, so no actor waits for Vault.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{VaultConfig, VaultToken};
use drover_model::from_json;
use drover_rpc::tls::HttpsClient;
use drover_rpc::{Error, ErrorKind};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use ureq::http::uri::Scheme;
use ureq::http::{self, HeaderValue, Method, Response, Uri, header};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    address: String,
    token: HeaderValue,
    namespace: Option<String>,
    /// Why HTTPS cannot be used. With a plain address, only a redirect can call for it.
    tls_error: Option<Error>,
}

pub struct Request {
    path: String,
    /// `None` for a GET.
    body: Option<Value>,
    wrap_ttl: Option<&'static str>,
    may_be_absent: bool,
}

impl Request {
    pub fn get(path: &str) -> Self {
        Self { path: path.to_owned(), body: None, wrap_ttl: None, may_be_absent: false }
    }

    pub fn post(path: &str, body: Value) -> Self {
        Self { body: Some(body), ..Self::get(path) }
    }

    /// The reply is null, and no error, if nothing is at the path.
    pub fn or_null(self) -> Self {
        Self { may_be_absent: true, ..self }
    }

    pub fn wrapped_for(self, ttl: &'static str) -> Self {
        Self { wrap_ttl: Some(ttl), ..self }
    }
}

impl Api {
    pub fn new(address: &str, token: &VaultToken, config: &VaultConfig) -> Result<Self, Error> {
        let token = HeaderValue::from_str(token.0.trim());
        let mut agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // The token goes to the given address, and to the active Vault that it names.
            .proxy(None)
            // The library's own redirects would not repeat a body, and would drop TLS.
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")));
        let mut tls_error = None;
        match tls(config) {
            Ok(settings) => agent = agent.tls_config(settings),
            Err(error) if is_https(address) => return Err(error),
            Err(error) => tls_error = Some(error),
        }
        Ok(Self {
            agent: agent.build().new_agent(),
            address: address.trim_end_matches('/').to_owned(),
            token: token.map_err(|_| Error::invalid("vault.token is not one line of text"))?,
            namespace: config.namespace.clone(),
            tls_error,
        })
    }

    /// The same Vault, for the holder of another token. An empty one is no token.
    pub fn as_holder(&self, token: &str, namespace: Option<&str>) -> Result<Self, Error> {
        let token = HeaderValue::from_str(token)
            .map_err(|_| Error::invalid("the Vault token is not one line of text"))?;
        Ok(Self { token, namespace: namespace.map(str::to_owned), ..self.clone() })
    }

    /// Waits for one of `turns`, and gives the part of the reply that `pointer` names.
    pub async fn call<T: DeserializeOwned>(
        &self,
        turns: &Arc<Semaphore>,
        request: Request,
        pointer: &str,
    ) -> Result<T, Error> {
        let (api, turn) = (self.clone(), turns.clone().acquire_owned().await);
        let sent = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            api.send(&request)
        });
        let mut reply = sent.await.map_err(Error::failed)??;
        // The decoder's own complaint could quote a token.
        from_json(reply.pointer_mut(pointer).map(Value::take).unwrap_or_default())
            .map_err(|_| Error::failed(format_args!("Vault's reply has no usable {pointer}")))
    }

    fn send(&self, request: &Request) -> Result<Value, Error> {
        let fail = |kind, why: &dyn Display| {
            Error::new(kind, format_args!("Vault's {} failed: {why}", request.path))
        };
        let exchange =
            |url: &str| self.exchange(url, request).map_err(|e| fail(ErrorKind::Interrupted, &e));
        let mut response = exchange(&format!("{}/v1/{}", self.address, request.path))?;
        // A standby has done nothing with the request, so it is safe to repeat.
        if let Some(location) = redirect(&response) {
            self.check_redirect(location).map_err(|why| fail(ErrorKind::Invalid, &why))?;
            response = exchange(location)?;
        }
        let (status, text) = (response.status().as_u16(), response.into_body());
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        let kind = match status {
            200..300 => return Ok(reply),
            404 if request.may_be_absent => return Ok(Value::Null),
            403 => ErrorKind::Denied,
            400 | 404 => ErrorKind::Invalid,
            _ => ErrorKind::Interrupted,
        };
        let reasons = reply["errors"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let words: Vec<_> = reasons.flat_map(str::split_whitespace).collect();
        Err(fail(kind, &format_args!("status {status}: {}", words.join(" "))))
    }

    fn check_redirect(&self, location: &str) -> Result<(), String> {
        match (is_https(location), &self.tls_error) {
            (true, Some(error)) => Err(format!("it redirects to {location}: {error}")),
            (false, _) if is_https(&self.address) => {
                Err(format!("it redirects to {location}, which would drop TLS"))
            }
            _ => Ok(()),
        }
    }

    fn exchange(&self, url: &str, request: &Request) -> Result<Response<String>, ureq::Error> {
        let mut head = http::Request::builder().uri(url).header("X-Vault-Token", &self.token);
        let optional = [
            ("X-Vault-Namespace", self.namespace.as_deref()),
            ("X-Vault-Wrap-TTL", request.wrap_ttl),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                head = head.header(name, value);
            }
        }
        let mut response = match &request.body {
            Some(body) => self.agent.run(head.method(Method::POST).body(body.to_string())?)?,
            None => self.agent.run(head.body(())?)?,
        };
        let text = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string()?;
        Ok(response.map(|_| text))
    }
}

/// Where a standby says that the active Vault is.
fn redirect(response: &Response<String>) -> Option<&str> {
    let is_redirect = matches!(response.status().as_u16(), 301 | 302 | 307 | 308);
    response.headers().get(header::LOCATION).filter(|_| is_redirect)?.to_str().ok()
}

fn is_https(url: &str) -> bool {
    url.parse::<Uri>().is_ok_and(|url| url.scheme() == Some(&Scheme::HTTPS))
}

fn tls(config: &VaultConfig) -> Result<ureq::tls::TlsConfig, Error> {
    let client = HttpsClient {
        ca_file: config.ca_file.as_deref(),
        ca_dir: config.ca_path.as_deref(),
        cert_and_key: config.cert_file.as_deref().zip(config.key_file.as_deref()),
        skip_verify: config.tls_skip_verify,
    };
    client
        .config()
        .map_err(|why| Error::invalid(format_args!("the vault block's TLS files: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_add_tls_and_never_drop_it() {
        let config = VaultConfig { tls_skip_verify: true, ..VaultConfig::default() };
        for (address, location, is_followed) in [
            ("http://a", "http://b/v1/x", true),
            ("http://a", "https://b/v1/x", true),
            ("https://a", "https://b/v1/x", true),
            ("https://a", "http://b/v1/x", false),
            ("HTTPS://a", "HTTP://b/v1/x", false),
            ("https://a", "//b/v1/x", false),
        ] {
            let api = Api::new(address, &VaultToken("t".into()), &config).unwrap();
            assert_eq!(api.check_redirect(location).is_ok(), is_followed, "{address} {location}");
        }
    }
}
