use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use drover_model::{AuthSecret, Span};
use drover_rpc::methods::login::{CompleteAuth, GetAuthUrl};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use url::Url;

use super::*;
use crate::oidc_state::{Attempt, OidcStates};

const CALLBACK: &str = "http://localhost:4649/oidc/callback";
const SECRET: &str = "a secret of more than thirty-two bytes";

struct Site {
    mock: Mock,
    key: KeyPair,
    method: AuthMethod,
    logins: Logins,
}

impl Site {
    fn new(changes: Value) -> Self {
        let (mock, key) = (Mock::start(), ed25519());
        let config = json!({
            "OIDCDiscoveryURL": mock.url, "DiscoveryCaPem": [mock.ca], "SigningAlgs": ["EdDSA"],
            "OIDCClientID": "drover", "OIDCClientSecret": SECRET, "OIDCEnablePKCE": true,
            "OIDCScopes": ["groups", "openid"], "AllowedRedirectURIs": [CALLBACK],
        });
        mock.publish("k", &key);
        mock.set("/user", json!({"sub": "ann", "iss": "other", "team": "web"}));
        let method = method("OIDC", merged(config, &changes));
        let site = Self { mock, key, method, logins: logins() };
        site.issue(&json!({}));
        site
    }

    fn issue(&self, changes: &Value) {
        let claims = json!({
            "iss": self.mock.url, "aud": "drover", "sub": "ann", "nonce": "n", "team": "none",
            "iat": from_now(0), "exp": from_now(300),
        });
        let id_token = signed(&self.key, &json!({"alg": "EdDSA"}), &merged(claims, changes));
        self.mock.set("/token", json!({"id_token": id_token, "access_token": "access"}));
    }

    async fn auth_url(&self, redirect_uri: &str) -> Result<BTreeMap<String, String>, Error> {
        let (redirect_uri, client_nonce) = (redirect_uri.to_owned(), "n".to_owned());
        let request = GetAuthUrl { redirect_uri, client_nonce, ..GetAuthUrl::default() };
        let url = self.logins.auth_url(&STATE, &self.method, &request).await?;
        Ok(Url::parse(&url).unwrap().query_pairs().into_owned().collect())
    }

    async fn begin(&self) -> CompleteAuth {
        callback(&self.auth_url(CALLBACK).await.unwrap())
    }

    async fn complete(&self, request: &CompleteAuth) -> Result<Claims, Error> {
        self.logins.complete(&STATE, &self.method, request).await
    }

    async fn log_in(&self) -> Result<Claims, Error> {
        self.complete(&self.begin().await).await
    }
}

fn callback(query: &BTreeMap<String, String>) -> CompleteAuth {
    CompleteAuth {
        redirect_uri: query["redirect_uri"].clone(),
        client_nonce: query["nonce"].clone(),
        state: query["state"].clone(),
        code: AuthSecret("code".to_owned()),
        ..CompleteAuth::default()
    }
}

#[tokio::test]
async fn a_login_proves_its_challenge_and_ends_on_another_server() {
    let mut site = Site::new(json!({}));
    let query = site.auth_url(CALLBACK).await.unwrap();
    assert_eq!([&query["scope"], &query["tenant"]], ["openid groups", "1"]);
    site.logins = logins();
    let claims = site.complete(&callback(&query)).await.unwrap();
    assert_eq!([&claims["team"], &claims["iss"]], ["web", &site.mock.url]);

    let sent = site.mock.requests_for("/token").remove(0);
    let proof = BASE64.encode(digest(&SHA256, sent.form["code_verifier"].as_bytes()));
    assert_eq!(proof, query["code_challenge"]);
    assert!(sent.authorization.unwrap().starts_with("Basic "));
    assert_eq!(site.mock.requests_for("/user")[0].authorization.as_deref(), Some("Bearer access"));
}

#[tokio::test]
async fn a_state_serves_once_and_only_its_own_login() {
    let site = Site::new(json!({}));
    let (good, other_port) = (site.begin().await, CALLBACK.replace("4649", "5000"));
    for (request, reason) in [
        (CompleteAuth { client_nonce: "other".to_owned(), ..good.clone() }, "the state is not"),
        (CompleteAuth { redirect_uri: other_port, ..good.clone() }, "the state is not"),
        (CompleteAuth { state: "AAAA".to_owned(), ..good.clone() }, "the state is not"),
        (CompleteAuth { iss: "https://other".to_owned(), ..site.begin().await }, "Iss"),
    ] {
        assert_fails(site.complete(&request).await, ErrorKind::Unauthenticated, reason);
    }
    assert!(site.mock.requests_for("/token").is_empty());
    site.complete(&good).await.unwrap();
    assert_fails(site.complete(&good).await, ErrorKind::Unauthenticated, "used already");

    let (states, now) = (OidcStates::new(root_keys()), Timestamp::now());
    let attempt = Attempt { method: &site.method, redirect_uri: CALLBACK, nonce: "n" };
    let (text, _) = states.issue(&STATE, &attempt, now).unwrap();
    let is_good =
        |minutes| states.spend(&STATE, &attempt, &text, now + Span::mins(minutes)).is_ok();
    assert_eq!([10, 9].map(is_good), [false, true]);
}

