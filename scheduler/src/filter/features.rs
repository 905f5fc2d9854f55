//! What a group uses that the built-in worker may lack.

use drover_model::{Node, Service, ServiceProvider, TaskGroup};
use drover_template::{Error, Template};

/// The node attribute in which the built-in worker lists the features that it lacks.
const UNSUPPORTED: &str = "drover.unsupported";

pub struct Feature {
    /// As the attribute has it.
    name: &'static str,
    /// As a user is told.
    pub description: String,
}

/// `None` for a stock client, which says what it lacks in other ways.
pub fn lacking_on(node: &Node) -> Option<impl Fn(&&Feature) -> bool> {
    let listed = node.attributes.get(UNSUPPORTED)?;
    Some(|feature: &&Feature| listed.split(',').any(|item| item.trim() == feature.name))
}

pub fn used_by(group: &TaskGroup) -> Vec<Feature> {
    let blocks = |name: &'static str| {
        group.tasks.iter().filter_map(move |task| task.extra.get(name)?.as_array()).flatten()
    };
    let services = || group.services.iter().chain(group.tasks.iter().flat_map(|it| &it.services));
    let has_https_check = |service: &Service| {
        let checks = service.extra.get("Checks").and_then(|checks| checks.as_array());
        checks.into_iter().flatten().any(|check| check["Protocol"] == "https")
    };
    let plain = [
        ("artifacts", blocks("Artifacts").next().is_some()),
        ("consul", services().any(|service| service.provider == ServiceProvider::Consul)),
        ("https checks", services().any(has_https_check)),
        ("network isolation", group.networks.iter().any(|it| !matches!(&*it.mode, "" | "host"))),
        ("secrets", blocks("Secrets").next().is_some()),
        ("vault", group.tasks.iter().any(|task| task.extra.contains_key("Vault"))),
    ];
    let unknown_function = blocks("Templates").find_map(|template| {
        let text = |field: &str| template[field].as_str().unwrap_or_default();
        match Template::parse(text("EmbeddedTmpl"), text("LeftDelim"), text("RightDelim")) {
            Err(Error::UnknownFunction { name, .. }) => Some(Feature {
                name: "some template functions",
                description: format!("the template function {name:?}"),
            }),
            _ => None,
        }
    });
    let plain = plain.into_iter().filter(|(_, is_used)| *is_used);
    let plain = plain.map(|(name, _)| Feature { name, description: name.to_owned() });
    plain.chain(unknown_function).collect()
}
