//! Policies, roles and tokens, as they are stored and shown.

use serde::{Deserialize, Serialize};

use super::{Rules, Workload};
use crate::keyword::keywords;
use crate::{
    AccessorId, AuthMethodName, GroupName, Index, JobId, Namespace, PolicyName, RoleId, Span, Time,
    Timestamp, TokenSecret,
};

/// The policy of callers without a token.
pub const ANONYMOUS_POLICY: &str = "anonymous";
pub(super) const MAX_TEXT: usize = 256;
const MAX_RULES: usize = 256 << 10;
/// Each call looks at all of its caller's policies.
const MAX_LINKS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AclPolicy {
    pub name: PolicyName,
    pub description: String,
    /// As its author wrote them. A stock client reads this text for itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rules: String,
    #[serde(rename = "JobACL")]
    pub workloads: Option<Workloads>,
    pub create_index: Index,
    pub modify_index: Index,
}

/// The tasks whose identities carry a policy. An empty field matches any value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Workloads {
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub group: GroupName,
    pub task: String,
}

/// A policy with its rules parsed, so that no call has to parse them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ParsedPolicy {
    pub source: AclPolicy,
    pub rules: Rules,
}

impl AclPolicy {
    /// Checks every field except the text of the rules.
    pub fn validate(&self) -> Result<(), String> {
        name_and_description(&self.name, &self.description)?;
        if self.rules.len() > MAX_RULES {
            return Err(format!("rules longer than {MAX_RULES} bytes"));
        }
        let Some(Workloads { namespace, job_id, group, task }) = &self.workloads else {
            return Ok(());
        };
        let levels =
            [("namespace", &**namespace), ("job ID", job_id), ("group", group), ("task", task)];
        match levels.windows(2).find(|pair| pair[0].1.is_empty() && !pair[1].1.is_empty()) {
            Some(pair) => Err(format!("{} must be set to set {}", pair[0].0, pair[1].0)),
            None => Ok(()),
        }
    }

    pub fn applies_to(&self, workload: &Workload) -> bool {
        let takes_in = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
        self.workloads.as_ref().is_some_and(|wanted| {
            wanted.namespace == workload.job.namespace
                && takes_in(&wanted.job_id, &workload.job.id)
                && takes_in(&wanted.group, &workload.group)
                && takes_in(&wanted.task, &workload.task)
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AclRole {
    #[serde(rename = "ID")]
    pub id: RoleId,
    pub name: String,
    pub description: String,
    pub policies: Vec<PolicyLink>,
    pub create_index: Index,
    pub modify_index: Index,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PolicyLink {
    pub name: PolicyName,
}

impl AclRole {
    pub fn validate(&self) -> Result<(), String> {
        name_and_description(&self.name, &self.description)?;
        match self.policies.len() {
            0 => Err("at least one policy should be specified".to_owned()),
            1..=MAX_LINKS => Ok(()),
            _ => Err(format!("more than {MAX_LINKS} policies")),
        }
    }
}

keywords! {
    TokenType "token type must be client or management, not" {
        Client = "client",
        Management = "management",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AclToken {
    #[serde(rename = "AccessorID")]
    pub accessor: AccessorId,
    #[serde(rename = "SecretID", skip_serializing_if = "TokenSecret::is_unset")]
    pub secret: TokenSecret,
    pub name: String,
    #[serde(rename = "Type")]
    pub kind: TokenType,
    pub policies: Vec<PolicyName>,
    pub roles: Vec<RoleLink>,
    /// Whether every region knows it.
    pub global: bool,
    pub create_time: Time,
    pub expiration_time: Option<Time>,
    #[serde(rename = "ExpirationTTL")]
    pub ttl: Span,
    /// Drover's addition: the method by which its holder logged in. The token ends with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_method: Option<AuthMethodName>,
    pub create_index: Index,
    pub modify_index: Index,
}

/// A request may give either field. What is stored goes by the ID, since a role can be renamed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RoleLink {
    #[serde(rename = "ID")]
    pub id: RoleId,
    pub name: String,
}

impl AclToken {
    pub const MAX_NAME_BYTES: usize = MAX_TEXT;

    pub fn validate(&self) -> Result<(), String> {
        let links = self.policies.len() + self.roles.len();
        let problem = match self.kind {
            _ if self.name.len() > Self::MAX_NAME_BYTES => "token name too long",
            _ if links > MAX_LINKS => {
                return Err(format!("more than {MAX_LINKS} policies and roles"));
            }
            TokenType::Client if links == 0 => "client token missing policies or roles",
            TokenType::Management if links > 0 => {
                "management token cannot be associated with policies or roles"
            }
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }

    pub fn is_management(&self) -> bool {
        self.kind == TokenType::Management
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        self.expiration_time?.get()
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expiry().is_some_and(|expiry| expiry <= now)
    }
}

/// Checks the name of a policy, a role or an auth method.
pub fn validate_acl_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if !(1..=128).contains(&name.len()) || !name.chars().all(allowed) {
        return Err(format!("invalid name {name:?}: it takes 1 to 128 letters, digits and dashes"));
    }
    Ok(())
}

fn name_and_description(name: &str, description: &str) -> Result<(), String> {
    validate_acl_name(name)?;
    if description.len() > MAX_TEXT {
        return Err(format!("description longer than {MAX_TEXT}"));
    }
    Ok(())
}
