//! The settings of root keys, identities and Vault.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use drover_model::{DEFAULT_CLUSTER, IdentityDefaults, Integrations};

use super::AgentConfig;
use super::read::Setting::{Block, Set};
use super::read::{Field, Outcome, Section, Unused};
use super::settings::field;
use crate::hcl1::{Entry, Value};

/// All but `key_file` are from the `server` block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyringConfig {
    /// Holds the key that encrypts the root keys. Without it they are stored as they are.
    pub key_file: Option<PathBuf>,
    /// The URL under which others find `/.well-known/`.
    pub oidc_issuer: Option<String>,
    pub root_key_gc_interval: Duration,
    /// How long a retired key is kept after its last use may have begun.
    pub root_key_gc_threshold: Duration,
    pub root_key_rotation_threshold: Duration,
    /// Of introduction tokens, as is `max_identity_ttl`.
    pub default_identity_ttl: Duration,
    pub max_identity_ttl: Duration,
}

impl Default for KeyringConfig {
    fn default() -> Self {
        Self {
            key_file: None,
            oidc_issuer: None,
            root_key_gc_interval: Duration::from_mins(10),
            root_key_gc_threshold: Duration::from_hours(1),
            root_key_rotation_threshold: Duration::from_hours(720),
            default_identity_ttl: Duration::from_mins(5),
            max_identity_ttl: Duration::from_mins(30),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VaultConfig {
    pub enabled: bool,
    pub default_identity: Option<IdentityDefaults>,
    /// Where the built-in worker logs its tasks in.
    pub jwt_auth_backend_path: String,
    /// A server needs this and all below it only to make tokens for clients that cannot log in.
    pub address: Option<String>,
    pub token: Option<VaultToken>,
    pub namespace: Option<String>,
    pub create_from_role: Option<String>,
    pub task_token_ttl: Duration,
    /// Whether a job may ask for policies without showing a token that has them.
    pub allow_unauthenticated: bool,
    pub ca_file: Option<PathBuf>,
    pub ca_path: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub tls_skip_verify: bool,
}

impl Default for VaultConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            default_identity: None,
            jwt_auth_backend_path: "jwt-nomad".to_owned(),
            address: None,
            token: None,
            namespace: None,
            create_from_role: None,
            task_token_ttl: Duration::from_hours(72),
            allow_unauthenticated: true,
            ca_file: None,
            ca_path: None,
            cert_file: None,
            key_file: None,
            tls_skip_verify: false,
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct VaultToken(pub String);

impl fmt::Debug for VaultToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl AgentConfig {
    pub fn integrations(&self) -> Integrations<'_> {
        Integrations {
            vault_enabled: self.vault.enabled,
            derives_vault_tokens: self.vault.token.is_some(),
            vault_identity: self.vault.default_identity.as_ref(),
            service_identity: self.consul.service_identity.as_ref(),
            task_identity: self.consul.task_identity.as_ref(),
        }
    }

    /// What is wrong with these settings on a server.
    pub(super) fn secrets_problems(&self) -> impl Iterator<Item = &'static str> {
        let (keyring, vault) = (&self.keyring, &self.vault);
        let is_url = |url: &String| {
            let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
            rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(['?', '#', ' ', '@']))
        };
        let identities =
            [&vault.default_identity, &self.consul.service_identity, &self.consul.task_identity];
        let has_audience = |identity: &IdentityDefaults| {
            !identity.aud.is_empty() && !identity.aud.contains(&String::new())
        };
        let checks = [
            (
                keyring.oidc_issuer.as_ref().is_none_or(is_url),
                r#"server.oidc_issuer must be a URL such as "https://drover.example.com""#,
            ),
            (
                !keyring.root_key_gc_interval.is_zero(),
                "server.root_key_gc_interval must be longer than 0s",
            ),
            (
                keyring.root_key_rotation_threshold >= Duration::from_secs(1),
                "server.root_key_rotation_threshold must be 1s or longer",
            ),
            (
                (Duration::from_secs(1)..=keyring.max_identity_ttl)
                    .contains(&keyring.default_identity_ttl),
                "server.client_introduction.default_identity_ttl must be from 1s to max_identity_ttl",
            ),
            (
                identities.into_iter().flatten().all(has_audience),
                r#"a default identity for Vault or Consul needs an audience, such as aud = ["vault.io"]"#,
            ),
            (
                !vault.enabled
                    || vault.token.is_none()
                    || vault.address.as_ref().is_some_and(is_url),
                r#"a Vault token needs vault.address, a URL such as "https://vault.example.com:8200""#,
            ),
            (
                vault.task_token_ttl >= Duration::from_mins(1),
                "vault.task_token_ttl must be 1m or longer",
            ),
            (
                vault.cert_file.is_some() == vault.key_file.is_some(),
                "vault.cert_file and vault.key_file must be set together",
            ),
        ];
        checks.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem)
    }
}

pub(super) const KEYRING: Section = Section {
    honoured: &[
        ("aead", Block(&AEAD)),
        ("awskms", Set(no_key_service)),
        ("azurekeyvault", Set(no_key_service)),
        ("gcpckms", Set(no_key_service)),
        ("transit", Set(no_key_service)),
    ],
    unused: Unused::Keys(""),
};

const AEAD: Section =
    Section { honoured: &[field!(keyring / key_file)], unused: Unused::Keys("active name") };

pub(super) const VAULT: Section = Section {
    honoured: &[
        ("name", Set(default_cluster)),
        field!(vault / enabled),
        field!(vault / default_identity, identity),
        field!(vault / jwt_auth_backend_path),
        field!(vault / address),
        field!(vault / token),
        field!(vault / namespace),
        field!(vault / create_from_role),
        field!(vault / task_token_ttl),
        field!(vault / allow_unauthenticated),
        field!(vault / ca_file),
        field!(vault / ca_path),
        field!(vault / cert_file),
        field!(vault / key_file),
        field!(vault / tls_skip_verify),
    ],
    unused: Unused::Keys("tls_server_name"),
};

/// Ignoring this would leave the root keys unprotected without anyone noticing.
fn no_key_service(_: &mut AgentConfig, _: &Value) -> Outcome {
    Err(r#"is not supported; use keyring "aead" { key_file = "..." }"#.to_owned())
}

pub(super) fn default_cluster(_: &mut AgentConfig, value: &Value) -> Outcome {
    match value.text()? {
        "" | DEFAULT_CLUSTER => Ok(()),
        other => Err(format!("must be {DEFAULT_CLUSTER:?}, not {other:?}: there can be only one")),
    }
}

pub(super) fn identity(identity: &mut Option<IdentityDefaults>, value: &Value) -> Outcome {
    let identity = identity.get_or_insert_default();
    for Entry { key, value, .. } in value.entries()? {
        let owned = |texts: Vec<&str>| texts.into_iter().map(str::to_owned).collect();
        let read = match key.as_str() {
            "aud" => value.texts().map(|texts| identity.aud = owned(texts)),
            "ttl" => identity.ttl.absorb(value),
            "env" => identity.env.absorb(value),
            "file" => identity.file.absorb(value),
            "extra_claims" => identity.extra_claims.absorb(value),
            _ => Err("is not one of aud, ttl, env, file and extra_claims".to_owned()),
        };
        read.map_err(|why| format!("key {key:?} {why}"))?;
    }
    Ok(())
}

impl Field for VaultToken {
    fn absorb(&mut self, value: &Value) -> Outcome {
        self.0.absorb(value)
    }
}
