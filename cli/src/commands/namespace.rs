//! `drover namespace`

use std::path::Path;

use anyhow::Result;
use drover_model::{NamespaceCapabilities, NamespaceInfo, NodePoolConfig};
use serde_json::{Value, json};

use super::catalog::{Catalog, Delete, Read};
use super::lookup::Kind;
use super::quota;
use super::spec::Spec;
use crate::api::{Api, Reply};
use crate::format::Listing;
use crate::input;
use crate::table::{Table, joined};

const NAMESPACES: Catalog = Catalog {
    kind: Kind {
        noun: "namespace",
        list: &["namespaces"],
        key: "Name",
        label: "Description",
        lister: "namespace list",
    },
    title: "Namespace",
    route: &["namespace"],
    upsert: &["namespace"],
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the namespaces
    List(Listing),
    /// Show a namespace
    Status(Read),
    /// Print a namespace as JSON
    Inspect(Read),
    /// Create or change a namespace
    Apply {
        /// Its name; or a file in HCL or JSON, or - for the standard input
        input: String,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The quota that it counts against, or "" for none
        #[arg(long, value_name = "NAME")]
        quota: Option<String>,
        /// Take the argument for a file in JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a namespace that is no longer used
    Delete(Delete),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let read = |prefix| NAMESPACES.read(api, prefix);
        match &self {
            Self::List(listing) => NAMESPACES.list(api, listing),
            Self::Status(Read { name, format }) => format.show(read(name)?, |it| print(api, it)),
            Self::Inspect(Read { name, format }) => format.print(&read(name)?.json),
            Self::Apply { input, description, quota, json } => {
                apply(api, input, [("Description", description), ("Quota", quota)], *json)
            }
            Self::Delete(which) => NAMESPACES.delete(api, which),
        }
    }
}

fn apply(api: &Api, input: &str, flags: [(&str, &Option<String>); 2], json: bool) -> Result<()> {
    let path = Path::new(input);
    // No name has a dot or a slash, so that is a file even if it is missing.
    let is_file = json || input::is_stdin(path) || path.is_file() || input.contains(['.', '/']);
    let mut namespace = if is_file {
        from_file(path)?
    } else {
        let stored = api.at(&["namespace", input]).find()?;
        stored.unwrap_or_else(|| Reply::from(json!({ "Name": input }))).json
    };
    for (field, flag) in flags {
        if let Some(text) = flag {
            namespace[field] = json!(text);
        }
    }
    NAMESPACES.apply(api, &namespace)
}

fn from_file(path: &Path) -> Result<Value> {
    let mut spec = Spec::read(path)?;
    let quota = spec.text("quota")?;
    let capabilities = spec.block("capabilities", |block| {
        let mut list = |key| block.texts(key).map(Option::unwrap_or_default);
        Ok(NamespaceCapabilities {
            enabled_task_drivers: list("enabled_task_drivers")?,
            disabled_task_drivers: list("disabled_task_drivers")?,
            enabled_network_modes: list("enabled_network_modes")?,
            disabled_network_modes: list("disabled_network_modes")?,
        })
    })?;
    let pools = spec.block("node_pool_config", |block| {
        Ok(NodePoolConfig {
            default: block.text("default")?.unwrap_or_default(),
            allowed: block.texts("allowed")?,
            denied: block.texts("denied")?.unwrap_or_default(),
        })
    })?;
    let required = spec.map("required_extra_claims")?;
    let optional = spec.map("optional_extra_claims")?;
    let mut namespace = spec.described()?;
    namespace["RequiredExtraClaims"] = json!(required);
    namespace["OptionalExtraClaims"] = json!(optional);
    namespace["Quota"] = json!(quota);
    namespace["Capabilities"] = json!(capabilities);
    namespace["NodePoolConfiguration"] = json!(pools);
    Ok(namespace)
}

fn print(api: &Api, namespace: NamespaceInfo) -> Result<()> {
    Table::fields([("Name", &namespace.name), ("Description", &namespace.description)]).print()?;
    Table::pairs(limits(&namespace)).print_under("Limits")?;
    Table::pairs(&namespace.meta).print_under("Meta")?;
    if namespace.quota.is_empty() {
        Ok(())
    } else {
        quota::print_use_if_allowed(api, &namespace.quota)
    }
}

/// Those that are set, under their keys in a namespace's file.
fn limits(namespace: &NamespaceInfo) -> Vec<(&'static str, String)> {
    let NodePoolConfig { default, allowed, denied } = &namespace.node_pool_config;
    let mut all = vec![("quota", namespace.quota.to_string())];
    let lists = namespace.capabilities.lists().into_iter().flatten();
    all.extend(lists.map(|(key, list)| (key, joined(list))));
    all.extend([
        ("node_pool_config.default", default.clone()),
        ("node_pool_config.denied", joined(denied)),
    ]);
    all.retain(|(_, value)| !value.is_empty());
    all.extend(allowed.as_ref().map(|pools| ("node_pool_config.allowed", joined(pools))));
    all
}
