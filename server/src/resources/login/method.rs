//! Auth methods.

use std::sync::Arc;

use drover_config::AclConfig;
use drover_model::{AuthMethod, Span, Time, Timestamp};
use drover_rpc::methods::login::*;
use drover_storage::AclCommand;

use crate::blocking::run_blocking;
use crate::resources::acl::{change_acl, exactly_one, list_acl, read_acl, require_acls};
use crate::resources::prelude::*;

impl Endpoint for UpsertAuthMethods {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require_acls(call)?;
        let mut method = exactly_one(&self.auth_methods, "auth method")?;
        let (name, now) = (method.name.clone(), Time(Timestamp::now()));
        let stored = call.state_before_commit().acl().auth_method(&name).cloned();
        method.complete(stored.as_deref());
        method.create_time = stored.as_ref().map_or(now, |it| it.create_time);
        method.modify_time = now;

        let invalid = |why| Error::invalid(format_args!("invalid auth method: {why}"));
        let check = move || drover_login::check_method(&method).map(|()| Box::new(method));
        let method = run_blocking((), check).await?.map_err(invalid)?;
        check_ttl(method.max_token_ttl, &call.core.config.acl).map_err(invalid)?;

        let seen = stored.map(|it| it.modify_index);
        let applied = change_acl(call, AclCommand::PutAuthMethod { method, seen }).await?;
        let state = call.state_after(&applied);
        let stored = required(state.acl().auth_method(&name), "the method has been deleted since")?;
        Ok(Answer::at(applied.index, AuthMethods { auth_methods: vec![stored.redacted()] }))
    }
}

fn check_ttl(ttl: Span, acl: &AclConfig) -> Result<(), String> {
    let [least, most] = acl.token_ttl_bounds();
    if (least..=most).contains(&ttl) {
        return Ok(());
    }
    Err(format!("MaxTokenTTL must be between {least} and {most}, not {ttl}"))
}

impl Endpoint for DeleteAuthMethods {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.names.is_empty(), "must specify at least one auth method")?;
        let command = AclCommand::DeleteAuthMethods(self.names.clone());
        Ok(Answer::at(change_acl(call, command).await?.index, Empty {}))
    }
}

impl Endpoint for ListAuthMethods {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            scan.sorted_page(
                scan.state.acl().auth_methods().filter(|method| scan.has_prefix(&method.name)),
                |method| method.name.to_string(),
                |method| {
                    let stub = stub(method);
                    Ok(scan.passes_filter(&[&stub])?.then_some(stub))
                },
            )
        };
        list_acl(call, page, |auth_methods| AuthMethodStubs { auth_methods }).await
    }
}

fn stub(method: &Arc<AuthMethod>) -> AuthMethodStub {
    let AuthMethod { ref name, ref kind, is_default, create_index, modify_index, .. } = **method;
    AuthMethodStub {
        name: name.clone(),
        kind: kind.clone(),
        is_default,
        create_index,
        modify_index,
    }
}

impl Endpoint for GetAuthMethod {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |acl, _| {
            Ok(OneAuthMethod { auth_method: acl.auth_method(&self.name).map(|it| it.redacted()) })
        })
        .await
    }
}
