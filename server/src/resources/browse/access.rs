//! The lists of tokens, policies and roles. None has a secret.

use std::sync::Arc;

use drover_model::{AclPolicy, AclRole, AclToken, ParsedPolicy, Principal, Timestamp, TokenSecret};
use drover_rpc::methods::browse::*;
use drover_storage::Topic;

use super::{Keywords, NaturalOrder, Rows, paginate};
use crate::resources::acl::{require_acls, shown_token};
use crate::resources::prelude::*;

/// Policies and roles have no states, so all count under one.
const PRESENT: &str = "present";

impl Endpoint for Tokens {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_acls(call)?;
        let asked = self.clone();
        call.scan(Topic::Acl, move |scan| {
            let (acl, search) = (scan.state.acl(), Keywords::new(&asked.sieve)?);
            let all: Rows<AclToken> = match asked.id.get() {
                Some(id) => Box::new(acl.token(id).into_iter()),
                None => Box::new(acl.tokens()),
            };
            let found = scan.walk(all).filter(|token| {
                (asked.policy.is_empty() || acl.policy_names(token).any(|it| *it == asked.policy))
                    && asked.role.get().is_none_or(|id| token.roles.iter().any(|it| it.id == id))
                    && search.matches(token.accessor, &[&token.name])
            });
            let now = Timestamp::now();
            let state_of =
                |it: &AclToken| if it.is_expired(now) { "expired" } else { it.kind.as_str() };
            let own = match &scan.caller().principal {
                Principal::Token(token) => Some(token.accessor),
                _ => None,
            };
            paginate(
                scan,
                &asked.sieve,
                found,
                |it| state_of(it),
                |it| (it.name.is_empty(), NaturalOrder(&it.name), it.accessor),
                |it| {
                    Some(TokenRow {
                        token: AclToken { secret: TokenSecret::default(), ..shown_token(acl, it) },
                        state: state_of(it).to_owned(),
                        is_own: own == Some(it.accessor),
                    })
                },
            )
        })
        .await
    }
}

impl Endpoint for Policies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_acls(call)?;
        let asked = self.clone();
        call.scan(Topic::Acl, move |scan| {
            let (acl, search) = (scan.state.acl(), Keywords::new(&asked.sieve)?);
            let is_one = !asked.id.is_empty();
            let all: Rows<ParsedPolicy> = match is_one {
                true => Box::new(acl.policy(&asked.id).into_iter()),
                false => Box::new(acl.policies()),
            };
            let all = scan.walk(all).map(|it| &it.source);
            paginate(
                scan,
                &asked.sieve,
                all.filter(|it| search.matches_name(&[&it.name, &it.description])),
                |_| PRESENT,
                |it| NaturalOrder(&it.name),
                |it| {
                    let rules = if is_one { it.rules.clone() } else { String::new() };
                    Some(AclPolicy { rules, ..it.clone() })
                },
            )
        })
        .await
    }
}

impl Endpoint for Roles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_acls(call)?;
        let asked = self.clone();
        call.scan(Topic::Acl, move |scan| {
            let (acl, search) = (scan.state.acl(), Keywords::new(&asked.sieve)?);
            let all: Rows<AclRole> = match asked.id.get() {
                Some(id) => Box::new(acl.role(id).into_iter()),
                None => Box::new(acl.roles()),
            };
            let found = scan.walk(all).filter(|role| {
                (asked.policy.is_empty() || role.policies.iter().any(|it| it.name == asked.policy))
                    && search.matches(role.id, &[&role.name, &role.description])
            });
            paginate(
                scan,
                &asked.sieve,
                found,
                |_| PRESENT,
                |it| NaturalOrder(&it.name),
                |it| Some(Arc::clone(it)),
            )
        })
        .await
    }
}
