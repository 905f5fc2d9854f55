//! OpenID Connect's authorization code flow.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use drover_identity::RootKeys;
use drover_model::{AuthMethod, Timestamp};
use drover_rpc::Error;
use drover_rpc::methods::login::{CompleteAuth, GetAuthUrl};
use drover_storage::State;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};
use url::{Host, Url};

use crate::http::{Client, Reply};
use crate::jwt::Expected;
use crate::oidc_state::{Attempt, OidcStates, Verifier};
use crate::provider::{Provider, endpoint};
use crate::{Claims, assertion, rejected};

const MAX_PARAMETER_BYTES: usize = 8 << 10;
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub struct Flow<'a> {
    pub provider: Arc<Provider>,
    pub method: &'a AuthMethod,
    pub state: &'a State,
    pub keys: &'a RootKeys,
    pub states: &'a OidcStates,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

impl Flow<'_> {
    pub async fn auth_url(self, request: &GetAuthUrl) -> Result<String, Error> {
        let config = &self.method.config;
        let attempt = self.attempt(&request.redirect_uri, &request.client_nonce)?;
        let (discovery, _) = self.provider.discovery().await?;
        let (state, Verifier(verifier)) =
            self.states.issue(self.state, &attempt, Timestamp::now())?;
        let others = config.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let scopes = Vec::from_iter(["openid"].into_iter().chain(others));

        let mut url = endpoint("authorization_endpoint", &discovery.authorization_endpoint)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &config.client_id),
            ("redirect_uri", attempt.redirect_uri),
            ("scope", &scopes.join(" ")),
            ("nonce", attempt.nonce),
            ("state", &state),
        ]);
        if config.enable_pkce {
            let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
            url.query_pairs_mut()
                .extend_pairs([("code_challenge", &*challenge), ("code_challenge_method", "S256")]);
        }
        Ok(url.into())
    }

    pub async fn complete(self, request: &CompleteAuth) -> Result<Claims, Error> {
        let config = &self.method.config;
        let attempt = self.attempt(&request.redirect_uri, &request.client_nonce)?;
        require_parameter("State", &request.state)?;
        require_parameter("Code", &request.code.0)?;
        let verifier = self.states.spend(self.state, &attempt, &request.state, Timestamp::now())?;
        let (discovery, client) = self.provider.discovery().await?;
        let names_issuer =
            discovery.authorization_response_iss_parameter_supported || !request.iss.is_empty();
        if names_issuer && request.iss != discovery.issuer {
            return Err(rejected("Iss is not the provider's issuer"));
        }

        let url = endpoint("token_endpoint", &discovery.token_endpoint)?;
        let tokens = self.redeem(client, &url, request, verifier).await?;
        let expected = Expected::of_id_token(config, &discovery.issuer);
        let mut claims = self.provider.verify(&tokens.id_token, expected).await?;
        if claims.get("nonce").and_then(Value::as_str) != Some(attempt.nonce) {
            return Err(rejected("the ID token's nonce is not this login's"));
        }
        if !is_issued_to(&claims, &config.client_id) {
            return Err(rejected("the ID token was issued to another client"));
        }

        if !config.disable_user_info && !discovery.userinfo_endpoint.is_empty() {
            let url = endpoint("userinfo_endpoint", &discovery.userinfo_endpoint)?;
            let bearer = format!("Bearer {}", tokens.access_token);
            let mut user_info: Claims = client.get(&url, Some(bearer)).await?;
            if user_info.get("sub") != claims.get("sub") {
                return Err(rejected("the user info is about someone else than the ID token"));
            }
            user_info.remove("iss");
            claims.extend(user_info);
        }
        Ok(claims)
    }

    fn attempt<'a>(&'a self, redirect_uri: &'a str, nonce: &'a str) -> Result<Attempt<'a>, Error> {
        require_parameter("RedirectURI", redirect_uri)?;
        require_parameter("ClientNonce", nonce)?;
        let allowed = &self.method.config.allowed_redirect_uris;
        if !allowed.is_empty() && !allowed.iter().any(|it| is_same_redirect(it, redirect_uri)) {
            return Err(Error::invalid(format_args!(
                "{redirect_uri:?} is not among the auth method's AllowedRedirectURIs"
            )));
        }
        Ok(Attempt { method: self.method, redirect_uri, nonce })
    }

    /// Exchanges the code for tokens.
    async fn redeem(
        &self,
        client: &Client,
        url: &Url,
        request: &CompleteAuth,
        Verifier(verifier): Verifier,
    ) -> Result<Tokens, Error> {
        let config = &self.method.config;
        let (id, secret) = (&*config.client_id, &*config.client_secret.0);
        let form = |credentials: &[(&str, &str)]| {
            let mut form = Serializer::new(String::new());
            form.append_pair("grant_type", "authorization_code")
                .append_pair("code", &request.code.0)
                .append_pair("redirect_uri", &request.redirect_uri)
                .extend_pairs(config.enable_pkce.then_some(("code_verifier", &verifier)))
                .extend_pairs(credentials);
            Some(form.finish())
        };
        let reply = if let Some(assertion) = self.client_assertion().await? {
            let credentials = [
                ("client_id", id),
                ("client_assertion_type", ASSERTION_TYPE),
                ("client_assertion", &assertion),
            ];
            client.send(url, None, form(&credentials)).await?
        } else if secret.is_empty() {
            client.send(url, None, form(&[("client_id", id)])).await?
        } else {
            let [user, password] =
                [id, secret].map(|text| String::from_iter(byte_serialize(text.as_bytes())));
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            let reply = client.send(url, Some(basic), form(&[])).await?;
            // Some providers take the secret only in the form, and say so for no single client.
            if reply.status.is_client_error() && reply.json["error"] != "invalid_grant" {
                client
                    .send(url, None, form(&[("client_id", id), ("client_secret", secret)]))
                    .await?
            } else {
                reply
            }
        };
        refusal(&reply).map_or_else(|| reply.decode(url), Err)
    }

    async fn client_assertion(&self) -> Result<Option<String>, Error> {
        if self.method.config.client_assertion.is_none() {
            return Ok(None);
        }
        let (config, keys) = (self.method.config.clone(), self.keys.clone());
        let state = self.state.clone();
        self.provider.checks.run(move || assertion::sign(&config, &keys, &state)).await
    }
}

