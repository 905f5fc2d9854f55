//! From a caller's claims, through a method's mappings and binding rules, to a token.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use drover_filter::Filter;
use drover_model::{
    AclToken, AuthMethod, AuthMethodConfig, BindType, BindingRule, RoleLink, TokenType,
    validate_acl_name,
};
use drover_rpc::Error;
use drover_storage::Acl;
use serde::Serialize;
use serde_json::Value;

use crate::Claims;
use crate::template::expand;

/// Nested `any` and `all` can otherwise take very long.
const MAX_SELECTOR_STEPS: u32 = 100_000;

/// What selectors and templates see. A claim that the caller lacks is left out.
#[derive(Debug, Default, Serialize)]
struct Identity {
    value: BTreeMap<String, String>,
    list: BTreeMap<String, Vec<String>>,
}

impl Identity {
    fn new(config: &AuthMethodConfig, claims: &Value) -> Result<Self, String> {
        let find = |key: &str| {
            let claim = if key.starts_with('/') { claims.pointer(key) } else { claims.get(key) };
            claim.filter(|claim| !claim.is_null())
        };
        let text = |key: &str, claim: &Value| match claim {
            Value::String(text) => Ok(text.clone()),
            Value::Bool(_) | Value::Number(_) => Ok(claim.to_string()),
            _ => Err(format!("the claim {key:?} is mapped to text, and holds a list or an object")),
        };
        let mut identity = Self::default();
        for (key, name) in &config.claim_mappings {
            let Some(claim) = find(key) else { continue };
            identity.value.insert(name.clone(), text(key, claim)?);
        }
        for (key, name) in &config.list_claim_mappings {
            let Some(claim) = find(key) else { continue };
            let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
            let items = items.iter().map(|item| text(key, item)).collect::<Result<_, _>>()?;
            identity.list.insert(name.clone(), items);
        }
        Ok(identity)
    }

    /// A selector that fails does not match. Nor does one with a name that the method does not
    /// map, since `not in` a misspelt list would be true of everyone.
    fn matches(&self, config: &AuthMethodConfig, selector: &str) -> bool {
        let is_mapped = |path: &[String]| match path {
            [kind, name, ..] if kind == "value" => {
                config.claim_mappings.values().any(|it| it == name)
            }
            [kind, name, ..] if kind == "list" => {
                config.list_claim_mappings.values().any(|it| it == name)
            }
            _ => true,
        };
        let steps = Cell::new(0);
        let may_go_on = || steps.replace(steps.get() + 1) < MAX_SELECTOR_STEPS;
        let holds = |filter: Filter| {
            filter.selectors().into_iter().all(is_mapped)
                && filter.matches(&[self], &may_go_on) == Ok(true)
        };
        selector.is_empty() || selector.parse().is_ok_and(holds)
    }

    /// What `${value.NAME}` stands for, unless the caller lacks that claim.
    fn variable(&self, config: &AuthMethodConfig, name: &str) -> Result<Option<&str>, String> {
        let is_mapped = |own: &&str| config.claim_mappings.values().any(|it| it == own);
        let own = name.strip_prefix("value.").filter(is_mapped).ok_or_else(|| {
            format!("${{{name}}} is not value.NAME for a name that ClaimMappings gives")
        })?;
        Ok(self.value.get(own).map(String::as_str))
    }

    /// `None` if the name needs a claim that the caller lacks. What is left of it might name
    /// something that was never meant.
    fn bind_name(
        &self,
        config: &AuthMethodConfig,
        rule: &BindingRule,
    ) -> Result<Option<String>, String> {
        let mut is_whole = true;
        let name = expand(&rule.bind_name, |name| {
            let value = self.variable(config, name)?;
            is_whole &= value.is_some_and(|value| !value.is_empty());
            // Unicode's rules would turn other letters into ASCII ones, such as the Kelvin sign.
            Ok(value.unwrap_or_default().to_ascii_lowercase())
        })?;
        is_whole.then(|| validate_acl_name(&name).map(|()| name)).transpose()
    }

    fn token_name(&self, method: &AuthMethod) -> Result<String, String> {
        let mut name = expand(&method.token_name_format, |name| match name {
            "auth_method_type" => Ok(method.kind.to_string()),
            "auth_method_name" => Ok(method.name.to_string()),
            _ => Ok(self.variable(&method.config, name)?.unwrap_or_default().to_owned()),
        })?;
        name.truncate(name.floor_char_boundary(AclToken::MAX_NAME_BYTES));
        Ok(name)
    }
}

pub fn check_token_name(method: &AuthMethod) -> Result<(), String> {
    Identity::default().token_name(method).map(drop)
}

/// The method's mappings may come or change later, so a rule is not held to them.
pub fn check_rule(rule: &BindingRule) -> Result<(), String> {
    rule.validate()?;
    if !rule.selector.is_empty() {
        rule.selector.parse::<Filter>().map_err(|why| format!("Selector: {why}"))?;
    }
    let sample = expand(&rule.bind_name, |name| match name.strip_prefix("value.") {
        Some(_) => Ok("x".to_owned()),
        None => Err(format!("${{{name}}} is not value.NAME")),
    });
    let checked = |name: String| if name.is_empty() { Ok(()) } else { validate_acl_name(&name) };
    sample.and_then(checked).map_err(|why| format!("BindName: {why}"))
}

pub fn token(acl: &Acl, method: &AuthMethod, claims: Claims) -> Result<AclToken, Error> {
    let (config, claims) = (&method.config, Value::Object(claims));
    if config.verbose_logging {
        tracing::info!(method = %method.name, %claims, "a login has these claims");
    }
    let identity = Identity::new(config, &claims).map_err(Error::invalid)?;
    let token = AclToken {
        name: identity.token_name(method).map_err(Error::invalid)?,
        global: method.is_global(),
        ttl: method.max_token_ttl,
        auth_method: Some(method.name.clone()),
        ..AclToken::default()
    };
    let rules = acl.binding_rules_of(&method.name);
    let rules: Vec<_> = rules.filter(|rule| identity.matches(config, &rule.selector)).collect();
    if config.verbose_logging {
        let rules = Vec::from_iter(rules.iter().map(|rule| rule.id));
        tracing::info!(method = %method.name, ?identity, ?rules, "a login matches these rules");
    }
    if rules.iter().any(|rule| rule.bind_type.known() == Some(BindType::Management)) {
        return Ok(AclToken { kind: TokenType::Management, ..token });
    }

    let (mut policies, mut roles) = (BTreeSet::new(), BTreeSet::new());
    for rule in rules {
        let invalid = |why| Error::invalid(format_args!("binding rule {}: {why}", rule.id));
        let Some(name) = identity.bind_name(config, rule).map_err(invalid)? else { continue };
        if rule.bind_type.known() == Some(BindType::Role) {
            roles.extend(acl.role_named(&name).map(|role| RoleLink { id: role.id, name }));
        } else {
            policies.extend(acl.policy(&name).map(|policy| policy.source.name.clone()));
        }
    }
    if policies.is_empty() && roles.is_empty() {
        return Err(Error::invalid("no role or policy bindings matched"));
    }
    Ok(AclToken { policies: Vec::from_iter(policies), roles: Vec::from_iter(roles), ..token })
}
