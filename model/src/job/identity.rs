//! How a task or a service proves who it is, and gets its secrets.

use std::collections::BTreeMap;

use super::{ChangeMode, Task};
use crate::schema::Preset::{True, Word};
use crate::schema::{NAMES, blocks};
use crate::{DEFAULT_CLUSTER, DEFAULT_IDENTITY, Extra, MaybeKeyword, Span, VAULT_IDENTITY};

blocks! {
    pub struct WorkloadIdentity {
        audience: Vec<String> as "Audience", hcl("aud");
        change_mode: MaybeKeyword<ChangeMode> as "ChangeMode", hcl("change_mode");
        change_signal: String as "ChangeSignal", hcl("change_signal");
        env: bool as "Env", hcl("env");
        file: bool as "File", hcl("file");
        filepath: String as "Filepath", hcl("filepath");
        name: String as "Name", hcl("name"), bounded, or(Word(DEFAULT_IDENTITY)), diff_key;
        service_name: String as "ServiceName", hcl("service_name");
        ttl: Span as "TTL", hcl("ttl");
    } input {
        Vec<String> as "ExtraClaims", hcl("extra_claims"), omitted, kind(NAMES);
    }

    pub struct TaskVault {
        allow_token_expiration: bool as "AllowTokenExpiration", hcl("allow_token_expiration"), null;
        change_mode: MaybeKeyword<ChangeMode> as "ChangeMode", hcl("change_mode"), prefilled,
            or(Word("restart"));
        change_signal: String as "ChangeSignal", hcl("change_signal"), null, or(Word("SIGHUP"));
        cluster: String as "Cluster", hcl("cluster"), bounded, or(Word(DEFAULT_CLUSTER));
        disable_file: bool as "DisableFile", hcl("disable_file"), prefilled;
        env: Option<bool> as "Env", hcl("env"), prefilled, or(True);
        namespace: String as "Namespace", hcl("namespace"), null, bounded;
        policies: Vec<String> as "Policies", hcl("policies"), kind(NAMES);
        role: String as "Role", hcl("role"), bounded;
    }

    pub struct TaskSecret {
        config: Extra as "Config", hcl("config");
        env: BTreeMap<String, String> as "Env", hcl("env");
        name: String as "Name", label, bounded, diff_key;
        path: String as "Path", hcl("path");
        provider: String as "Provider", hcl("provider"), bounded;
    }
}

impl WorkloadIdentity {
    /// Whether the task gets the token, in its environment or in a file.
    pub fn is_shown(&self) -> bool {
        self.env || self.file
    }

    /// The names of the namespace's optional claims that it asks for.
    pub fn extra_claims(&self) -> impl Iterator<Item = &str> {
        let names = self.extra.get("ExtraClaims").and_then(|names| names.as_array());
        names.into_iter().flatten().filter_map(|name| name.as_str())
    }
}

impl Task {
    /// The default identity, and then the named ones.
    pub fn all_identities(&self) -> impl Iterator<Item = &WorkloadIdentity> {
        self.default_identity.iter().chain(&self.identities)
    }

    pub fn identity(&self, name: &str) -> Option<&WorkloadIdentity> {
        self.all_identities().find(|identity| identity.name == name)
    }

    /// Its `vault` block, if it is the servers that get its token.
    pub fn derived_vault(&self) -> Option<&TaskVault> {
        self.vault.as_deref().filter(|_| self.identity(VAULT_IDENTITY).is_none())
    }
}
