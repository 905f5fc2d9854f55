//! Policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{ANONYMOUS_POLICY, AclPolicy, Caller, ParsedPolicy, Principal};
use drover_rpc::methods::acl::*;
use drover_storage::{Acl, AclCommand, AclKey};

use super::{change_acl_if, check_copy, list_acl, read_acl, unchanged};
use crate::resources::prelude::*;

impl Endpoint for UpsertPolicies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let keys = self.policies.iter().map(|policy| AclKey::Policy(policy.name.clone()));
        let seen = unchanged(self.enforce_index, keys)?;
        if call.is_replica() {
            let enforce_index = check_copy(call, seen)?;
            return call.in_authoritative_region(&Self { enforce_index, ..self.clone() }).await;
        }
        require(!self.policies.is_empty(), "must specify at least one policy")?;
        let policies = self.policies.clone();
        let parsed = tokio::task::spawn_blocking(|| policies.into_iter().map(parse).collect());
        let parsed: Result<_, _> = parsed.await.map_err(Error::failed)?;
        let command = AclCommand::PutPolicies(parsed?);
        Ok(Answer::at(change_acl_if(call, command, seen).await?.index, Empty {}))
    }
}

fn parse(source: AclPolicy) -> Result<ParsedPolicy, Error> {
    source.validate().map_err(|why| Error::invalid(format_args!("invalid policy: {why}")))?;
    let rules = drover_config::policy::parse(&source.rules)
        .map_err(|why| Error::invalid(format_args!("failed to parse {why}")))?;
    Ok(ParsedPolicy { source, rules })
}

impl Endpoint for DeletePolicies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let seen = unchanged(self.enforce_index, self.names.iter().cloned().map(AclKey::Policy))?;
        if call.is_replica() {
            let enforce_index = check_copy(call, seen)?;
            return call.in_authoritative_region(&Self { enforce_index, ..self.clone() }).await;
        }
        require(!self.names.is_empty(), "must specify at least one policy")?;
        let command = AclCommand::DeletePolicies(self.names.clone());
        Ok(Answer::at(change_acl_if(call, command, seen).await?.index, Empty {}))
    }
}

impl Endpoint for ListPolicies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            let may_read = readable(scan.state.acl(), scan.caller());
            let listed = (scan.state.acl().policies().map(|policy| &policy.source))
                .filter(|policy| scan.has_prefix(&policy.name) && may_read(&policy.name));
            scan.sorted_page(
                listed,
                |policy| policy.name.to_string(),
                |policy| {
                    let stub = || AclPolicy { rules: String::new(), ..policy.clone() };
                    Ok(scan.passes_filter(&[policy])?.then(stub))
                },
            )
        };
        list_acl(call, page, |policies| Policies { policies }).await
    }
}

impl Endpoint for GetPolicy {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |acl, caller| {
            permit(&*self.name == ANONYMOUS_POLICY || readable(acl, caller)(&self.name))?;
            Ok(OnePolicy { policy: acl.policy(&self.name).map(|policy| policy.source.clone()) })
        })
        .await
    }
}

impl Endpoint for GetPolicies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |acl, caller| {
            if let Principal::NodeCall(relayed) = &caller.principal {
                let policies = [(relayed.policy_name(), relayed.policy())].into();
                return Ok(PoliciesByName { policies });
            }
            let names: BTreeSet<_> = self.names.iter().map(|name| &**name).collect();
            permit(names.iter().copied().all(readable(acl, caller)))?;
            Ok(by_name(names.into_iter().filter_map(|name| acl.policy(name))))
        })
        .await
    }
}

impl Endpoint for GetClaimPolicies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |_, caller| Ok(by_name(caller.policies().iter()))).await
    }
}

/// A stock client asks for all the names on a token, those without a policy too.
fn readable<'a>(acl: &'a Acl, caller: &'a Caller) -> impl Fn(&str) -> bool {
    let own: BTreeSet<&str> = match &caller.principal {
        Principal::Token(token) => acl.policy_names(token).map(|name| &**name).collect(),
        Principal::Anonymous => [ANONYMOUS_POLICY].into(),
        _ => caller.policies().iter().map(|policy| &*policy.source.name).collect(),
    };
    move |name| caller.is_management() || own.contains(name)
}

fn by_name<'a>(policies: impl Iterator<Item = &'a Arc<ParsedPolicy>>) -> PoliciesByName {
    let named = policies.map(|policy| (policy.source.name.clone(), policy.source.clone()));
    PoliciesByName { policies: named.collect() }
}
