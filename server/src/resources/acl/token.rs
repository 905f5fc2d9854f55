//! Tokens, the first one included.

use std::io::ErrorKind::NotFound;

use drover_config::AclConfig;
use drover_model::{
    AccessorId, AclToken, Index, Principal, RoleLink, Span, Time, Timestamp, TokenSecret, TokenType,
};
use drover_rpc::methods::acl::*;
use drover_storage::{Acl, AclCommand, AclKey, Precondition, State};
use serde_json::{Value, json};

use super::{
    change_acl_if, check_copy, exactly_one, list_acl, may_see_global_secrets, read_acl,
    require_acls, unchanged,
};
use crate::data_dir;
use crate::resources::prelude::*;

impl Endpoint for Bootstrap {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require_acls(call)?;
        let reset_index = reset_index(call).await?;
        // Anyone may call this, so keep a command that is sure to be refused out of the log.
        call.gated_state().await?.acl().may_bootstrap(reset_index).map_err(Error::invalid)?;
        let token = AclToken {
            accessor: AccessorId::random(),
            secret: self.bootstrap_secret.get().unwrap_or_else(TokenSecret::random),
            name: "Bootstrap Token".to_owned(),
            kind: TokenType::Management,
            global: true,
            create_time: Time(Timestamp::now()),
            ..AclToken::default()
        };
        store(call, token.accessor, AclCommand::Bootstrap { token, reset_index }, None).await
    }
}

/// Whoever can write to the leader's data directory may bootstrap once more.
async fn reset_index(call: &Call<'_>) -> Result<Option<Index>, Error> {
    let Some(path) = call.core.config.data_dir.as_deref().map(data_dir::bootstrap_reset) else {
        return Ok(None);
    };
    let read = tokio::task::spawn_blocking(|| std::fs::read_to_string(path));
    match read.await.map_err(Error::failed)? {
        Ok(text) => {
            required(text.trim().parse().ok(), "acl-bootstrap-reset holds no index").map(Some)
        }
        Err(error) if error.kind() == NotFound => Ok(None),
        Err(error) => Err(Error::failed(format_args!("cannot read acl-bootstrap-reset: {error}"))),
    }
}

impl Endpoint for UpsertTokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let token = exactly_one(&self.tokens, "token")?;
        let seen = unchanged(self.enforce_index, [AclKey::Token(token.accessor)])?;
        if token.global && call.is_replica() {
            let enforce_index = check_copy(call, seen)?;
            return call.in_authoritative_region(&Self { enforce_index, ..self.clone() }).await;
        }
        token.validate().map_err(invalid)?;
        if changes_a_token(call, &token).await? {
            return store(call, token.accessor, AclCommand::UpdateToken(token), seen).await;
        }
        require(
            self.enforce_index.unwrap_or_default() == 0,
            "a new token has no index to enforce",
        )?;
        create(call, AclToken { auth_method: None, ..token }).await
    }
}

/// Otherwise it is a new one. That may bring both its IDs along, as from another cluster.
async fn changes_a_token(call: &Call<'_>, token: &AclToken) -> Result<bool, Error> {
    let Some(secret) = token.secret.get() else { return Ok(!token.accessor.is_unset()) };
    let accessor = required(token.accessor.get(), "a token with a secret needs an accessor too")?;
    if let Some(stored) = call.gated_state().await?.acl().token(accessor) {
        require(stored.secret == secret, "a token's secret cannot be changed")?;
        return Ok(true);
    }
    require(!token.is_management(), "only a client token can be made with given IDs")?;
    // Accessors are listed and logged.
    require(accessor.to_string() != secret.to_string(), "the accessor and the secret must differ")?;
    Ok(false)
}

/// Gives a token its times and the IDs that it lacks, and stores it.
pub async fn create(call: &Call<'_>, token: AclToken) -> Result<Answer<Tokens>, Error> {
    let now = Timestamp::now();
    let token = AclToken {
        accessor: token.accessor.get().unwrap_or_else(AccessorId::random),
        secret: token.secret.get().unwrap_or_else(TokenSecret::random),
        create_time: Time(now),
        expiration_time: expiry(&token, now, &call.core.config.acl).map_err(invalid)?.map(Time),
        ..token
    };
    store(call, token.accessor, AclCommand::CreateToken(token), None).await
}

fn invalid(why: String) -> Error {
    Error::invalid(format_args!("invalid token: {why}"))
}

