//! Whether a caller may run commands on this node.
//!
//! Nomad's servers check `alloc-exec`. They leave `alloc-node-exec` to the node, which alone knows
//! which of its tasks are not isolated.

use std::sync::Arc;

use drover_model::{
    AclPolicy, AclToken, Caller, Capability, ParsedPolicy, Rights, Task, TokenType,
};
use drover_rpc::methods::acl::{GetClaimPolicies, GetPolicies, GetRoles, OwnToken};
use drover_rpc::methods::status::WhoAmI;
use drover_rpc::{Error, Method, Options};

use crate::assignment::Assignment;
use crate::connection::CALL_TIMEOUT;
use crate::context::NodeContext;

pub async fn exec(
    ctx: &NodeContext,
    auth_token: String,
    assignment: &Assignment,
    task: &str,
) -> Result<(), Error> {
    let denied = |why| Err(Error::denied_because(why));
    if ctx.config.disable_remote_exec {
        return denied("this node has disable_remote_exec");
    }
    if assignment.task(task).is_some_and(Task::is_contained) {
        return Ok(());
    }
    let namespace = &assignment.namespace;
    let rights =
        AclResolver { ctx, options: Options { auth_token, ..ctx.options() } }.rights().await?;
    if !(Caller { rights, ..Caller::default() }).may(Some(namespace), Capability::AllocNodeExec) {
        return denied("a raw_exec task needs alloc-node-exec");
    }
    Ok(())
}

/// Looks up a caller's rights on the servers, with the caller's own token.
struct AclResolver<'a> {
    ctx: &'a NodeContext,
    options: Options,
}

impl AclResolver<'_> {
    async fn rights(&self) -> Result<Rights, Error> {
        let (mut names, roles) = match self.ask(WhoAmI {}).await?.identity.token {
            Some(token) if token == OwnToken::while_disabled() => return Ok(Rights::All),
            Some(OwnToken::Stored(AclToken { kind: TokenType::Management, .. })) => {
                return Ok(Rights::All);
            }
            Some(OwnToken::Stored(token)) => (token.policies, token.roles),
            Some(OwnToken::Synthetic(token)) => (token.policies, Vec::new()),
            None => return rights(self.ask(GetClaimPolicies {}).await?.policies.into_values()),
        };
        if !roles.is_empty() {
            let ids = roles.iter().map(|link| link.id).collect();
            let roles = self.ask(GetRoles { ids }).await?.roles.into_values();
            names.extend(roles.flat_map(|role| role.policies).map(|link| link.name));
        }
        rights(self.ask(GetPolicies { names }).await?.policies.into_values())
    }

    async fn ask<M: Method>(&self, args: M) -> Result<M::Reply, Error> {
        Ok(self.ctx.servers.call_for_task(&self.options, &args, CALL_TIMEOUT).await?.value)
    }
}

/// A policy that cannot be read may hold a `deny`, so it is an error.
fn rights(policies: impl Iterator<Item = AclPolicy>) -> Result<Rights, Error> {
    let parse = |source: AclPolicy| match drover_config::policy::parse(&source.rules) {
        Ok(rules) => Ok(Arc::new(ParsedPolicy { source, rules })),
        Err(error) => {
            Err(Error::failed(format_args!("cannot read policy {}: {error}", source.name)))
        }
    };
    policies.map(parse).collect::<Result<_, _>>().map(Rights::Policies)
}
