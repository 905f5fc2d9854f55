//! One auth method's provider: its keys and its endpoints.

use std::slice;
use std::sync::Arc;

use drover_model::{AuthMethod, AuthMethodConfig, AuthMethodType, MaybeKeyword};
use drover_rpc::Error;
use jsonwebtoken::Algorithm;
use serde::Deserialize;
use url::Url;

use crate::cache::Cache;
use crate::http::{Client, parse_url};
use crate::jwt::{self, Expected, Unverified};
use crate::keys::{Key, KeySet, MAX_KEYS, certificates};
use crate::{Checks, Claims, provider_fault};

pub struct Provider {
    kind: MaybeKeyword<AuthMethodType>,
    config: AuthMethodConfig,
    algorithms: Vec<Algorithm>,
    source: Source,
    pub checks: Checks,
}

enum Source {
    /// The method lists the keys itself.
    Listed(Arc<Metadata>),
    Remote(Remote, Cache<Metadata>),
}

#[derive(Clone)]
struct Remote {
    client: Client,
    url: Url,
    /// Whether `url` is an issuer's. Otherwise it is that of the keys.
    is_issuer: bool,
}

pub struct Metadata {
    keys: Vec<Key>,
    discovery: Option<Arc<Discovery>>,
}

/// An issuer that serves JWT logins alone may have no endpoint but that of its keys.
#[derive(Deserialize)]
pub struct Discovery {
    pub issuer: String,
    jwks_uri: String,
    #[serde(default)]
    pub authorization_endpoint: String,
    #[serde(default)]
    pub token_endpoint: String,
    #[serde(default)]
    pub userinfo_endpoint: String,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

impl Provider {
    /// It contacts nothing yet.
    pub fn new(method: &AuthMethod, checks: Checks) -> Result<Self, String> {
        let AuthMethod { kind, config, .. } = method;
        let is_jwt = kind.known() == Some(AuthMethodType::Jwt);
        let remote = |url: Url, cas, is_issuer| {
            Source::Remote(Remote { client: Client::new(&url, cas), url, is_issuer }, Cache::new())
        };
        let source = if is_jwt && !config.public_keys.is_empty() {
            let keys = listed_keys(&config.public_keys)?;
            Source::Listed(Arc::new(Metadata { keys, discovery: None }))
        } else if is_jwt && !config.jwks_url.is_empty() {
            let cas = certificates("JWKSCACert", slice::from_ref(&config.jwks_ca))?;
            remote(parse_url("JWKSURL", &config.jwks_url)?, cas, false)
        } else {
            let cas = certificates("DiscoveryCaPem", &config.discovery_cas)?;
            remote(parse_url("OIDCDiscoveryURL", &config.discovery_url)?, cas, true)
        };
        let algorithms = jwt::algorithms(&config.signing_algs)?;
        Ok(Self { kind: kind.clone(), config: config.clone(), algorithms, source, checks })
    }

    pub fn serves(&self, method: &AuthMethod) -> bool {
        self.kind == method.kind && self.config == method.config
    }

    pub async fn discovery(&self) -> Result<(Arc<Discovery>, &Client), Error> {
        match (self.metadata().await?.discovery.clone(), &self.source) {
            (Some(discovery), Source::Remote(remote, _)) => Ok((discovery, &remote.client)),
            _ => Err(Error::failed("the auth method has no OIDCDiscoveryURL")),
        }
    }

    pub async fn verify(&self, token: &str, expected: Expected) -> Result<Claims, Error> {
        let token = Unverified::parse(token, &self.algorithms)?;
        let check = |metadata: Arc<Metadata>| {
            let (token, expected) = (token.clone(), expected.clone());
            self.checks.run(move || token.verify(&metadata.keys, &expected))
        };
        let mut claims = check(self.metadata().await?).await?;
        // The provider may have rotated its keys.
        if let (None, Source::Remote(remote, cache)) = (&claims, &self.source) {
            claims = check(cache.refresh(remote.clone().fetch()).await?).await?;
        }
        claims.ok_or_else(jwt::bad_signature)
    }

    async fn metadata(&self) -> Result<Arc<Metadata>, Error> {
        match &self.source {
            Source::Listed(metadata) => Ok(metadata.clone()),
            Source::Remote(remote, cache) => cache.get(remote.clone().fetch()).await,
        }
    }
}

fn listed_keys(pems: &[String]) -> Result<Vec<Key>, String> {
    if pems.len() > MAX_KEYS {
        return Err(format!("JWTValidationPubKeys has more than {MAX_KEYS} keys"));
    }
    let unusable = "JWTValidationPubKeys takes public keys or certificates in PEM: RSA of 2048 \
        bits or more, P-256, P-384 or Ed25519";
    pems.iter().map(|pem| Key::from_pem(pem).ok_or_else(|| unusable.to_owned())).collect()
}

impl Remote {
    async fn fetch(self) -> Result<Metadata, Error> {
        let fetched = self.try_fetch().await;
        fetched.inspect_err(|error| tracing::warn!(%error, "cannot fetch an auth method's keys"))
    }

    async fn try_fetch(&self) -> Result<Metadata, Error> {
        let discovery = if self.is_issuer { Some(self.discover().await?) } else { None };
        let url = match &discovery {
            Some(discovery) => endpoint("jwks_uri", &discovery.jwks_uri)?,
            None => self.url.clone(),
        };
        let keys = self.client.get::<KeySet>(&url, None).await?.usable_keys();
        Ok(Metadata { keys, discovery: discovery.map(Arc::new) })
    }

    async fn discover(&self) -> Result<Discovery, Error> {
        let own = self.url.as_str().trim_end_matches('/');
        let url = endpoint("OIDCDiscoveryURL", &format!("{own}/.well-known/openid-configuration"))?;
        let discovery: Discovery = self.client.get(&url, None).await?;
        let issuer = endpoint("issuer", &discovery.issuer)?;
        if issuer.as_str().trim_end_matches('/') != own {
            let why = format_args!("its issuer is {issuer}, which OIDCDiscoveryURL must equal");
            return Err(provider_fault(why));
        }
        Ok(discovery)
    }
}

/// Reads a URL that the provider has named.
pub fn endpoint(field: &str, text: &str) -> Result<Url, Error> {
    parse_url(field, text).map_err(provider_fault)
}
