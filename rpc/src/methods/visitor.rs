//! `Browse.Visitor`: Drover's own. Tells the web page whose token it has, and what that may do.

use std::collections::BTreeMap;

use drover_model::{Capability, Namespace, Timestamp, VariableCapability, keywords};

use super::{messages, methods};

methods! {
    Read "Browse.Visitor": Describe => Visitor;
}

keywords! {
    TokenStatus "unknown token status" {
        None = "none",
        Valid = "valid",
        Expired = "expired",
        Unknown = "unknown",
    }
}

messages! {
    Describe {
        /// The path of a variable in the request's namespace, if the rights to one are wanted.
        variable: String,
    }

    Visitor {
        #[serde(rename = "ACLsEnabled")] acls_enabled: bool,
        token_status: TokenStatus,
        /// Its name or, if it has none, its accessor.
        token_name: String,
        token_expiry: Option<Timestamp>,
        /// Whether the caller may do everything. The lists of rights are then empty.
        is_management: bool,
        /// Those that the caller may know of.
        namespaces: BTreeMap<Namespace, Vec<Capability>>,
        /// Such as `node:write`.
        cluster: Vec<String>,
        variable: Vec<VariableCapability>,
        knows_leader: bool,
        now: Timestamp,
    }
}