fn require_parameter(name: &str, value: &str) -> Result<(), Error> {
    match value.len() {
        0 => Err(Error::invalid(format_args!("missing {name}"))),
        1..=MAX_PARAMETER_BYTES => Ok(()),
        _ => Err(Error::invalid(format_args!("{name} is longer than {MAX_PARAMETER_BYTES} bytes"))),
    }
}

/// A program on the user's own machine may listen on any port, as RFC 8252 has it.
fn is_same_redirect(allowed: &str, given: &str) -> bool {
    let on_any_port = |text: &str| {
        let mut url = Url::parse(text).ok()?;
        let is_loopback = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(ip) => ip.is_loopback(),
            Host::Ipv6(ip) => ip.is_loopback(),
        };
        (is_loopback && url.set_port(None).is_ok()).then_some(url)
    };
    allowed == given || on_any_port(allowed).is_some_and(|url| Some(url) == on_any_port(given))
}

fn is_issued_to(claims: &Claims, client_id: &str) -> bool {
    match claims.get("azp").or(claims.get("aud")) {
        Some(Value::Array(audiences)) => audiences.iter().any(|it| it == client_id),
        party => party.is_some_and(|it| it == client_id),
    }
}

/// Why the token endpoint says no. Its description is left out, since it may quote the secret.
fn refusal(reply: &Reply) -> Option<Error> {
    let code = reply.json["error"].as_str().filter(|_| reply.status.is_client_error())?;
    let hint = match code {
        "invalid_client" => "; check the auth method's client ID and secret",
        "invalid_grant" => "; the code is wrong, old or used already",
        _ => "",
    };
    Some(rejected(format_args!("the provider answered {code:.64}{hint}")))
}
