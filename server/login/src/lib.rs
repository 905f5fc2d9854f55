//! From what an identity provider says of a caller to the ACL token that they are due.
//!
//! | Part | Does |
//! |---|---|
//! | `provider`, `cache`, `http` | Knows a method's keys and endpoints, and fetches them |
//! | `keys`, `jwt` | Checks a JWT |
//! | `oidc`, `oidc_state`, `assertion` | Runs the authorization code flow |
//! | `binding`, `template` | Applies the binding rules to the claims |
//! | `one_time`, `expiring` | Keeps what may be used only once |
//!
//! Anyone may try to log in, so nothing here computes or waits on the caller's thread, and nothing
//! grows without a bound. This crate is internal to Drover and has no stable interface.

mod assertion;
mod binding;
mod cache;
mod expiring;
mod http;
mod jwt;
mod keys;
mod oidc;
mod oidc_state;
mod one_time;
mod provider;
mod template;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use drover_identity::RootKeys;
use drover_model::{AclToken, AuthMethod, AuthMethodName, AuthMethodType};
use drover_rpc::methods::login::{CompleteAuth, GetAuthUrl};
use drover_rpc::{Error, ErrorKind};
use drover_storage::State;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::binding::check_rule;
use self::jwt::Expected;
use self::oidc::Flow;
use self::oidc_state::OidcStates;
pub use self::one_time::OneTimeTokens;
use self::provider::Provider;

/// Shorter than the time for which a server waits on a call that it has forwarded.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(25);
/// A flood of logins takes no more cores than this.
const MAX_CHECKS_AT_ONCE: usize = 2;

/// What a provider has said of a caller.
pub type Claims = serde_json::Map<String, serde_json::Value>;

/// Checks all that can be known of a method without asking its provider.
pub fn check_method(method: &AuthMethod) -> Result<(), String> {
    method.validate()?;
    Provider::new(method, Checks::default())?;
    assertion::check(&method.config).map_err(|why| format!("OIDCClientAssertion: {why}"))?;
    binding::check_token_name(method).map_err(|why| format!("TokenNameFormat: {why}"))
}

pub struct Logins {
    keys: RootKeys,
    providers: Mutex<HashMap<AuthMethodName, Arc<Provider>>>,
    oidc_states: OidcStates,
    checks: Checks,
}

impl Logins {
    pub fn new(keys: RootKeys) -> Self {
        let oidc_states = OidcStates::new(keys.clone());
        Self { keys, oidc_states, providers: Mutex::default(), checks: Checks::default() }
    }

    pub async fn verify_jwt(
        &self,
        state: &State,
        method: &AuthMethod,
        token: &str,
    ) -> Result<Claims, Error> {
        let provider = self.provider(state, method, AuthMethodType::Jwt)?;
        in_time(provider.verify(token, Expected::of_login_token(&method.config))).await
    }

    /// Where a browser is to go, to sign in at the provider.
    pub async fn auth_url(
        &self,
        state: &State,
        method: &AuthMethod,
        request: &GetAuthUrl,
    ) -> Result<String, Error> {
        in_time(self.flow(state, method)?.auth_url(request)).await
    }

    /// Takes what the provider has sent the browser back with.
    pub async fn complete(
        &self,
        state: &State,
        method: &AuthMethod,
        request: &CompleteAuth,
    ) -> Result<Claims, Error> {
        in_time(self.flow(state, method)?.complete(request)).await
    }

    /// The token that the method's rules give for these claims. It lacks its IDs and times.
    pub async fn bind(
        &self,
        state: Arc<State>,
        method: Arc<AuthMethod>,
        claims: Claims,
    ) -> Result<AclToken, Error> {
        self.checks.run(move || binding::token(state.acl(), &method, claims)).await
    }

    fn flow<'a>(&'a self, state: &'a State, method: &'a AuthMethod) -> Result<Flow<'a>, Error> {
        let provider = self.provider(state, method, AuthMethodType::Oidc)?;
        Ok(Flow { provider, method, state, keys: &self.keys, states: &self.oidc_states })
    }

    fn provider(
        &self,
        state: &State,
        method: &AuthMethod,
        wanted: AuthMethodType,
    ) -> Result<Arc<Provider>, Error> {
        let AuthMethod { name, kind, .. } = method;
        if kind.known() != Some(wanted) {
            let why = format_args!("auth method {name} is of type {kind}, not {wanted}");
            return Err(Error::invalid(why));
        }
        let mut providers = self.providers.lock();
        if let Some(known) = providers.get(name).filter(|known| known.serves(method)) {
            return Ok(known.clone());
        }
        let made = Arc::new(Provider::new(method, self.checks.clone()).map_err(Error::failed)?);
        providers.retain(|name, _| state.acl().auth_method(name).is_some());
        providers.insert(name.clone(), made.clone());
        Ok(made)
    }
}

/// Runs signature checks and selectors away from the threads that answer heartbeats.
#[derive(Clone)]
struct Checks(Arc<Semaphore>);

impl Default for Checks {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_CHECKS_AT_ONCE)))
    }
}

impl Checks {
    async fn run<T: Send + 'static>(
        &self,
        check: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.0.clone().acquire_owned().await;
        tokio::task::spawn_blocking(move || (check(), turn).0).await.map_err(Error::failed)?
    }
}

async fn in_time<T>(login: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let too_slow = |_| provider_fault(format_args!("no answer within {LOGIN_TIMEOUT:?}"));
    tokio::time::timeout(LOGIN_TIMEOUT, login).await.map_err(too_slow)?
}

/// The caller has not proved who they are.
fn rejected(why: impl Display) -> Error {
    Error::new(ErrorKind::Unauthenticated, format_args!("the login is refused: {why}"))
}

fn provider_fault(why: impl Display) -> Error {
    Error::failed(format_args!("the auth method's provider failed: {why}"))
}
