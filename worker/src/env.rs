//! A task's environment, and the `${...}` in its settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocatedPort, AllocatedResources, NetworkStatus, Node, Region, Task, authority,
};
use nix::unistd::{User, geteuid};

use crate::alloc_dir::AllocDir;
use crate::assignment::Assignment;
use crate::network::PortMapping;
use crate::task_api;

/// The agent's credentials and systemd variables, which tasks do not inherit.
const WITHHELD: [&str; 19] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CONSUL_HTTP_AUTH",
    "CONSUL_HTTP_TOKEN",
    "CONSUL_LICENSE",
    "CONSUL_TOKEN",
    "DROVER_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "NOMAD_CLIENT_INTRO_TOKEN",
    "NOMAD_LICENSE",
    "NOMAD_TOKEN",
    "NOTIFY_SOCKET",
    "VAULT_LICENSE",
    "VAULT_TOKEN",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
];

/// Starts the name of a value from a `secret` block.
pub const SECRET_PREFIX: &str = "secret.";

pub type Variables = BTreeMap<String, String>;

/// Adds `HOME`, `USER` and `LOGNAME`, which systemd does not give the agent. They replace the agent's
/// only if the task names a `user`.
pub fn with_account(inherited: impl Iterator<Item = (String, String)>, user: &str) -> Variables {
    let mut variables = Variables::from_iter(inherited);
    let found = if user.is_empty() { User::from_uid(geteuid()) } else { User::from_name(user) };
    if let Ok(Some(User { name, dir, .. })) = found {
        let home = dir.display().to_string();
        for (key, value) in [("HOME", home), ("USER", name.clone()), ("LOGNAME", name)] {
            if !user.is_empty() || !variables.contains_key(key) {
                variables.insert(key.to_owned(), value);
            }
        }
    }
    variables
}

pub struct Environment {
    node: Arc<Node>,
    region: Region,
    /// They can be interpolated, and are not passed to the task.
    secrets: Variables,
    pub variables: Variables,
}

impl Environment {
    /// Starts from what the agent itself has, in `inherited`.
    pub fn new(
        node: Arc<Node>,
        region: Region,
        inherited: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let passed = inherited.into_iter().filter(|(name, _)| !WITHHELD.contains(&name.as_str()));
        Self { node, region, secrets: Variables::new(), variables: passed.collect() }
    }

    /// Adds the variables of a task, or of the group if `task` is `None`.
    pub fn with_task(
        mut self,
        assignment: &Assignment,
        task: Option<&Task>,
        dir: &AllocDir,
        from_hooks: Variables,
    ) -> Self {
        let has_secrets = task.is_some_and(|task| !task.secrets.is_empty());
        let (secrets, from_hooks): (Variables, Variables) = from_hooks
            .into_iter()
            .partition(|(name, _)| has_secrets && name.starts_with(SECRET_PREFIX));
        self.secrets = secrets;
        let (job, id) = (&assignment.job, assignment.id.to_string());
        self.set("NOMAD_ALLOC_ID", &id);
        self.set("NOMAD_SHORT_ALLOC_ID", format_args!("{id:.8}"));
        self.set("NOMAD_ALLOC_NAME", &assignment.name);
        self.set("NOMAD_ALLOC_INDEX", assignment.name.slot());
        self.set("NOMAD_NAMESPACE", &*assignment.namespace);
        self.set("NOMAD_JOB_ID", &*job.id);
        self.set("NOMAD_JOB_NAME", &job.name);
        if !job.parent_id.is_empty() {
            self.set("NOMAD_JOB_PARENT_ID", &*job.parent_id);
        }
        self.set("NOMAD_GROUP_NAME", &*assignment.task_group);
        self.set("NOMAD_DC", self.node.datacenter.clone());
        self.set("NOMAD_REGION", self.region.clone());
        self.set("NOMAD_ALLOC_DIR", dir.shared().display());
        let given = &assignment.allocated_resources;
        self.set_ports(given, task);
        if let Some(task) = task {
            self.set("NOMAD_TASK_NAME", &task.name);
            self.set("NOMAD_TASK_DIR", dir.task(&task.name).join("local").display());
            self.set("NOMAD_SECRETS_DIR", dir.task(&task.name).join("secrets").display());
        }
        if task.is_some_and(Task::is_contained) {
            self.set("NOMAD_ALLOC_DIR", "/alloc");
            self.set("NOMAD_TASK_DIR", "/local");
            self.set("NOMAD_SECRETS_DIR", "/secrets");
        }
        let has_token = from_hooks.contains_key("NOMAD_TOKEN");
        if let Some(secrets) = self.variables.get("NOMAD_SECRETS_DIR").filter(|_| has_token) {
            self.set("NOMAD_UNIX_ADDR", format!("unix://{secrets}/{}", task_api::SOCKET));
        }
        if let Some(resources) = task.and_then(|task| given.tasks.get(&task.name)) {
            self.set("NOMAD_CPU_LIMIT", resources.cpu.cpu_shares);
            self.set("NOMAD_MEMORY_LIMIT", resources.memory.mb);
            if resources.memory.max_mb > 0 {
                self.set("NOMAD_MEMORY_MAX_LIMIT", resources.memory.max_mb);
            }
        }

        let group_meta = assignment.group().into_iter().flat_map(|group| &group.meta);
        let meta = job.meta.iter().chain(group_meta).chain(task.iter().flat_map(|task| &task.meta));
        for (key, value) in self.expand_all(meta) {
            self.set(&format!("NOMAD_META_{}", key.to_uppercase()), &value);
            self.set(&format!("NOMAD_META_{key}"), value);
        }
        let mut own = self.expand_all(task.iter().flat_map(|task| &task.env));
        own.retain(|(name, _)| !from_hooks.contains_key(name));
        self.variables.extend(own.iter().cloned().chain(from_hooks));
        // A second pass lets one entry use another.
        // A secret is taken as it is, whatever it looks like.
        let has_secret =
            |value: &str| self.secrets.values().any(|it| it.contains("${") && value.contains(it));
        let open = (own.iter())
            .filter(|(name, value)| !value.contains(&format!("${{{name}}}")) && !has_secret(value));
        let resolved = self.expand_all(open.map(|(name, value)| (name, value)));
        self.variables.extend(resolved);
        self
    }

