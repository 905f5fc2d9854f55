//! Calls CNI plugins.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use drover_model::{AllocatedPort, NetworkStatus};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Where `host-local` notes the bridge's addresses, for stock clients too. A reboot empties it.
pub const ADDRESSES: &str = "/var/run/cni";
pub const INTERFACE: &str = "eth0";
/// In seconds.
const PLUGIN_TIMEOUT: &str = "60";
/// The plugins run `iptables`, which a service's `PATH` may not lead to.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// All that it takes to join a network, and to leave it under a later configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub id: String,
    /// Directories, separated by colons.
    pub plugin_path: String,
    /// A CNI network configuration list.
    pub network: Value,
    /// The name of the worker's own bridge, if that is the network.
    pub bridge: Option<String>,
    pub ports: Vec<PortMapping>,
    pub args: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortMapping {
    pub host_ip: String,
    pub outside: u16,
    pub inside: u16,
}

impl From<&AllocatedPort> for PortMapping {
    fn from(port: &AllocatedPort) -> Self {
        let inside = u16::try_from(port.to).ok().filter(|to| *to > 0).unwrap_or(port.value);
        Self { host_ip: port.host_ip.clone(), outside: port.value, inside }
    }
}

pub fn find_plugin(plugin_path: &str, name: &str) -> Option<PathBuf> {
    let candidates = std::env::split_paths(plugin_path).map(|dir| dir.join(name));
    candidates.filter(|_| !name.contains('/')).find(|path| path.is_file())
}

impl Attachment {
    /// Gives the last plugin's result.
    pub fn add(&self, namespace: &Path) -> io::Result<Value> {
        let (_alone, mut result) = (lock()?, Value::Null);
        for plugin in self.plugins() {
            result = serde_json::from_slice(&self.call("ADD", plugin, namespace, &result)?)?;
        }
        if let Some((bridge, subnet)) =
            self.bridge.as_ref().zip(result["ips"][0]["address"].as_str())
        {
            ensure_bridge_rules(bridge, subnet)?;
        }
        Ok(result)
    }

    /// A plugin's failure does not stop the others. `namespace` is empty if it has gone.
    pub fn delete(&self, namespace: &Path, result: &Value) -> io::Result<()> {
        let _alone = lock()?;
        let calls = self.plugins().iter().rev().map(|it| self.call("DEL", it, namespace, result));
        Vec::from_iter(calls).into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    fn plugins(&self) -> &[Value] {
        self.network["plugins"].as_array().map_or(&[], Vec::as_slice)
    }

    fn call(
        &self,
        verb: &str,
        plugin: &Value,
        namespace: &Path,
        previous: &Value,
    ) -> io::Result<Vec<u8>> {
        let name = plugin["type"].as_str().unwrap_or_default();
        let failed = |why: &str| io::Error::other(format!("the CNI plugin {name:?} {why:.500}"));
        let program = find_plugin(&self.plugin_path, name)
            .ok_or_else(|| failed(&format!("is not in {}", self.plugin_path)))?;
        let args: String = self.args.iter().map(|(key, value)| format!(";{key}={value}")).collect();
        let mut child = (bounded(&program))
            .env("CNI_COMMAND", verb)
            .env("CNI_CONTAINERID", &self.id)
            .env("CNI_NETNS", namespace)
            .env("CNI_IFNAME", INTERFACE)
            .env("CNI_PATH", &self.plugin_path)
            .env("CNI_ARGS", format!("IgnoreUnknown=true{args}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        // If it does not read this, its exit says why.
        let input = self.input(plugin, previous).to_string();
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let why = error["msg"].as_str().map_or_else(|| output.status.to_string(), str::to_owned);
        Err(failed(&format!("failed: {why}")))
    }

    fn input(&self, plugin: &Value, previous: &Value) -> Value {
        let mut input = plugin.clone();
        for key in ["name", "cniVersion"] {
            input[key] = self.network[key].clone();
        }
        if !previous.is_null() {
            input["prevResult"] = previous.clone();
        }
        if plugin["capabilities"]["portMappings"] == true {
            let mappings = self.ports.iter().flat_map(|port| {
                ["tcp", "udp"].map(|protocol| {
                    json!({
                        "hostIP": port.host_ip,
                        "hostPort": port.outside,
                        "containerPort": port.inside,
                        "protocol": protocol,
                    })
                })
            });
            input["runtimeConfig"] = json!({"portMappings": Vec::from_iter(mappings)});
        }
        input
    }
}

pub fn status(result: &Value) -> NetworkStatus {
    let addresses = result["ips"].as_array().into_iter().flatten();
    let addresses = addresses.filter_map(|it| it["address"].as_str()?.split('/').next());
    let addresses = addresses.filter(|it| !["127.0.0.1", "::1"].contains(it));
    let first = |is_v6| addresses.clone().find(|it| it.contains(':') == is_v6);
    NetworkStatus {
        interface_name: INTERFACE.to_owned(),
        address: first(false).or(first(true)).unwrap_or_default().to_owned(),
        address_ipv6: first(true).unwrap_or_default().to_owned(),
        ..NetworkStatus::default()
    }
}

/// Lets the bridge's addresses out, and replies and mapped ports in, on a host that drops what it
/// would forward, as Docker leaves one. The plugins would write such rules for each address, and
/// each write takes the kernel about 10 ms. These stay.
fn ensure_bridge_rules(bridge: &str, subnet: &str) -> io::Result<()> {
    let inward = ["-o", bridge, "-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED,DNAT"];
    let rules: [(_, _, &[&str], _); 3] = [
        ("nat", "POSTROUTING", &["-s", subnet, "!", "-o", bridge], "MASQUERADE"),
        ("filter", "FORWARD", &["-s", subnet, "-i", bridge], "ACCEPT"),
        ("filter", "FORWARD", &inward, "ACCEPT"),
    ];
    for (table, chain, matches, target) in rules {
        let iptables = |verb| {
            let mut command = bounded(Path::new("iptables"));
            command
                .args(["-w", "-t", table, verb, chain])
                .args(matches)
                .args(["-j", target])
                .output()
        };
        if !iptables("-C")?.status.success() && !iptables("-I")?.status.success() {
            return Err(io::Error::other(format!(
                "iptables cannot add the bridge's rule to {chain}"
            )));
        }
    }
    Ok(())
}

pub fn bounded(program: &Path) -> Command {
    let mut command = Command::new("timeout");
    let path = format!("{}:{SYSTEM_PATH}", std::env::var("PATH").unwrap_or(SYSTEM_PATH.to_owned()));
    command.args(["--signal=KILL", PLUGIN_TIMEOUT]).arg(program).env_clear().env("PATH", path);
    command
}

/// Plugins that run at once race to make the same firewall chains.
fn lock() -> io::Result<File> {
    fs::create_dir_all(ADDRESSES)?;
    let path = Path::new(ADDRESSES).join("drover.lock");
    let file = crate::files::private_file(&path)?;
    file.lock().map(|()| file)
}
