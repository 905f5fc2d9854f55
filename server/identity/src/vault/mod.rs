//! The server's own session with Vault, for clients that get their tasks' tokens through it.

mod grant;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drover_config::VaultConfig;
use drover_discovery::vault::{Api, Request};
use drover_rpc::{Error, ErrorKind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use self::grant::{AllowedPolicies, Role, TokenInfo};

/// Of each kind: creations, revocations, and look-ups for submitted jobs.
pub const MAX_CALLS_AT_ONCE: usize = 16;
/// How long a client has to unwrap a token.
const WRAP_TTL: &str = "60s";
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// An error of the kind [`ErrorKind::Interrupted`] may pass, and any other is Vault's last word.
#[derive(Clone)]
pub struct Vault(Arc<Shared>);

struct Shared {
    api: Api,
    config: VaultConfig,
    creations: Arc<Semaphore>,
    revocations: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
    /// As Vault last told it, so that jobs can be submitted while Vault is away.
    grant: Mutex<Option<Arc<AllowedPolicies>>>,
    /// The role of the server's own token, which never changes.
    own_role: OnceLock<String>,
}

/// A token to make for one task.
pub struct TokenRequest {
    pub task: String,
    pub policies: Vec<String>,
    /// Shown in Vault's audit log.
    pub meta: BTreeMap<&'static str, String>,
}

#[derive(Deserialize)]
pub struct Wrapped {
    /// Opens the wrapping.
    pub token: String,
    /// Of the token inside.
    pub wrapped_accessor: String,
}

impl Vault {
    /// `None` unless the server has a token.
    pub fn new(config: &VaultConfig) -> Result<Option<Self>, Error> {
        let (true, Some(address), Some(token)) = (config.enabled, &config.address, &config.token)
        else {
            return Ok(None);
        };
        let turns = || Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE));
        Ok(Some(Self(Arc::new(Shared {
            api: Api::new(address, token, config)?,
            config: config.clone(),
            creations: turns(),
            revocations: turns(),
            lookups: turns(),
            grant: Mutex::default(),
            own_role: OnceLock::new(),
        }))))
    }

    /// Renews the server's token for as long as it needs that.
    pub async fn keep_alive(self) {
        let mut pause = Duration::ZERO;
        loop {
            match self.renew().await {
                Ok(None) => return,
                Ok(Some(ttl)) => {
                    pause = Duration::ZERO;
                    sleep((ttl / 2).max(FIRST_PAUSE)).await;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot renew the server's Vault token; trying again");
                    pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                    sleep(pause).await;
                }
            }
        }
    }

    /// The token's new TTL, unless it needs no renewal or takes none.
    async fn renew(&self) -> Result<Option<Duration>, Error> {
        // Its own turn, so that it never waits behind other calls.
        let (api, turn) = (&self.0.api, &Arc::new(Semaphore::new(1)));
        let own = self.look_up_self(turn).await?;
        let mut ttl = None;
        if own.renewable {
            let renewal = Request::post("auth/token/renew-self", json!({}));
            ttl = Some(api.call(turn, renewal, "/auth/lease_duration").await?);
        } else if own.ttl > 0 {
            tracing::warn!(seconds_left = own.ttl, "the server's Vault token cannot be renewed");
        }
        if let Err(error) = self.load_allowed_policies(turn).await {
            tracing::warn!(%error, "cannot find which Vault policies the server may give out");
        }
        Ok(ttl.map(Duration::from_secs))
    }

    pub async fn create(&self, order: &TokenRequest) -> Result<Wrapped, Error> {
        let ttl = format!("{}s", self.0.config.task_token_ttl.as_secs());
        let mut body = json!({
            "policies": order.policies, "meta": order.meta, "display_name": order.task, "ttl": ttl,
        });
        // A client renews the token for as long as its task runs. A role sets its own period.
        let role = self.role(&self.0.creations).await?;
        if role.is_none() {
            body["period"] = ttl.into();
        }
        let request = Request::post(&creation_path(role), body).wrapped_for(WRAP_TTL);
        self.0.api.call(&self.0.creations, request, "/wrap_info").await
    }

    /// Succeeds if the token is gone already.
    pub async fn revoke(&self, accessor: &str) -> Result<(), Error> {
        let request = Request::post("auth/token/revoke-accessor", json!({"accessor": accessor}));
        match self.0.api.call::<Value>(&self.0.revocations, request, "").await {
            Err(error) if !error.message.contains("invalid accessor") => Err(error),
            _ => Ok(()),
        }
    }

    /// Checks that a job may ask for `policies`. `submitter` is the token that came with it.
    pub async fn permit(&self, policies: &BTreeSet<String>, submitter: &str) -> Result<(), Error> {
        if !self.0.config.allow_unauthenticated {
            if submitter.is_empty() {
                return Err(Error::invalid("Vault used in the job but missing Vault token"));
            }
            let lookup = Request::post("auth/token/lookup", json!({"token": submitter}));
            let token: TokenInfo = self.0.api.call(&self.0.lookups, lookup, "/data").await?;
            AllowedPolicies::of_token(&token).check(policies, "Vault token")?;
        }
        let grant = match self.load_allowed_policies(&self.0.lookups).await {
            Err(error) if error.kind == ErrorKind::Interrupted => {
                self.0.grant.lock().clone().ok_or(error)?
            }
            learnt => learnt?,
        };
        grant.check(policies, "The servers' Vault token or role")
    }

    async fn load_allowed_policies(
        &self,
        turn: &Arc<Semaphore>,
    ) -> Result<Arc<AllowedPolicies>, Error> {
        let (api, name) = (&self.0.api, self.role(turn).await?);
        let role: Role = match name {
            Some(name) => {
                api.call(turn, Request::get(&format!("auth/token/roles/{name}")), "/data").await?
            }
            None => Role::default(),
        };
        let grant = match AllowedPolicies::of_role(role) {
            Some(grant) => grant,
            None => {
                let asked = json!({"paths": [creation_path(name)]});
                let request = Request::post("sys/capabilities-self", asked);
                let powers: Vec<String> = api.call(turn, request, "/capabilities").await?;
                if powers.iter().any(|power| power == "sudo") {
                    AllowedPolicies::all()
                } else {
                    AllowedPolicies::of_token(&self.look_up_self(turn).await?)
                }
            }
        };
        Ok(self.0.grant.lock().insert(Arc::new(grant)).clone())
    }

    /// The role that tasks' tokens are made from: the configured one, or else the token's own.
    async fn role(&self, turn: &Arc<Semaphore>) -> Result<Option<&str>, Error> {
        if let Some(role) = &self.0.config.create_from_role {
            return Ok(Some(role));
        }
        if self.0.own_role.get().is_none() {
            self.look_up_self(turn).await?;
        }
        Ok(self.0.own_role.get().map(String::as_str).filter(|role| !role.is_empty()))
    }

    async fn look_up_self(&self, turn: &Arc<Semaphore>) -> Result<TokenInfo, Error> {
        let request = Request::get("auth/token/lookup-self");
        let own: TokenInfo = self.0.api.call(turn, request, "/data").await?;
        self.0.own_role.get_or_init(|| own.role.clone());
        Ok(own)
    }
}

fn creation_path(role: Option<&str>) -> String {
    match role {
        Some(role) => format!("auth/token/create/{role}"),
        None => "auth/token/create".to_owned(),
    }
}