    /// A task knows its own ports by their labels, and another task's by that task's name too.
    fn set_ports(&mut self, given: &AllocatedResources, task: Option<&Task>) {
        given.shared.ports.iter().for_each(|port| self.set_port(port));
        for (owner, resources) in &given.tasks {
            let is_own = task.is_some_and(|task| task.name == **owner);
            let networks = resources.networks.iter();
            for (ip, port) in networks.flat_map(|it| it.ports().map(move |port| (&it.ip, port))) {
                let label =
                    if is_own { port.label.clone() } else { format!("{owner}_{}", port.label) };
                self.set(&format!("NOMAD_IP_{label}"), ip);
                self.set(&format!("NOMAD_ADDR_{label}"), authority(ip, port.value));
                self.set(&format!("NOMAD_PORT_{label}"), port.value);
                if is_own {
                    self.set(&format!("NOMAD_HOST_PORT_{label}"), port.value);
                }
            }
        }
    }

    /// Adds where each port is within the group's own network.
    pub fn set_network(&mut self, ports: &[AllocatedPort], status: &NetworkStatus) {
        for port in ports.iter().filter(|_| !status.address.is_empty()) {
            let (label, inside) = (&port.label, PortMapping::from(port).inside);
            self.set(&format!("NOMAD_ALLOC_INTERFACE_{label}"), &status.interface_name);
            self.set(&format!("NOMAD_ALLOC_IP_{label}"), &status.address);
            self.set(&format!("NOMAD_ALLOC_ADDR_{label}"), authority(&status.address, inside));
        }
    }

    fn set_port(&mut self, port: &AllocatedPort) {
        let AllocatedPort { label, value, host_ip: ip, .. } = port;
        let address = authority(ip, *value);
        let inside = if port.to > 0 { port.to } else { i32::from(*value) };
        for prefix in ["NOMAD", "NOMAD_HOST"] {
            self.set(&format!("{prefix}_IP_{label}"), ip);
            self.set(&format!("{prefix}_ADDR_{label}"), &address);
        }
        self.set(&format!("NOMAD_HOST_PORT_{label}"), value);
        self.set(&format!("NOMAD_PORT_{label}"), inside);
        self.set(&format!("NOMAD_ALLOC_PORT_{label}"), inside);
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(variable_name(name), value.to_string());
    }

