//! Logins against a provider that says whatever a test wants. The suite has them against Vault.

mod binding;
mod jwt;
mod methods;
mod mock;
mod oidc;

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_config::KeyringConfig;
use drover_identity::RootKeys;
use drover_model::{AuthMethod, KeyState, RootKey, Timestamp, from_json};
use drover_rpc::{Error, ErrorKind};
use drover_storage::{Row, State};
use rcgen::{KeyPair, PKCS_ED25519, PKCS_RSA_SHA256, SigningKey};
use serde_json::{Value, json};

use self::mock::Mock;
use crate::{Claims, Logins, check_method};

static RSA: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap());

/// It has an active root key.
static STATE: LazyLock<State> = LazyLock::new(|| {
    let mut state = State::default();
    let key = RootKey { state: KeyState::Active, ..root_keys().generate_here().unwrap() };
    state.load(Row::RootKey(Arc::new(key)));
    state
});

fn root_keys() -> RootKeys {
    RootKeys::new(&KeyringConfig::default()).unwrap()
}

fn logins() -> Logins {
    Logins::new(root_keys())
}

fn ed25519() -> KeyPair {
    KeyPair::generate_for(&PKCS_ED25519).unwrap()
}

fn try_method(kind: &str, config: Value) -> Result<AuthMethod, String> {
    let fields = json!({"Name": "m", "Type": kind, "TokenLocality": "local", "Config": config});
    let mut method: AuthMethod = from_json(fields)?;
    method.complete(None);
    check_method(&method).map(|()| method)
}

#[track_caller]
fn method(kind: &str, config: Value) -> AuthMethod {
    try_method(kind, config).unwrap()
}

/// A member of `changes` that is null removes the one of `base`.
fn merged(mut base: Value, changes: &Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    drover_model::drop_nulls(&mut base);
    base
}

fn unsigned(header: &Value, claims: &Value) -> String {
    [header, claims].map(|part| BASE64.encode(part.to_string())).join(".")
}

fn signed(key: &KeyPair, header: &Value, claims: &Value) -> String {
    let message = unsigned(header, claims);
    format!("{message}.{}", BASE64.encode(key.sign(message.as_bytes()).unwrap()))
}

fn from_now(seconds: i64) -> i64 {
    Timestamp::now().unix_secs() + seconds
}

#[track_caller]
fn assert_fails(outcome: Result<Claims, Error>, kind: ErrorKind, reason: &str) {
    let error = outcome.expect_err(reason);
    assert!(error.kind == kind && error.message.contains(reason), "{reason}: {error:?}");
}
