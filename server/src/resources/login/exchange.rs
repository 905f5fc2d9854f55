//! The ways to a token for a caller who has none: a JWT, an OIDC provider, or a one-time token.

use std::sync::Arc;
use std::time::Duration;

use drover_login::Claims;
use drover_model::{AclToken, AuthMethod, AuthMethodName, Principal, Timestamp};
use drover_rpc::methods::login::*;
use drover_storage::{State, Topic};

use crate::resources::acl::{create_token, require_acls, shown_token};
use crate::resources::prelude::*;

/// How long a login waits for its global token to be copied to the caller's region.
const COPY_TIMEOUT: Duration = Duration::from_secs(3);

impl Endpoint for Login {
    /// A token that nobody has received does no harm until it expires.
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (state, method) = find_method(call, &self.method)?;
        if method.is_global() && call.is_replica() {
            return once_copied(call, call.in_authoritative_region(self).await?).await;
        }
        let token = self.login_token.0.trim();
        require(!token.is_empty(), "missing LoginToken")?;
        let claims = call.core.logins.verify_jwt(&state, &method, token).await?;
        issue_token(call, method, claims).await
    }
}

impl Endpoint for GetAuthUrl {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (state, method) = find_method(call, &self.method)?;
        if method.is_global() && call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        let url = call.core.logins.auth_url(&state, &method, self).await?;
        Ok(Answer::at(state.index(), AuthUrl { url }))
    }
}

impl Endpoint for CompleteAuth {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (state, method) = find_method(call, &self.method)?;
        if method.is_global() && call.is_replica() {
            return once_copied(call, call.in_authoritative_region(self).await?).await;
        }
        let claims = call.core.logins.complete(&state, &method, self).await?;
        issue_token(call, method, claims).await
    }
}

fn find_method(
    call: &Call<'_>,
    name: &AuthMethodName,
) -> Result<(Arc<State>, Arc<AuthMethod>), Error> {
    require_acls(call)?;
    require(!name.is_empty(), "missing AuthMethodName")?;
    let state = call.state_before_commit();
    let missing = || Error::invalid(format_args!("auth-method \"{name:.128}\" not found"));
    let method = state.acl().auth_method(name).ok_or_else(missing)?.clone();
    Ok((state, method))
}

/// The provider may have taken long, so the rules are read only now.
async fn issue_token(
    call: &Call<'_>,
    method: Arc<AuthMethod>,
    claims: Claims,
) -> Result<Answer<LoggedIn>, Error> {
    let (state, present) = find_method(call, &method.name)?;
    let is_same = present.modify_index == method.modify_index;
    require(is_same, "the auth method has changed during the login; log in again")?;
    let token = call.core.logins.bind(state, method, claims).await?;
    // The bounds may have changed since the method was stored, or be other ones in this region.
    let [least, most] = call.core.config.acl.token_ttl_bounds();
    let token = AclToken { ttl: token.ttl.max(least).min(most), ..token };
    let Answer { meta, mut value } = create_token(call, token).await?;
    Ok(Answer { meta, value: LoggedIn { token: value.tokens.remove(0) } })
}

/// A pipeline uses its token at once, and in the region that it logged in at.
async fn once_copied(call: &Call<'_>, answer: Answer<LoggedIn>) -> Result<Answer<LoggedIn>, Error> {
    let arrival = async {
        loop {
            let state = call.core.ungated_state();
            if state.acl().token(answer.value.token.accessor).is_some() {
                return;
            }
            call.core.consensus.store().changes(&Topic::Acl, state.index()).await;
        }
    };
    // The token is good even if its copy is late.
    let _ = tokio::time::timeout(COPY_TIMEOUT, arrival).await;
    Ok(answer)
}

impl Endpoint for CreateOneTimeToken {
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_acls(call)?;
        let Principal::Token(own) = call.caller().principal else { return Err(Error::denied()) };
        let one_time_token = call.core.one_time_tokens.create(own.accessor, Timestamp::now());
        Ok(Answer::at(call.core.index(), CreatedOneTimeToken { one_time_token }))
    }
}

impl Endpoint for ExchangeOneTimeToken {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_acls(call)?;
        let secret = required(self.secret.get(), "missing OneTimeSecretID")?;
        let (state, now) = (call.gated_state().await?, Timestamp::now());
        let token =
            call.core.one_time_tokens.spend(secret, now).and_then(|it| state.acl().token(it));
        let token = token.filter(|token| !token.is_expired(now)).ok_or_else(Error::denied)?;
        Ok(Answer::at(state.index(), Exchanged { token: shown_token(state.acl(), token) }))
    }
}
