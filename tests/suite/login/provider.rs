//! Vault as an identity provider, with one user, of the team `Web`.

use drover_tests::{Api, Vault, text};
use serde_json::{Value, json};
use url::Url;

pub const CALLBACK: &str = "http://localhost:4649/oidc/callback";
const CLAIMS: &str = r#"{"team": {{identity.entity.metadata.team}}}"#;

pub struct Provider {
    pub vault: Vault,
    user: Api,
}

impl Provider {
    pub fn start() -> Self {
        let vault = Vault::start();
        let policy = r#"path "identity/oidc/token/*" { capabilities = ["read"] }"#;
        vault.write("sys/policies/acl/jwts", json!({"policy": policy}));
        vault.write("sys/auth/userpass", json!({"type": "userpass"}));
        vault.write("auth/userpass/users/ann", json!({"password": "p", "policies": "jwts"}));
        let auth = vault.write("auth/userpass/login/ann", json!({"password": "p"}))["auth"].take();
        let entity = format!("identity/entity/id/{}", text(&auth["entity_id"]));
        vault.write(&entity, json!({"metadata": {"team": "Web"}}));

        vault.write("identity/oidc/config", json!({"issuer": vault.url()}));
        vault.write("identity/oidc/key/ci", json!({"allowed_client_ids": "*"}));
        vault.write("identity/oidc/scope/team", json!({"template": CLAIMS}));
        let sso =
            json!({"issuer": vault.url(), "allowed_client_ids": "*", "scopes_supported": "team"});
        vault.write("identity/oidc/provider/sso", sso);
        Self { user: vault.api_as(&text(&auth["client_token"])), vault }
    }

    pub fn jwt_issuer(&self) -> String {
        format!("{}/v1/identity/oidc", self.vault.url())
    }

    pub fn jwt_config(&self) -> Value {
        json!({
            "OIDCDiscoveryURL": self.jwt_issuer(), "BoundIssuer": [self.jwt_issuer()],
            "BoundAudiences": ["drover"], "ClaimMappings": {"team": "team"},
        })
    }

    /// A JWT for the audience `drover`, unless `changes` to Vault's role say otherwise.
    pub fn jwt(&self, changes: Value) -> String {
        let mut role = json!({"key": "ci", "client_id": "drover", "ttl": "1h", "template": CLAIMS});
        role.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.vault.write("identity/oidc/role/ci", role);
        text(&self.user.get("/v1/identity/oidc/token/ci").json()["data"]["token"])
    }

    /// Registers the cluster as a client.
    pub fn oidc_config(&self, redirect_uri: &str) -> Value {
        let client = json!({"redirect_uris": [redirect_uri], "assignments": "allow_all"});
        self.vault.write("identity/oidc/client/drover", client);
        let client = self.vault.api().get("/v1/identity/oidc/client/drover").json()["data"].take();
        json!({
            "OIDCDiscoveryURL": format!("{}/provider/sso", self.jwt_issuer()),
            "OIDCClientID": client["client_id"], "OIDCClientSecret": client["client_secret"],
            "OIDCEnablePKCE": true, "OIDCScopes": ["team"], "AllowedRedirectURIs": [redirect_uri],
            "ClaimMappings": {"team": "team"},
        })
    }

    /// Does what Vault's page does for a user who has signed in, and gives the address that it would
    /// send the browser back to.
    pub fn authorize(&self, auth_url: &str) -> Url {
        let path = auth_url.replace(&format!("{}/ui/vault/", self.vault.url()), "/v1/");
        let granted = self.user.get(&path).json();
        let back = parameter(&Url::parse(auth_url).unwrap(), "redirect_uri");
        let query = ["code", "state"].map(|name| (name, text(&granted[name])));
        Url::parse_with_params(&back, query).unwrap()
    }

    /// Takes an OIDC login as far as the body that completes it.
    pub fn begin(&self, api: Api, method: &str) -> Value {
        let mut body =
            json!({"AuthMethodName": method, "RedirectURI": CALLBACK, "ClientNonce": "n"});
        let back =
            self.authorize(&text(&api.put("/v1/acl/oidc/auth-url", &body).json()["AuthURL"]));
        body["State"] = parameter(&back, "state").into();
        body["Code"] = parameter(&back, "code").into();
        body
    }
}

fn parameter(url: &Url, name: &str) -> String {
    url.query_pairs().find(|(key, _)| key == name).expect(name).1.into_owned()
}
