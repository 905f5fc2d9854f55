//! Binding rules: what those who log in by an auth method are given.

use serde::{Deserialize, Serialize};

use super::auth_method::fill_unset;
use super::records::MAX_TEXT;
use crate::keyword::keywords;
use crate::{AuthMethodName, BindingRuleId, Index, MaybeKeyword, Time};

keywords! {
    BindType "unknown bind type" {
        Role = "role",
        Policy = "policy",
        Management = "management",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct BindingRule {
    #[serde(rename = "ID")]
    pub id: BindingRuleId,
    pub description: String,
    pub auth_method: AuthMethodName,
    /// A filter over the mapped claims. An empty one matches everyone.
    pub selector: String,
    pub bind_type: MaybeKeyword<BindType>,
    pub bind_name: String,
    pub create_time: Time,
    pub modify_time: Time,
    pub create_index: Index,
    pub modify_index: Index,
}

impl BindingRule {
    /// Fills in what a request leaves out from the rule that it changes.
    pub fn complete(&mut self, stored: &Self) {
        fill_unset(&mut self.auth_method, &stored.auth_method);
        fill_unset(&mut self.bind_type, &stored.bind_type);
        if self.bind_type.known() != Some(BindType::Management) {
            fill_unset(&mut self.bind_name, &stored.bind_name);
        }
    }

    /// Checks what needs no knowledge of filters or templates.
    pub fn validate(&self) -> Result<(), String> {
        let Some(kind) = self.bind_type.known() else {
            let given = &self.bind_type;
            return Err(format!("BindType must be role, policy or management, not \"{given}\""));
        };
        let problem = match (kind, self.bind_name.is_empty()) {
            _ if self.auth_method.is_empty() => "auth method is missing",
            _ if self.description.len().max(self.bind_name.len()) > MAX_TEXT => {
                return Err(format!("description or bind name longer than {MAX_TEXT}"));
            }
            (BindType::Management, false) => "bind name should be empty for management",
            (BindType::Role | BindType::Policy, true) => "bind name is missing",
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }
}
