//! Logging in, with a real Vault as the provider. `drover-login` has the finer cases.

mod clis;
mod faults;
mod page;
mod provider;
mod teams;

use drover_tests::{Api, text};
use serde_json::{Value, json};

pub use self::provider::{CALLBACK, Provider};

/// Adds a method, by which those of the team `web` get the policy `team-web`, which reads nodes.
#[track_caller]
pub fn add_method(root: Api, name: &str, kind: &str, locality: &str, config: Value) {
    root.put_policy("team-web", r#"node { policy = "read" }"#);
    let method = json!({
        "Name": name, "Type": kind, "TokenLocality": locality, "MaxTokenTTL": "1h", "Config": config,
    });
    root.put("/v1/acl/auth-method", &method).json();
    let rule = json!({"AuthMethod": name, "BindType": "policy", "BindName": "team-${value.team}"});
    root.put("/v1/acl/binding-rule", &rule).json();
}

/// The status with which a token is answered when it asks for the nodes.
#[track_caller]
pub fn status_for(api: Api, token: &Value) -> u16 {
    api.with_token(&text(&token["SecretID"])).get("/v1/nodes").status
}

fn log_in(api: Api, method: &str, jwt: &str) -> drover_tests::Response {
    api.put("/v1/acl/login", &json!({"AuthMethodName": method, "LoginToken": jwt}))
}
