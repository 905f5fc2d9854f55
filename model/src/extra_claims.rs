//! The claims that a namespace adds to the identities of its tasks and services.

use std::collections::BTreeMap;

use crate::{NamespaceInfo, WorkloadIdentity};

/// Of a namespace's claims together, with their names. Every identity has to hold them.
const MAX_BYTES: usize = 2048;

impl NamespaceInfo {
    pub fn has_extra_claims(&self) -> bool {
        !(self.required_extra_claims.is_empty() && self.optional_extra_claims.is_empty())
    }

    /// The required claims and the optional ones that `identity` asks for, yet to be filled in.
    pub fn extra_claims_of(&self, identity: &WorkloadIdentity) -> BTreeMap<&String, &String> {
        let asked = identity.extra_claims();
        let optional = asked.filter_map(|name| self.optional_extra_claims.get_key_value(name));
        optional.chain(&self.required_extra_claims).collect()
    }

    pub(crate) fn validate_extra_claims(&self) -> Result<(), String> {
        let all = self.required_extra_claims.iter().chain(&self.optional_extra_claims);
        if all.clone().any(|(name, _)| name.is_empty()) {
            return Err("an extra claim needs a name".to_owned());
        }
        match all.map(|(name, text)| name.len() + text.len()).sum() {
            0..=MAX_BYTES => Ok(()),
            size => Err(format!("the extra claims have {size} bytes; the limit is {MAX_BYTES}")),
        }
    }
}
