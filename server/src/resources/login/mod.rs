//! The part of `ACL.*` that is about logging in. The crate `drover-login` makes the checks.

mod exchange;
mod method;
mod routes;
mod rule;

use drover_model::{AuthMethodName, BindingRuleId};

use self::routes::routes;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    login;
    UpsertAuthMethods: Management, each(auth_methods.name);
    DeleteAuthMethods: Management, each(names);
    ListAuthMethods: Anyone, none;
    GetAuthMethod: Management, one(name);
    UpsertBindingRules: Management, each(rules.auth_method);
    DeleteBindingRules: Management, each(ids);
    ListBindingRules: Management, none;
    GetBindingRule: Management, one(id);
    Login: Anyone, one(method);
    GetAuthUrl: Anyone, one(method);
    CompleteAuth: Anyone, one(method);
    CreateOneTimeToken: Recognized, none;
    ExchangeOneTimeToken: Anyone, none;
}

subject!(AuthMethodName, "AuthMethod", |_, _| Scope::Request);
subject!(BindingRuleId, "BindingRule", |_, _| Scope::Request);
