//! Auth methods: whose word the servers take for who a caller is.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::validate_acl_name;
use crate::keyword::keywords;
use crate::{AuthMethodName, Index, MaybeKeyword, Span, Time, text_in_json};

/// Where a CLI waits for the browser to come back from an OIDC provider, at `localhost`.
pub const LOGIN_CALLBACK_PORT: u16 = 4649;
const DEFAULT_TOKEN_NAME_FORMAT: &str = "${auth_method_type}-${auth_method_name}";
/// What a secret reads back as.
const REDACTED: &str = "redacted";
const MAX_BYTES: usize = 256 << 10;
const MAX_LEEWAY: Span = Span::hours(24);

keywords! {
    AuthMethodType "unknown auth method type" {
        Oidc = "OIDC",
        Jwt = "JWT",
    }

    TokenLocality "unknown token locality" {
        Local = "local",
        Global = "global",
    }

    /// What signs a client assertion.
    KeySource "unknown key source" {
        RootKey = "nomad",
        PrivateKey = "private_key",
        ClientSecret = "client_secret",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AuthMethod {
    pub name: AuthMethodName,
    #[serde(rename = "Type")]
    pub kind: MaybeKeyword<AuthMethodType>,
    pub token_locality: MaybeKeyword<TokenLocality>,
    pub token_name_format: String,
    #[serde(rename = "MaxTokenTTL", with = "text_in_json")]
    pub max_token_ttl: Span,
    #[serde(rename = "Default")]
    pub is_default: bool,
    pub config: AuthMethodConfig,
    /// It tells the method from an earlier one of the same name, in every region.
    pub create_time: Time,
    pub modify_time: Time,
    pub create_index: Index,
    pub modify_index: Index,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AuthMethodConfig {
    #[serde(rename = "JWTValidationPubKeys")]
    pub public_keys: Vec<String>,
    #[serde(rename = "JWKSURL")]
    pub jwks_url: String,
    #[serde(rename = "JWKSCACert")]
    pub jwks_ca: String,
    #[serde(rename = "OIDCDiscoveryURL")]
    pub discovery_url: String,
    #[serde(rename = "DiscoveryCaPem")]
    pub discovery_cas: Vec<String>,
    #[serde(rename = "OIDCClientID")]
    pub client_id: String,
    #[serde(rename = "OIDCClientSecret")]
    pub client_secret: AuthSecret,
    #[serde(rename = "OIDCClientAssertion")]
    pub client_assertion: Option<ClientAssertion>,
    #[serde(rename = "OIDCEnablePKCE")]
    pub enable_pkce: bool,
    #[serde(rename = "OIDCDisableUserInfo")]
    pub disable_user_info: bool,
    #[serde(rename = "OIDCScopes")]
    pub scopes: Vec<String>,
    #[serde(rename = "AllowedRedirectURIs")]
    pub allowed_redirect_uris: Vec<String>,
    pub bound_audiences: Vec<String>,
    #[serde(rename = "BoundIssuer")]
    pub bound_issuers: Vec<String>,
    pub signing_algs: Vec<String>,
    #[serde(serialize_with = "leeway", deserialize_with = "text_in_json::deserialize")]
    pub expiration_leeway: Span,
    #[serde(serialize_with = "leeway", deserialize_with = "text_in_json::deserialize")]
    pub not_before_leeway: Span,
    #[serde(serialize_with = "leeway", deserialize_with = "text_in_json::deserialize")]
    pub clock_skew_leeway: Span,
    /// From a claim's name, or a JSON pointer, to the name that binding rules know it by.
    pub claim_mappings: BTreeMap<String, String>,
    pub list_claim_mappings: BTreeMap<String, String>,
    pub verbose_logging: bool,
}

/// A JWT by which the servers prove themselves to the provider, in place of the client secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ClientAssertion {
    pub key_source: MaybeKeyword<KeySource>,
    pub audience: Vec<String>,
    pub key_algorithm: String,
    pub private_key: Option<AssertionKey>,
    pub extra_headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AssertionKey {
    pub pem_key: AuthSecret,
    pub pem_key_file: String,
    #[serde(rename = "KeyIDHeader")]
    pub key_id_header: String,
    #[serde(rename = "KeyID")]
    pub key_id: String,
    pub pem_cert: String,
    pub pem_cert_file: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AuthSecret(pub String);

impl fmt::Debug for AuthSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// The API writes an unset leeway as empty text.
fn leeway<S: Serializer>(span: &Span, to: S) -> Result<S::Ok, S::Error> {
    if to.is_human_readable() && *span == Span::ZERO {
        return to.serialize_str("");
    }
    text_in_json::serialize(span, to)
}

impl AuthMethod {
    /// Fills in what a request leaves out: from the method that it changes, or else by default.
    pub fn complete(&mut self, stored: Option<&Self>) {
        if let Some(stored) = stored {
            fill_unset(&mut self.kind, &stored.kind);
            fill_unset(&mut self.token_locality, &stored.token_locality);
            fill_unset(&mut self.token_name_format, &stored.token_name_format);
            fill_unset(&mut self.max_token_ttl, &stored.max_token_ttl);
            fill_unset(&mut self.config, &stored.config);
            // The stock CLI updates a method by sending back what it has read.
            for (own, stored) in self.config.secrets_mut().zip(stored.config.clone().secrets_mut())
            {
                if own.0 == REDACTED && !stored.0.is_empty() {
                    *own = stored.clone();
                }
            }
        }
        fill_unset(&mut self.token_name_format, &DEFAULT_TOKEN_NAME_FORMAT.to_owned());
        if let Some(assertion) = &mut self.config.client_assertion {
            assertion.fill_defaults(&self.config.discovery_url);
        }
    }

    /// As the API and events show it.
    pub fn redacted(&self) -> Self {
        let mut shown = self.clone();
        for secret in shown.config.secrets_mut().filter(|secret| !secret.0.is_empty()) {
            REDACTED.clone_into(&mut secret.0);
        }
        shown
    }

    pub fn is_global(&self) -> bool {
        self.token_locality.known() == Some(TokenLocality::Global)
    }

    /// Checks what needs no knowledge of keys, URLs or templates.
    pub fn validate(&self) -> Result<(), String> {
        validate_acl_name(&self.name)?;
        if serde_json::to_vec(self).is_ok_and(|json| json.len() > MAX_BYTES) {
            return Err(format!("it is larger than {MAX_BYTES} bytes"));
        }
        let Some(kind) = self.kind.known() else {
            return Err(format!("Type must be OIDC or JWT, not \"{}\"", self.kind));
        };
        if self.token_locality.known().is_none() {
            let given = &self.token_locality;
            return Err(format!("TokenLocality must be local or global, not \"{given}\""));
        }
        self.config.validate(kind)
    }
}

impl AuthMethodConfig {
    fn secrets_mut(&mut self) -> impl Iterator<Item = &mut AuthSecret> {
        let key = self.client_assertion.as_mut().and_then(|it| it.private_key.as_mut());
        [&mut self.client_secret].into_iter().chain(key.map(|key| &mut key.pem_key))
    }

    fn validate(&self, kind: AuthMethodType) -> Result<(), String> {
        let has_keys = !(self.public_keys.is_empty()
            && self.jwks_url.is_empty()
            && self.discovery_url.is_empty());
        let leeways = [self.expiration_leeway, self.not_before_leeway, self.clock_skew_leeway];
        let problem = match kind {
            AuthMethodType::Oidc if self.discovery_url.is_empty() => "missing OIDCDiscoveryURL",
            AuthMethodType::Oidc if self.client_id.is_empty() => "missing OIDCClientID",
            AuthMethodType::Jwt if !has_keys => {
                "a JWT method needs JWTValidationPubKeys, JWKSURL or OIDCDiscoveryURL"
            }
            _ if self.clone().secrets_mut().any(|secret| secret.0 == REDACTED) => {
                "\"redacted\" stands for a stored secret, and there is none: give the secret itself"
            }
            _ if leeways.iter().any(|leeway| *leeway > MAX_LEEWAY) => {
                return Err(format!("a leeway may be {MAX_LEEWAY} at most"));
            }
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }
}

impl ClientAssertion {
    fn fill_defaults(&mut self, discovery_url: &str) {
        fill_unset(&mut self.audience, &vec![discovery_url.to_owned()]);
        let is_symmetric = self.key_source.known() == Some(KeySource::ClientSecret);
        let algorithm = if is_symmetric { "HS256" } else { "RS256" };
        fill_unset(&mut self.key_algorithm, &algorithm.to_owned());
        if let Some(key) = &mut self.private_key {
            let header = if key.key_id.is_empty() { "x5t#S256" } else { "kid" };
            fill_unset(&mut key.key_id_header, &header.to_owned());
        }
    }
}

pub(super) fn fill_unset<T: Clone + Default + PartialEq>(field: &mut T, fallback: &T) {
    if *field == T::default() {
        field.clone_from(fallback);
    }
}
