//! `ACL.*`. A management token sees everything, and any other sees what it holds itself.

mod policy;
mod replication;
mod role;
mod routes;
mod settings_replication;
mod token;

use drover_actors::refused;
use drover_model::{Caller, Index, PolicyName, Principal, RoleId};
use drover_storage::{Acl, AclCommand, AclKey, Applied, Command, Precondition, Topic};

pub use self::replication::replication_commands;
use self::routes::routes;
pub use self::routes::token_as_json;
pub use self::token::{create as create_token, shown as shown_token};
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    acl;
    Bootstrap: Anyone, none;
    UpsertPolicies: Management, each(policies.name);
    DeletePolicies: Management, each(names);
    ListPolicies: Recognized, none;
    GetPolicy: Recognized, one(name);
    GetPolicies: Recognized, each(names);
    GetClaimPolicies: Workload, none;
    UpsertRoles: Management, each(roles.name);
    DeleteRoles: Management, each(ids);
    ListRoles: Recognized, none;
    GetRole: Recognized, one(id);
    GetRoleByName: Recognized, one(name);
    GetRoles: Recognized, each(ids);
    UpsertTokens: Management, each(tokens);
    DeleteTokens: Management, each(accessors);
    ListTokens: Management, none;
    GetToken: Recognized, one(accessor);
    ResolveToken: Anyone, none;
    GetReplica: Management, none;
}

subject!(PolicyName, "Policy", |_, _| Scope::Request);
subject!(RoleId, "Role", |_, _| Scope::Request);

pub fn require_acls(call: &Call<'_>) -> Result<(), Error> {
    require(call.core.config.acl.enabled, "ACL support disabled")
}

/// A replica's own tokens must not learn secrets that work in other regions.
fn may_see_global_secrets(call: &Call<'_>) -> bool {
    !call.is_replica() || matches!(&call.caller().principal, Principal::Token(it) if it.global)
}

pub async fn read_acl<T>(
    call: &Call<'_>,
    query: impl FnOnce(&Acl, &Caller) -> Result<T, Error>,
) -> Result<Answer<T>, Error> {
    require_acls(call)?;
    call.read(Topic::Acl, |state| query(state.acl(), &call.caller())).await
}

pub async fn list_acl<T: Send + 'static, R>(
    call: &Call<'_>,
    page: impl Fn(&Scan) -> Result<Page<T>, Error> + Send + 'static,
    wrap: impl FnOnce(Vec<T>) -> R,
) -> Result<Answer<R>, Error> {
    require_acls(call)?;
    call.list(Topic::Acl, page, wrap).await
}

pub async fn change_acl(call: &Call<'_>, command: AclCommand) -> Result<Applied, Error> {
    change_acl_if(call, command, None).await
}

async fn change_acl_if(
    call: &Call<'_>,
    command: AclCommand,
    seen: Option<Precondition>,
) -> Result<Applied, Error> {
    require_acls(call)?;
    call.commit(call.guard(Command::Acl(command), seen)?).await
}

/// What a caller's `enforce_index` asks of the one row that its call is about.
fn unchanged(
    since: Option<Index>,
    keys: impl IntoIterator<Item = AclKey>,
) -> Result<Option<Precondition>, Error> {
    let Some(modify_index) = since else { return Ok(None) };
    let key = exactly_one(&Vec::from_iter(keys), "policy, role or token with enforce_index")?;
    Ok(Some(Precondition::Acl { key, modify_index }))
}

/// A replica's indexes are its own, so it checks its copy before it passes a change on. It gives the
/// `enforce_index` that means the same in the authoritative region, which only zero does.
fn check_copy(call: &Call<'_>, seen: Option<Precondition>) -> Result<Option<Index>, Error> {
    let Some(seen) = seen else { return Ok(None) };
    seen.check(&call.state_before_commit()).map_err(|why| refused(&why))?;
    Ok(matches!(seen, Precondition::Acl { modify_index: 0, .. }).then_some(0))
}

/// Nomad's methods take lists, and its HTTP API gives them one at a time.
pub fn exactly_one<T: Clone>(items: &[T], what: &str) -> Result<T, Error> {
    match items {
        [item] => Ok(item.clone()),
        _ => Err(Error::invalid(format_args!("must specify exactly one {what}"))),
    }
}
