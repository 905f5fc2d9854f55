//! ACL policies, roles and tokens.

use drover_model::{AclPolicy, AclRole, AclToken, Span};
use drover_rpc::methods::acl::*;
use drover_rpc::methods::status::WhoAmI;
use serde::Serialize;
use serde_json::{Value, json};

use crate::resources::prelude::*;

const TTL: &str = "ExpirationTTL";
const SEEN: &str = "enforce_index";

pub fn routes(routes: &mut Routes) {
    routes.put("/v1/acl/bootstrap", async |r| {
        r.reply_with(r.body::<Bootstrap>().await?, |made| made.tokens.first().map(token_as_json))
            .await
    });

    routes
        .get("/v1/acl/policies", async |r| r.reply_with(ListPolicies {}, |all| all.policies).await);
    routes.get("/v1/acl/policy/self", own_policies);
    routes.get("/v1/acl/policy/*", async |r| {
        r.reply_or_404(GetPolicy { name: r.name() }, "ACL policy", |one| one.policy).await
    });
    routes.put("/v1/acl/policy/*", async |r| {
        let policy: AclPolicy = r.body().await?;
        require(*policy.name == r.path_arg, "ACL policy name does not match request path")?;
        r.reply_empty(UpsertPolicies { policies: vec![policy], enforce_index: r.param(SEEN)? })
            .await
    });
    routes.delete("/v1/acl/policy/*", async |r| {
        r.reply_empty(DeletePolicies { names: vec![r.name()], enforce_index: r.param(SEEN)? }).await
    });

    routes.get("/v1/acl/roles", async |r| r.reply_with(ListRoles {}, |all| all.roles).await);
    routes.get("/v1/acl/role/*", async |r| {
        r.reply_or_404(GetRole { id: r.id()? }, "ACL role", |one| one.role).await
    });
    routes.get("/v1/acl/role/name/*", async |r| {
        r.reply_or_404(GetRoleByName { name: r.name() }, "ACL role", |one| one.role).await
    });
    routes.put("/v1/acl/role", upsert_role);
    routes.put("/v1/acl/role/*", upsert_role);
    routes.delete("/v1/acl/role/*", async |r| {
        r.reply_empty(DeleteRoles { ids: vec![r.id()?], enforce_index: r.param(SEEN)? }).await
    });

    routes.get("/v1/acl/tokens", async |r| {
        let list = ListTokens { global_only: r.is_set("global")? };
        r.reply_with(list, |all| Vec::from_iter(all.tokens.iter().map(token_as_json))).await
    });
    routes.get("/v1/acl/token/self", async |r| {
        r.reply_or_404(WhoAmI {}, "ACL token", |caller| {
            caller.identity.token.as_ref().map(token_as_json)
        })
        .await
    });
    routes.get("/v1/acl/token/*", async |r| {
        let lookup = GetToken { accessor: r.id()? };
        r.reply_or_404(lookup, "ACL token", |one| one.token.as_ref().map(token_as_json)).await
    });
    routes.put("/v1/acl/token", upsert_token);
    routes.put("/v1/acl/token/*", upsert_token);
    routes.delete("/v1/acl/token/*", async |r| {
        r.reply_empty(DeleteTokens { accessors: vec![r.id()?], enforce_index: r.param(SEEN)? })
            .await
    });
}

/// A management token can read every policy, and holds none.
async fn own_policies(request: Request) -> Response {
    let token = request.call(WhoAmI {}).await?.value.identity.token;
    let holds_none = matches!(token, Some(OwnToken::Stored(token)) if token.is_management());
    request
        .reply_with(ListPolicies {}, |all| if holds_none { Vec::new() } else { all.policies })
        .await
}

async fn upsert_role(request: Request) -> Response {
    let role: AclRole = request.body().await?;
    let is_same = request.path_arg.is_empty() || role.id == request.id()?;
    require(is_same, "ACL role ID does not match request path")?;
    let upsert = UpsertRoles { roles: vec![role], enforce_index: request.param(SEEN)? };
    request.reply_with(upsert, |mut made| made.roles.pop()).await
}

async fn upsert_token(request: Request) -> Response {
    let mut body = request.json(&[TTL]).await?;
    if let Some(text) = body[TTL].as_str() {
        let ttl = if text.is_empty() { Ok(Span::ZERO) } else { text.parse() };
        body[TTL] = json!(ttl.map_err(|error| Error::invalid(format_args!("{TTL}: {error}")))?);
    }
    let token: AclToken = any_case::decode(body)?;
    let is_same = request.path_arg.is_empty() || token.accessor == request.id()?;
    require(is_same, "ACL token accessor does not match request path")?;
    let upsert = UpsertTokens { tokens: vec![token], enforce_index: request.param(SEEN)? };
    request.reply_with(upsert, |made| made.tokens.first().map(token_as_json)).await
}

/// The API writes a token's TTL as text.
pub fn token_as_json(token: &impl Serialize) -> Value {
    let mut token = json!(token);
    let ttl = token[TTL].as_i64().filter(|nanos| *nanos != 0);
    token[TTL] = ttl.map(|nanos| Span(nanos).to_string()).unwrap_or_default().into();
    token
}
