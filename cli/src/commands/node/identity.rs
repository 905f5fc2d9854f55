//! `drover node identity` and `intro`

use anyhow::Result;
use drover_model::{Span, Timestamp};
use drover_rpc::methods::identity::Introduction;
use serde_json::{Value, json};

use super::Selector;
use crate::api::Api;
use crate::format::Format;
use crate::table::{Table, plain, short};
use crate::terminal::say;

/// The claims that are Unix seconds.
const TIMES: [&str; 3] = ["iat", "nbf", "exp"];

#[derive(clap::Subcommand)]
pub enum Identity {
    /// Print what a node's identity claims
    Get {
        #[command(flatten)]
        node: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Have a node get a new identity with its next heartbeat
    Renew(Selector),
}

impl Identity {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Get { node, format } => {
                let request = api.at(&["client", "identity"]).with("node_id", node.id(api)?);
                let claims = &request.read()?.json["Claims"];
                if format.wants_data() { format.print(claims) } else { print(claims) }
            }
            Self::Renew(node) => {
                let id = node.id(api)?;
                let request = api.at(&["client", "identity", "renew"]).with("node_id", &id);
                request.put(Some(&json!({ "NodeID": id })))?;
                say!("Node {} renews its identity with its next heartbeat", short(id))
            }
        }
    }
}

fn print(claims: &Value) -> Result<()> {
    let shown = |name: &str, value: &Value| match value.as_f64() {
        Some(secs) if TIMES.contains(&name) => Timestamp::from_unix_secs(secs as i64).to_string(),
        _ => plain(value),
    };
    let claims = claims.as_object().into_iter().flatten();
    Table::pairs(claims.map(|(name, value)| (name, shown(name, value)))).print_or("No identity")
}

#[derive(clap::Subcommand)]
pub enum Intro {
    /// Print a token with which a new node may register
    Create {
        /// Only for a node of this name
        #[arg(long, value_name = "NAME")]
        node_name: Option<String>,
        /// Only for a node of this pool
        #[arg(long, value_name = "POOL", default_value = "default")]
        node_pool: String,
        /// How long it is good for, if not the servers' default
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Span>,
        #[command(flatten)]
        format: Format,
    },
}

impl Intro {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Create { node_name, node_pool, ttl, format } = self;
        let order = json!({ "NodeName": node_name, "NodePool": node_pool, "TTL": ttl });
        let made = api.at(&["acl", "identity", "client-introduction-token"]).put(Some(&order))?;
        format.show(made, |Introduction { jwt }| say!("{jwt}"))
    }
}
