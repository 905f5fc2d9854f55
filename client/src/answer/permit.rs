//! Whether a caller may run commands on this node.
//!
//! Servers check `alloc-exec`. They leave `alloc-node-exec` to the node, which alone knows that its
//! tasks are not isolated.

use drover_model::Namespace;
use drover_rpc::{Error, ErrorKind, Kind, Method, Options};
use serde::{Deserialize, Serialize};

use crate::link::CALL_TIMEOUT;
use crate::site::Site;

/// What every caller is, where ACLs are off.
const ACLS_DISABLED: &str = "acls-disabled";

#[derive(Serialize, Deserialize)]
struct WhoAmI {}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Identified {
    identity: Identity,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Identity {
    #[serde(rename = "ACLToken")]
    token: Token,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Token {
    #[serde(rename = "AccessorID")]
    accessor: String,
    #[serde(rename = "Type")]
    kind: String,
}

impl Method for WhoAmI {
    const NAME: &'static str = "ACL.WhoAmI";
    const KIND: Kind = Kind::Read;
    type Reply = Identified;
}

pub async fn exec(site: &Site, auth_token: String, _namespace: &Namespace) -> Result<(), Error> {
    let denied = |why| Err(Error::new(ErrorKind::Denied, format_args!("Permission denied: {why}")));
    if site.config.disable_remote_exec {
        return denied("this node has disable_remote_exec");
    }
    let options = Options { auth_token, ..site.options() };
    let token = match site.servers.call_for_task(&options, &WhoAmI {}, CALL_TIMEOUT).await {
        // Such a server has no ACLs.
        Err(error) if error.kind == ErrorKind::Unsupported => return Ok(()),
        answer => answer?.value.identity.token,
    };
    if token.accessor == ACLS_DISABLED || token.kind == "management" {
        return Ok(());
    }
    denied("the built-in worker runs commands only for a management token")
}
