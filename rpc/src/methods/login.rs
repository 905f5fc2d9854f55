//! The part of `ACL.*` that is about logging in: auth methods, binding rules and one-time tokens.

use drover_model::{
    AccessorId, AclToken, AuthMethod, AuthMethodName, AuthMethodType, AuthSecret, BindingRule,
    BindingRuleId, Index, MaybeKeyword, Time, TokenSecret,
};

use super::{messages, methods};
use crate::Empty;

methods! {
    Write "ACL.UpsertAuthMethods": UpsertAuthMethods => AuthMethods;
    Write "ACL.DeleteAuthMethods": DeleteAuthMethods => Empty;
    Read "ACL.ListAuthMethods": ListAuthMethods => AuthMethodStubs;
    Read "ACL.GetAuthMethod": GetAuthMethod => OneAuthMethod;

    Write "ACL.UpsertBindingRules": UpsertBindingRules => BindingRules;
    Write "ACL.DeleteBindingRules": DeleteBindingRules => Empty;
    Read "ACL.ListBindingRules": ListBindingRules => BindingRules;
    Read "ACL.GetBindingRule": GetBindingRule => OneBindingRule;

    Write "ACL.Login": Login => LoggedIn;
    Write "ACL.OIDCAuthURL": GetAuthUrl => AuthUrl;
    Write "ACL.OIDCCompleteAuth": CompleteAuth => LoggedIn;

    Write "ACL.UpsertOneTimeToken": CreateOneTimeToken => CreatedOneTimeToken;
    Write "ACL.ExchangeOneTimeToken": ExchangeOneTimeToken => Exchanged;
}

messages! {
    UpsertAuthMethods { auth_methods: Vec<AuthMethod> }

    AuthMethods { auth_methods: Vec<AuthMethod> }

    DeleteAuthMethods { names: Vec<AuthMethodName> }

    ListAuthMethods {}

    AuthMethodStubs { auth_methods: Vec<AuthMethodStub> }

    /// All that anyone may know of a method.
    AuthMethodStub {
        name: AuthMethodName,
        #[serde(rename = "Type")] kind: MaybeKeyword<AuthMethodType>,
        #[serde(rename = "Default")] is_default: bool,
        create_index: Index,
        modify_index: Index,
    }

    GetAuthMethod { #[serde(rename = "MethodName")] name: AuthMethodName }

    OneAuthMethod { auth_method: Option<AuthMethod> }

    UpsertBindingRules { #[serde(rename = "ACLBindingRules")] rules: Vec<BindingRule> }

    BindingRules { #[serde(rename = "ACLBindingRules")] rules: Vec<BindingRule> }

    DeleteBindingRules { #[serde(rename = "ACLBindingRuleIDs")] ids: Vec<BindingRuleId> }

    ListBindingRules {}

    GetBindingRule { #[serde(rename = "ACLBindingRuleID")] id: BindingRuleId }

    OneBindingRule { #[serde(rename = "ACLBindingRule")] rule: Option<BindingRule> }

    Login { #[serde(rename = "AuthMethodName")] method: AuthMethodName, login_token: AuthSecret }

    GetAuthUrl {
        #[serde(rename = "AuthMethodName")] method: AuthMethodName,
        #[serde(rename = "RedirectURI")] redirect_uri: String,
        client_nonce: String,
    }

    AuthUrl { #[serde(rename = "AuthURL")] url: String }

    CompleteAuth {
        #[serde(rename = "AuthMethodName")] method: AuthMethodName,
        #[serde(rename = "RedirectURI")] redirect_uri: String,
        client_nonce: String,
        state: String,
        code: AuthSecret,
        iss: String,
    }

    LoggedIn { #[serde(rename = "ACLToken")] token: AclToken }

    /// For the caller's own token.
    CreateOneTimeToken {}

    CreatedOneTimeToken { one_time_token: OneTimeToken }

    OneTimeToken {
        #[serde(rename = "OneTimeSecretID")] secret: TokenSecret,
        #[serde(rename = "AccessorID")] accessor: AccessorId,
        expires_at: Time,
    }

    ExchangeOneTimeToken { #[serde(rename = "OneTimeSecretID")] secret: TokenSecret }

    Exchanged { token: AclToken }
}
