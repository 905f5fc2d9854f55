//! What a group may use that not every built-in worker has.

use crate::{Node, ServiceProvider, Task, TaskGroup};

/// The node attribute in which a built-in worker lists its features.
const FEATURES: &str = "drover.features";
/// The attribute that lists the others. It is the only one that version 0.1 writes or reads.
const UNSUPPORTED: &str = "drover.unsupported";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkerFeature {
    Artifacts,
    Consul,
    AllOfConsul,
    CommonTemplateFunctions,
    CsiPlugins,
    HttpsChecks,
    NetworkIsolation,
    Secrets,
    TaskPorts,
    AllTemplateFunctions,
    Vault,
    AllDriverSettings,
}

impl WorkerFeature {
    pub const ALL: [Self; 12] = [
        Self::Artifacts,
        Self::Consul,
        Self::AllOfConsul,
        Self::CommonTemplateFunctions,
        Self::CsiPlugins,
        Self::HttpsChecks,
        Self::NetworkIsolation,
        Self::Secrets,
        Self::TaskPorts,
        Self::AllTemplateFunctions,
        Self::Vault,
        Self::AllDriverSettings,
    ];

    /// For a group whose services find no node with Consul.
    pub const CONSUL_HINT: &str = "A service is Consul's unless it says otherwise; to use the \
                                   built-in registry, set provider = \"nomad\" in it";

    pub fn name(self) -> &'static str {
        match self {
            Self::Artifacts => "artifacts",
            Self::Consul => "consul",
            Self::AllOfConsul => "consul's connect or namespaces or identities",
            Self::CommonTemplateFunctions => "common template functions",
            Self::CsiPlugins => "csi plugins",
            Self::HttpsChecks => "https checks",
            Self::NetworkIsolation => "network isolation",
            Self::Secrets => "secrets",
            Self::TaskPorts => "task ports",
            Self::AllTemplateFunctions => "all template functions",
            Self::Vault => "vault",
            Self::AllDriverSettings => "all driver settings",
        }
    }

    /// The node attributes of a worker that has exactly these features.
    pub fn attributes(supported: &[Self]) -> [(String, String); 2] {
        let has: Vec<_> = supported.iter().map(|feature| feature.name()).collect();
        // A server of version 0.1 has no names for these.
        let newer = [Self::CsiPlugins, Self::AllOfConsul, Self::CommonTemplateFunctions];
        let others = (Self::ALL.into_iter())
            .filter(|feature| !supported.contains(feature) && !newer.contains(feature));
        let lacks: Vec<_> = others
            .map(|feature| match feature {
                Self::AllTemplateFunctions => "some template functions",
                Self::AllDriverSettings => "some driver settings",
                _ => feature.name(),
            })
            .collect();
        [(FEATURES.to_owned(), has.join(",")), (UNSUPPORTED.to_owned(), lacks.join(","))]
    }

    /// Returns a test for the features of a built-in worker, or `None` for a stock client. A worker
    /// of version 0.1 has none.
    pub fn advertised_by(node: &Node) -> Option<impl Fn(Self) -> bool> {
        let legacy = || node.attributes.get(UNSUPPORTED).map(|_| "");
        let listed = node.attributes.get(FEATURES).map(String::as_str).or_else(legacy)?;
        Some(|feature: Self| listed.split(',').any(|name| name == feature.name()))
    }

    /// Describes the first part of `group` that needs this feature. Template functions are never
    /// found here, since that takes the template parser.
    pub fn first_use(self, group: &TaskGroup) -> Option<String> {
        let mut services = group.all_services();
        let block = |name: &str, is_used: fn(&Task) -> bool| {
            group.tasks.iter().any(is_used).then(|| format!("the {name:?} block"))
        };
        match self {
            Self::Artifacts => block("artifact", |task| !task.artifacts.is_empty()),
            Self::Consul => services
                .find(|service| service.provider == ServiceProvider::Consul)
                .map(|service| format!("Consul, the provider of the service {:?},", service.name)),
            Self::AllOfConsul => beyond_plain_consul(group).map(str::to_owned),
            Self::CommonTemplateFunctions => None,
            Self::CsiPlugins => block("csi_plugin", |task| task.csi_plugin.is_some()),
            Self::HttpsChecks => (services.flat_map(|service| &service.checks))
                .any(|check| check.protocol == "https")
                .then(|| "an HTTPS check".to_owned()),
            Self::NetworkIsolation => (group.networks.iter())
                .find(|network| !matches!(&*network.mode, "" | "host"))
                .map(|network| format!("the network mode {:?}", network.mode)),
            Self::Secrets => block("secret", |task| !task.secrets.is_empty()),
            Self::TaskPorts => (group.tasks.iter().any(|task| task.own_network().is_some()))
                .then(|| "a port in a task's network".to_owned()),
            Self::AllTemplateFunctions => None,
            Self::Vault => block("vault", |task| task.vault.is_some()),
            Self::AllDriverSettings => group.tasks.iter().find_map(Task::setting_for_stock_clients),
        }
    }
}

fn beyond_plain_consul(group: &TaskGroup) -> Option<&'static str> {
    let mut blocks = group.consul.iter().chain(group.tasks.iter().flat_map(|task| &task.consul));
    let logs_in = group.all_services().any(|service| service.identity.is_some())
        || group.tasks.iter().any(|task| task.identity("consul_default").is_some());
    let uses = [
        (group.all_services().any(|service| service.connect.is_some()), "Consul Connect"),
        (blocks.any(|it| !matches!(&*it.namespace, "" | "default")), "a Consul namespace"),
        (logs_in, "an identity for Consul"),
    ];
    uses.into_iter().find_map(|(is_used, what)| is_used.then_some(what))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn features(attributes: &[(String, String)]) -> Option<Vec<WorkerFeature>> {
        let attributes = BTreeMap::from_iter(attributes.to_vec()).into();
        let node = Node { attributes, ..Node::default() };
        let has = WorkerFeature::advertised_by(&node)?;
        Some(WorkerFeature::ALL.into_iter().filter(|feature| has(*feature)).collect())
    }

    #[test]
    fn workers_and_servers_of_either_version_agree() {
        let some = [WorkerFeature::Consul, WorkerFeature::Vault];
        assert_eq!(features(&WorkerFeature::attributes(&some)), Some(some.to_vec()));
        assert_eq!(features(&[]), None);

        let [_, unsupported] = WorkerFeature::attributes(&[WorkerFeature::TaskPorts]);
        let released =
            "artifacts,consul,https checks,network isolation,secrets,some template functions,vault";
        assert_eq!(
            unsupported,
            ("drover.unsupported".to_owned(), format!("{released},some driver settings"))
        );
        assert_eq!(features(&[unsupported]), Some(Vec::new()));
    }
}