fn expiry(token: &AclToken, now: Timestamp, acl: &AclConfig) -> Result<Option<Timestamp>, String> {
    let life = match (token.expiry(), token.ttl) {
        (None, Span::ZERO) => return Ok(None),
        (None, ttl) => ttl,
        (Some(expiry), Span::ZERO) => expiry - now,
        _ => return Err("give an expiration time or a TTL, not both".to_owned()),
    };
    let [least, most] = acl.token_ttl_bounds();
    if life < least {
        Err(format!("expiration time cannot be less than {least} in the future (was {life})"))
    } else if life > most {
        Err(format!("expiration time cannot be more than {most} in the future (was {life})"))
    } else {
        Ok(Some(now + life))
    }
}

async fn store(
    call: &Call<'_>,
    accessor: AccessorId,
    command: AclCommand,
    seen: Option<Precondition>,
) -> Result<Answer<Tokens>, Error> {
    let applied = change_acl_if(call, command, seen).await?;
    let state = call.state_after(&applied);
    let token = required(state.acl().token(accessor), "the token has been deleted since")?;
    Ok(Answer::at(applied.index, Tokens { tokens: vec![shown(state.acl(), token)] }))
}

impl Endpoint for DeleteTokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.accessors.is_empty(), "must specify at least one token")?;
        let seen =
            unchanged(self.enforce_index, self.accessors.iter().copied().map(AclKey::Token))?;
        if call.is_replica() {
            let state = call.state_before_commit();
            // One that is not here may be a global one that has yet to arrive.
            let is_local = |id: &AccessorId| state.acl().token(*id).is_some_and(|it| !it.global);
            if !self.accessors.iter().any(is_local) {
                let enforce_index = check_copy(call, seen)?;
                return call.in_authoritative_region(&Self { enforce_index, ..self.clone() }).await;
            }
            let all_local = self.accessors.iter().all(is_local);
            require(all_local, "cannot delete mixed global and non-global tokens")?;
        }
        let command = AclCommand::DeleteTokens(self.accessors.clone());
        Ok(Answer::at(change_acl_if(call, command, seen).await?.index, Empty {}))
    }
}

impl Endpoint for ListTokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let global_only = self.global_only;
        let page = move |scan: &Scan| {
            let acl = scan.state.acl();
            scan.sorted_page(
                acl.tokens(),
                |token| age_token((token.create_index, token.accessor)),
                |token| {
                    if (global_only && !token.global)
                        || !scan.has_prefix(&token.accessor.to_string())
                    {
                        return Ok(None);
                    }
                    let token = AclToken { secret: TokenSecret::default(), ..shown(acl, token) };
                    Ok(scan.passes_filter(&[&token])?.then_some(token))
                },
            )
        };
        list_acl(call, page, |tokens| Tokens { tokens }).await
    }
}

impl Endpoint for GetToken {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let accessor = required(self.accessor.get(), "missing token accessor ID")?;
        read_acl(call, |acl, caller| {
            let is_own =
                matches!(&caller.principal, Principal::Token(it) if it.accessor == accessor);
            permit(is_own || caller.is_management())?;
            permit(
                acl.token(accessor).is_none_or(|it| !it.global) || may_see_global_secrets(call),
            )?;
            Ok(OneToken { token: acl.token(accessor).map(|token| shown(acl, token)) })
        })
        .await
    }
}

impl Endpoint for ResolveToken {
    /// Only the leader can say that there is no such token.
    const ANSWERED_BY: AnsweredBy = AnsweredBy::Leader;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |acl, _| {
            let token = acl.token_with_secret(self.secret);
            let valid = token.filter(|token| !token.is_expired(Timestamp::now()));
            Ok(OneToken { token: valid.map(|token| shown(acl, token)) })
        })
        .await
    }
}

/// With the roles that still exist, under the names that they now have.
pub fn shown(acl: &Acl, token: &AclToken) -> AclToken {
    let roles = token.roles.iter().filter_map(|link| acl.role(link.id));
    let roles = roles.map(|role| RoleLink { id: role.id, name: role.name.clone() }).collect();
    AclToken { roles, ..token.clone() }
}

impl Subject for AccessorId {
    fn scope(&self, _: &State) -> Scope<'_> {
        Scope::Request
    }

    /// A caller may give a secret in place of an accessor, so an unknown one is not logged.
    fn label(&self, state: &State) -> Value {
        let token = state.acl().token(*self);
        token.map_or_else(|| json!({ "Name": "(no such token)" }), |_| json!({ "Token": self }))
    }
}

impl Subject for AclToken {
    fn scope(&self, _: &State) -> Scope<'_> {
        Scope::Request
    }

    fn label(&self, state: &State) -> Value {
        self.accessor.get().map_or_else(|| self.name.label(state), |id| id.label(state))
    }
}