#[tokio::test]
async fn a_redirect_must_be_listed_but_for_its_port_on_loopback() {
    let site = Site::new(json!({"AllowedRedirectURIs": [CALLBACK, "https://a.test/ui"]}));
    for (uri, is_allowed) in [
        ("https://a.test/ui", true),
        ("http://localhost:1/oidc/callback", true),
        ("https://a.test:1/ui", false),
        ("https://a.test/ui/more", false),
        ("http://localhost:4649/other", false),
        ("http://localhost:4649@b.test/oidc/callback", false),
        ("", false),
    ] {
        assert_eq!(site.auth_url(uri).await.is_ok(), is_allowed, "{uri}");
    }
}

#[tokio::test]
async fn what_the_provider_answers_must_be_about_this_login() {
    let site = Site::new(json!({}));
    for (changes, reason) in [
        (json!({"nonce": "other"}), "nonce"),
        (json!({"nonce": null}), "nonce"),
        (json!({"iss": "https://other"}), "issuer"),
        (json!({"aud": "other"}), "audience"),
        (json!({"aud": ["drover", "other"], "azp": "other"}), "another client"),
        (json!({"exp": null}), "claim exp"),
        (json!({"exp": from_now(-90)}), "expired"),
        (json!({"sub": "bob"}), "someone else"),
    ] {
        site.issue(&changes);
        assert_fails(site.log_in().await, ErrorKind::Unauthenticated, reason);
    }

    let site = Site::new(json!({"OIDCDisableUserInfo": true}));
    site.mock.announce(&json!({"authorization_response_iss_parameter_supported": true}));
    assert_fails(site.log_in().await, ErrorKind::Unauthenticated, "Iss");
    let named = CompleteAuth { iss: site.mock.url.clone(), ..site.begin().await };
    assert_eq!(site.complete(&named).await.unwrap()["team"], "none");
}

#[tokio::test]
async fn a_refused_secret_is_tried_in_the_form_and_never_quoted() {
    let site = Site::new(json!({}));
    site.mock.set("/token", json!({"error": "invalid_client", "error_description": SECRET}));
    let error = site.log_in().await.unwrap_err().message;
    assert!(error.contains("invalid_client") && !error.contains(SECRET), "{error}");
    let second = site.mock.requests_for("/token").remove(1);
    assert_eq!((second.authorization, &*second.form["client_secret"]), (None, SECRET));
}

#[tokio::test]
async fn a_client_assertion_is_signed_by_the_key_that_the_method_names() {
    let root = STATE.active_key().unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&*RSA).unwrap();
    let own = json!({"PemKey": RSA.serialize_pem(), "PemCert": certificate.pem()});
    for (assertion, algorithm, key, (header, value)) in [
        (
            json!({"KeySource": "nomad"}),
            Algorithm::RS256,
            DecodingKey::from_rsa_der(&root.rsa_public),
            ("kid", root.id.to_string()),
        ),
        (
            json!({"KeySource": "client_secret", "ExtraHeaders": {"app": "1"}}),
            Algorithm::HS256,
            DecodingKey::from_secret(SECRET.as_bytes()).unwrap(),
            ("app", "1".to_owned()),
        ),
        (
            json!({"KeySource": "private_key", "KeyAlgorithm": "RS512", "PrivateKey": own}),
            Algorithm::RS512,
            DecodingKey::from_rsa_der(RSA.public_key_raw()),
            ("x5t#S256", BASE64.encode(digest(&SHA256, certificate.der()))),
        ),
    ] {
        let site = Site::new(json!({"OIDCClientAssertion": assertion}));
        site.log_in().await.unwrap();
        let sent = site.mock.requests_for("/token").remove(0);
        assert!(sent.authorization.is_none() && !sent.form.contains_key("client_secret"));
        let mut validation = Validation::new(algorithm);
        validation.set_audience(&[&site.mock.url]);
        let token =
            jsonwebtoken::decode::<Value>(&sent.form["client_assertion"], &key, &validation);
        let token = token.unwrap();
        assert_eq!([&token.claims["iss"], &token.claims["sub"]], ["drover"; 2]);
        assert_eq!(json!(token.header)[header], value);
    }
}