    /// Entries do not see each other here, so their order cannot matter.
    fn expand_all<'e>(
        &self,
        entries: impl IntoIterator<Item = (&'e String, &'e String)>,
    ) -> Vec<(String, String)> {
        entries.into_iter().map(|(key, value)| (self.expand(key), self.expand(value))).collect()
    }

    /// Interpolates any text but a driver's settings. An unknown name stays as it is written.
    pub fn expand(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, name, after)) = next_reference(rest) {
            expanded.push_str(before);
            expanded.push_str(&self.lookup(name).unwrap_or_else(|| format!("${{{name}}}")));
            rest = after;
        }
        expanded + rest
    }

    /// Interpolates a driver's setting. An unknown name is an error, and HCL's escapes apply.
    pub fn expand_setting(&self, text: &str) -> Result<String, String> {
        let text = text.replace("%%{", "%{");
        let (mut expanded, mut rest) = (String::new(), text.as_str());
        while let Some((before, name, after)) = next_reference(rest) {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = &rest[before.len() + "${".len()..];
                continue;
            }
            let name = name.trim();
            let quoted = name.strip_prefix("env[\"").and_then(|name| name.strip_suffix("\"]"));
            let unknown = || format!("Unknown variable: There is no variable named {name:?}.");
            expanded.push_str(&self.lookup(quoted.unwrap_or(name)).ok_or_else(unknown)?);
            rest = after;
        }
        Ok(expanded + rest)
    }

    pub fn lookup(&self, name: &str) -> Option<String> {
        let node = &self.node;
        match name.split_once('.') {
            Some(("attr", key)) => node.attributes.get(key).cloned(),
            Some(("meta", key)) => node.meta.get(key).cloned(),
            Some(("secret", _)) => self.secrets.get(name).cloned(),
            Some(("node", "unique.id")) => Some(node.id.to_string()),
            Some(("node", "unique.name")) => Some(node.name.clone()),
            Some(("node", "datacenter")) => Some(node.datacenter.clone()),
            Some(("node", "region")) => Some(self.region.to_string()),
            Some(("node", "class")) => Some(node.node_class.clone()),
            Some(("node", "pool")) => Some(node.node_pool.clone()),
            _ => self.variables.get(name).or(self.variables.get(&variable_name(name))).cloned(),
        }
    }
}

/// Splits `text` around its first `${name}`.
fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}

fn variable_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::assignment;

    #[test]
    fn a_task_has_an_account_whether_or_not_the_agent_has() {
        let agents = || [("HOME".to_owned(), "/agent".to_owned())].into_iter();
        assert!(with_account(std::iter::empty(), "")["HOME"].starts_with('/'));
        assert_eq!(with_account(agents(), "")["HOME"], "/agent");
        let of_root = with_account(agents(), "root");
        assert_eq!([&of_root["HOME"], &of_root["USER"]], ["/root", "root"]);
    }

    #[test]
    fn tasks_see_their_allocation_and_node() {
        let mut assignment = assignment(json!({
            "Meta": {"owner": "group", "tier-name": "${NOMAD_TASK_NAME}-${node.datacenter}"},
            "Tasks": [{
                "Name": "t",
                "Meta": {"owner": "task"},
                "Env": {
                    "A": "${NOMAD_PORT_a-b} ${meta.rack} ${meta.absent} ${NOMAD_META_owner}",
                    "B-1": "${C}",
                    "C": "${KEPT}",
                    "D": "${D}:d",
                    "E": "overridden",
                },
            }],
        }));
        let port = json!({"Label": "a-b", "Value": 9999, "To": 80, "HostIP": "::1"});
        assignment.allocated_resources.shared.ports.push(drover_model::from_json(port).unwrap());
        let meta = [("rack".into(), "r1".into())].into();
        let (node, region) =
            (Node { datacenter: "dc1".into(), meta, ..Node::default() }, "r".into());
        let inherited = ["KEPT", "NOMAD_TOKEN"].map(|name| (name.to_owned(), "1".to_owned()));
        let dir = AllocDir::at("/a".into());
        let env = Environment::new(node.into(), region, inherited);
        let from_hooks = [("E".into(), "${KEPT}".into())].into();
        let env = env.with_task(&assignment, assignment.tasks().first(), &dir, from_hooks);

        for (setting, expected) in [
            ("${A}", Some("80 r1 ${meta.absent} task")),
            ("${NOMAD_META_TIER_NAME}", Some("t-dc1")),
            ("${NOMAD_ADDR_a_b} ${NOMAD_HOST_PORT_a_b}", Some("[::1]:9999 9999")),
            ("${NOMAD_TASK_DIR} ${NOMAD_ALLOC_INDEX}", Some("/a/t/local 3")),
            ("$KEPT ${ KEPT } ${env[\"KEPT\"]} $${X:-${KEPT}}", Some("$KEPT 1 1 ${X:-1}")),
            ("${env[\"B-1\"]} ${D} %%{x}", Some("1 ${D}:d %{x}")),
            ("${E}", Some("${KEPT}")),
            ("${NOMAD_TOKEN}", None),
            ("${meta.absent}", None),
        ] {
            assert_eq!(env.expand_setting(setting).ok().as_deref(), expected, "{setting}");
        }
    }
}
