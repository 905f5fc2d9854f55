//! The networks that this node offers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use drover_config::ContainersConfig;
use drover_model::{Node, NodeNetwork};
use serde_json::{Value, json};

use super::cni::{self, Attachment, PortMapping};

/// Those that a job with a bridge network is constrained to.
const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];
/// The version of CNI that the worker speaks, and so the least that it needs of a plugin.
const CNI_VERSION: &str = "0.4.0";

/// They are looked for once, as the agent starts.
#[derive(Clone, Default)]
pub struct Networks {
    plugin_path: String,
    bridge_name: String,
    /// Configuration lists, by the mode that asks for each.
    by_mode: BTreeMap<String, Value>,
}

impl Networks {
    pub fn find(config: &ContainersConfig) -> Self {
        if !config.enabled || !nix::unistd::geteuid().is_root() {
            return Self::default();
        }
        let has = |plugin| cni::find_plugin(&config.cni_path, plugin).is_some();
        let mut by_mode = configured(&config.cni_config_dir);
        let loopback = Vec::from_iter(has("loopback").then(|| json!({"type": "loopback"})));
        by_mode.insert("none".to_owned(), list("none", loopback.into()));
        if BRIDGE_PLUGINS.into_iter().all(has) {
            by_mode.insert("bridge".to_owned(), bridge(config));
        }
        let (plugin_path, bridge_name) =
            (config.cni_path.clone(), config.bridge_network_name.clone());
        Self { plugin_path, bridge_name, by_mode }
    }

    pub fn has(&self, mode: &str) -> bool {
        self.by_mode.contains_key(mode)
    }

    pub fn advertise(&self, node: &mut Node) {
        let modes = self.by_mode.keys().filter(|mode| *mode != "none");
        let offered = modes.map(|mode| NodeNetwork { mode: mode.clone(), ..Default::default() });
        node.node_resources.node_networks.extend(offered);
    }

    pub fn attributes(&self) -> impl Iterator<Item = (String, String)> {
        let plugins = BRIDGE_PLUGINS.into_iter().filter(|_| self.has("bridge"));
        plugins.map(|name| (format!("plugins.cni.version.{name}"), CNI_VERSION.to_owned()))
    }

    pub fn attachment(
        &self,
        mode: &str,
        id: String,
        ports: Vec<PortMapping>,
    ) -> Result<Attachment, String> {
        let network = self.by_mode.get(mode).ok_or_else(|| {
            format!("this node has no network {mode:?}: are the CNI plugins in its cni_path?")
        })?;
        Ok(Attachment {
            id,
            plugin_path: self.plugin_path.clone(),
            network: network.clone(),
            bridge: (mode == "bridge").then(|| self.bridge_name.clone()),
            ports,
            args: BTreeMap::new(),
        })
    }
}

fn list(name: &str, plugins: Value) -> Value {
    json!({"cniVersion": CNI_VERSION, "name": name, "plugins": plugins})
}

fn bridge(config: &ContainersConfig) -> Value {
    let plugins = json!([
        {"type": "loopback"},
        {
            "type": "bridge",
            "bridge": config.bridge_network_name,
            "isGateway": true,
            "hairpinMode": config.bridge_network_hairpin_mode,
            "ipam": {
                "type": "host-local",
                "dataDir": cni::ADDRESSES,
                "ranges": [[{"subnet": config.bridge_network_subnet}]],
                "routes": [{"dst": "0.0.0.0/0"}],
            },
        },
        {"type": "portmap", "capabilities": {"portMappings": true}, "snat": true},
    ]);
    list(&config.bridge_network_name, plugins)
}

/// A file holds a list of plugins, or a single one.
fn configured(dir: &Path) -> BTreeMap<String, Value> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_known = |path: &Path| {
        path.extension().is_some_and(|it| it == "conflist" || it == "conf" || it == "json")
    };
    let mut paths = Vec::from_iter(paths.filter(|path| is_known(path)));
    // Of two with one name, the first file's holds.
    paths.sort_by(|a, b| b.cmp(a));
    let read = |path: &Path| {
        let text = fs::read_to_string(path).ok()?;
        let mut network: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        let mode = format!("cni/{}", network["name"].as_str()?);
        if network["plugins"].is_null() {
            network["plugins"] = json!([network.clone()]);
        }
        network["plugins"].as_array()?.iter().all(Value::is_object).then_some((mode, network))
    };
    let found = paths.iter().filter_map(|path| {
        let network = read(path);
        if network.is_none() {
            tracing::warn!(file = %path.display(), "this is no CNI network with a name");
        }
        network
    });
    found.collect()
}
