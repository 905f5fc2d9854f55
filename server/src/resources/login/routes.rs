//! Auth methods, binding rules, logins and one-time tokens.

use drover_model::{AuthMethod, AuthMethodConfig, BindingRule, is_zero};
use drover_rpc::methods::login::*;
use serde_json::{Value, json};

use crate::resources::prelude::*;
use crate::resources::token_as_json;

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/acl/auth-methods", async |r| {
        r.reply_with(ListAuthMethods {}, |all| all.auth_methods).await
    });
    routes.get("/v1/acl/auth-method/*", async |r| {
        let lookup = GetAuthMethod { name: r.name() };
        r.reply_or_404(lookup, "ACL auth-method", |one| one.auth_method).await
    });
    routes.put("/v1/acl/auth-method", upsert_method);
    routes.put("/v1/acl/auth-method/*", upsert_method);
    routes.delete("/v1/acl/auth-method/*", async |r| {
        r.reply_empty(DeleteAuthMethods { names: vec![r.name()] }).await
    });

    routes.get("/v1/acl/binding-rules", async |r| {
        r.reply_with(ListBindingRules {}, |all| all.rules).await
    });
    routes.get("/v1/acl/binding-rule/*", async |r| {
        r.reply_or_404(GetBindingRule { id: r.id()? }, "ACL binding rule", |one| one.rule).await
    });
    routes.put("/v1/acl/binding-rule", async |r| upsert_rule(r.json(&[]).await?, r).await);
    routes
        .put("/v1/acl/binding-rule/*", async |r| upsert_rule(r.body_with_id("ID").await?, r).await);
    routes.delete("/v1/acl/binding-rule/*", async |r| {
        r.reply_empty(DeleteBindingRules { ids: vec![r.id()?] }).await
    });

    routes.put("/v1/acl/login", async |r| {
        r.reply_with(r.body::<Login>().await?, |done| token_as_json(&done.token)).await
    });
    routes.put("/v1/acl/oidc/auth-url", async |r| {
        r.reply_with(r.body::<GetAuthUrl>().await?, |url| url).await
    });
    routes.put("/v1/acl/oidc/complete-auth", async |r| {
        r.reply_with(r.body::<CompleteAuth>().await?, |done| token_as_json(&done.token)).await
    });

    routes.put("/v1/acl/token/onetime", async |r| r.reply(CreateOneTimeToken {}).await);
    routes.put("/v1/acl/token/onetime/exchange", async |r| {
        let Answer { meta, value } = r.call(r.body::<ExchangeOneTimeToken>().await?).await?;
        let reply = json!({ "Index": meta.index, "Token": token_as_json(&value.token) });
        r.respond(Some(&meta), &reply)
    });
}

async fn upsert_method(request: Request) -> Response {
    let body = request.json(&["Config"]).await?;
    refuse_unknown_settings(&body["Config"])?;
    let mut method: AuthMethod = any_case::decode(body)?;
    if method.name.is_empty() {
        method.name = request.name();
    }
    request.require_same_name(&method.name, "ACL auth-method name does not match request path")?;
    let upsert = UpsertAuthMethods { auth_methods: vec![method] };
    request.reply_with(upsert, |mut made| made.auth_methods.pop()).await
}

/// A misspelt `BoundAudiences` would otherwise let in the tokens of every audience.
fn refuse_unknown_settings(config: &Value) -> Result<(), Error> {
    let known = json!(AuthMethodConfig::default());
    let is_known = |name: &str| {
        known.as_object().is_some_and(|it| it.keys().any(|own| own.eq_ignore_ascii_case(name)))
    };
    let mut settings = config.as_object().into_iter().flatten();
    match settings.find(|(name, value)| !is_known(name) && !is_zero(value)) {
        Some((name, _)) => {
            Err(Error::invalid(format_args!("Config has no setting \"{name:.64}\"")))
        }
        None => Ok(()),
    }
}

async fn upsert_rule(body: Value, request: Request) -> Response {
    // Without its misspelt selector, a rule would match everyone.
    let rule: BindingRule = any_case::decode_whole(body)?;
    request.reply_with(UpsertBindingRules { rules: vec![rule] }, |mut made| made.rules.pop()).await
}
