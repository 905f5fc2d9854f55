//! Which policies a token or a role can pass on. Vault has the last word when it makes a token;
//! this is so that a job is refused when it is submitted, and not when it starts.

use std::collections::BTreeSet;

use drover_model::wildcard_match;
use drover_rpc::{Error, ErrorKind};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenInfo {
    pub ttl: u64,
    pub renewable: bool,
    /// The token role that it was made from. Empty if none.
    pub role: String,
    policies: Vec<String>,
    identity_policies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Role {
    allowed_policies: Vec<String>,
    allowed_policies_glob: Vec<String>,
    disallowed_policies: Vec<String>,
    disallowed_policies_glob: Vec<String>,
}

pub(super) struct AllowedPolicies {
    allowed: Names,
    forbidden: Names,
}

#[derive(Default)]
struct Names {
    exact: Vec<String>,
    patterns: Vec<String>,
}

impl Names {
    fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.patterns.is_empty()
    }

    fn has(&self, name: &str) -> bool {
        self.exact.iter().any(|exact| exact == name)
            || self.patterns.iter().any(|pattern| wildcard_match(pattern, name))
    }
}

impl AllowedPolicies {
    pub fn all() -> Self {
        let allowed = Names { exact: Vec::new(), patterns: vec!["*".to_owned()] };
        Self { allowed, forbidden: Names::default() }
    }

    pub fn of_token(token: &TokenInfo) -> Self {
        let exact = [&token.policies[..], &token.identity_policies].concat();
        let allowed = Names { exact, patterns: Vec::new() };
        if allowed.has("root") { Self::all() } else { Self { allowed, ..Self::all() } }
    }

    /// `None` if the role says nothing of policies, so that the token's own decide.
    pub fn of_role(role: Role) -> Option<Self> {
        let mut allowed =
            Names { exact: role.allowed_policies, patterns: role.allowed_policies_glob };
        let forbidden =
            Names { exact: role.disallowed_policies, patterns: role.disallowed_policies_glob };
        if allowed.is_empty() {
            return (!forbidden.is_empty()).then(|| Self { forbidden, ..Self::all() });
        }
        allowed.exact.push("default".to_owned());
        Some(Self { allowed, forbidden })
    }

    pub fn check(&self, policies: &BTreeSet<String>, whose: &str) -> Result<(), Error> {
        // As Vault reads them.
        let names = policies.iter().map(|name| name.trim().to_lowercase());
        let refused: Vec<_> =
            names.filter(|name| !self.allowed.has(name) || self.forbidden.has(name)).collect();
        if refused.is_empty() {
            return Ok(());
        }
        let list = refused.join(", ");
        let message = format!("{whose} doesn't allow access to the following policies: {list}");
        Err(Error::new(ErrorKind::Denied, message))
    }
}

#[cfg(test)]
mod tests {
    use drover_model::from_json;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_grant_refuses_what_vault_would() {
        let asked = ["app-db", "default", " Admin"].map(str::to_owned).into();
        let refused = |grant: AllowedPolicies| match grant.check(&asked, "") {
            Ok(()) => String::new(),
            Err(error) => error.message.rsplit(": ").next().unwrap().to_owned(),
        };
        let role = |role: Value| AllowedPolicies::of_role(from_json(role).unwrap());
        let token = |token: Value| AllowedPolicies::of_token(&from_json(token).unwrap());

        assert!(role(json!({"allowed_policies": null})).is_none());
        assert_eq!(refused(role(json!({"allowed_policies_glob": ["app-*"]})).unwrap()), "admin");
        assert_eq!(refused(role(json!({"disallowed_policies": ["admin"]})).unwrap()), "admin");
        assert_eq!(refused(token(json!({"policies": ["root"]}))), "");
        let narrow = json!({"policies": ["default", "*"], "identity_policies": ["app-db"]});
        assert_eq!(refused(token(narrow)), "admin");
    }
}
