//! Tokens, the first one included.

use std::io::ErrorKind::NotFound;

use drover_config::AclConfig;
use drover_model::{
    AccessorId, AclToken, Index, Principal, RoleLink, Span, Time, Timestamp, TokenSecret, TokenType,
};
use drover_rpc::methods::acl::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Acl, AclCommand};

use super::sole;
use crate::data_dir;
use crate::pipeline::page::age_token;
use crate::pipeline::scan::Scan;
use crate::pipeline::{AnsweredBy, Call, Endpoint, Reply, permit};
use crate::resources::{named, require};

impl Endpoint for Bootstrap {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        call.require_acls()?;
        let reset_index = reset_index(call).await?;
        // Anyone may call this, so what is bound to be refused stays out of the log.
        call.state().await?.acl().may_bootstrap(reset_index).map_err(Error::invalid)?;
        let token = AclToken {
            accessor: AccessorId::random(),
            secret: self.bootstrap_secret.get().unwrap_or_else(TokenSecret::random),
            name: "Bootstrap Token".to_owned(),
            kind: TokenType::Management,
            global: true,
            create_time: Time(Timestamp::now()),
            ..AclToken::default()
        };
        store(call, token.accessor, AclCommand::Bootstrap { token, reset_index }).await
    }
}

/// Whoever can write to the leader's data directory may bootstrap once more.
async fn reset_index(call: &Call<'_>) -> Result<Option<Index>, Error> {
    let Some(path) = call.core.config.data_dir.as_deref().map(data_dir::bootstrap_reset) else {
        return Ok(None);
    };
    let read = tokio::task::spawn_blocking(|| std::fs::read_to_string(path));
    match read.await.map_err(Error::failed)? {
        Ok(text) => named(text.trim().parse().ok(), "acl-bootstrap-reset holds no index").map(Some),
        Err(error) if error.kind() == NotFound => Ok(None),
        Err(error) => Err(Error::failed(format_args!("cannot read acl-bootstrap-reset: {error}"))),
    }
}

impl Endpoint for UpsertTokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let token = sole(&self.tokens, "token")?;
        if token.global && call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        let invalid = |why| Error::invalid(format_args!("invalid token: {why}"));
        token.validate().map_err(invalid)?;
        if let Some(accessor) = token.accessor.get() {
            return store(call, accessor, AclCommand::UpdateToken(token)).await;
        }
        let now = Timestamp::now();
        let token = AclToken {
            accessor: AccessorId::random(),
            secret: TokenSecret::random(),
            create_time: Time(now),
            expiration_time: expiry(&token, now, &call.core.config.acl).map_err(invalid)?.map(Time),
            ..token
        };
        store(call, token.accessor, AclCommand::CreateToken(token)).await
    }
}

fn expiry(token: &AclToken, now: Timestamp, acl: &AclConfig) -> Result<Option<Timestamp>, String> {
    let life = match (token.expiry(), token.ttl) {
        (None, Span::ZERO) => return Ok(None),
        (None, ttl) => ttl,
        (Some(expiry), Span::ZERO) => expiry - now,
        _ => return Err("give an expiration time or a TTL, not both".to_owned()),
    };
    let [least, most] =
        [acl.token_min_expiration_ttl, acl.token_max_expiration_ttl].map(Span::from);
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
) -> Result<Answer<Tokens>, Error> {
    let index = call.change_acl(command).await?;
    let state = call.core.consensus.store().state();
    let token = named(state.acl().token(accessor), "the token has been deleted since")?;
    Ok(Answer::at(index, Tokens { tokens: vec![shown(state.acl(), token)] }))
}

impl Endpoint for DeleteTokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.accessors.is_empty(), "must specify at least one token")?;
        if call.is_replica() {
            let state = call.core.consensus.store().state();
            // One that is not here may be a global one that has yet to arrive.
            let is_local = |id: &AccessorId| state.acl().token(*id).is_some_and(|it| !it.global);
            if !self.accessors.iter().any(is_local) {
                return call.in_authoritative_region(self).await;
            }
            let all_local = self.accessors.iter().all(is_local);
            require(all_local, "cannot delete mixed global and non-global tokens")?;
        }
        let command = AclCommand::DeleteTokens(self.accessors.clone());
        Ok(Answer::at(call.change_acl(command).await?, Empty {}))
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
                    Ok(scan.keeps(&[&token])?.then_some(token))
                },
            )
        };
        call.list_acl(page, |tokens| Tokens { tokens }).await
    }
}

impl Endpoint for GetToken {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let accessor = named(self.accessor.get(), "missing token accessor ID")?;
        call.read_acl(|acl, caller| {
            let is_own =
                matches!(&caller.principal, Principal::Token(it) if it.accessor == accessor);
            permit(is_own || caller.is_management())?;
            permit(
                acl.token(accessor).is_none_or(|it| !it.global) || call.may_see_global_secrets(),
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
        call.read_acl(|acl, _| {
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
