//! `drover service`

use std::collections::BTreeMap;

use anyhow::Result;
use drover_model::{Namespace, ServiceHealth, ServiceName, ServiceRegistration, authority};
use drover_rpc::methods::service::{NamespaceServices, ServiceStub};

use super::lookup::{Kind, matching};
use crate::api::Api;
use crate::format::{Format, Page};
use crate::table::{Table, is_verbose, joined, short};
use crate::terminal::say;

const SERVICES: Kind = Kind {
    noun: "service",
    list: &["services"],
    key: "ServiceName",
    label: "Namespace",
    lister: "service list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the services
    List(Format),
    /// List all of a service's instances, with their health. -verbose adds the IDs that `delete` takes
    Info {
        /// The service's name, or the start of it
        service: String,
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        format: Format,
    },
    /// Remove one instance from the registry
    Delete {
        /// The service's name
        service: String,
        /// The instance's ID, from `service info -verbose`
        id: String,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List(format) => format.show(api.at(SERVICES.list).read()?, print_list),
            Self::Info { service, page, format } => {
                let all = flatten(api.at(SERVICES.list).get()?);
                let found = matching(all, &service, |(_, stub)| stub.service_name.to_string());
                let (namespace, stub) = SERVICES.only(found, &service, |(namespace, stub)| {
                    format!("{} in namespace {namespace}", stub.service_name)
                })?;
                let api = api.clone().in_namespace(&namespace);
                let lookup = api.at(&["service", &stub.service_name]).switch("all", true);
                format.show(page.read(lookup)?, print_instances)
            }
            Self::Delete { service, id } => {
                api.at(&["service", &service, &id]).delete()?;
                say!("The instance is removed")
            }
        }
    }
}

fn flatten(listing: Vec<NamespaceServices>) -> Vec<(Namespace, ServiceStub)> {
    let each = |NamespaceServices { namespace, services }| {
        services.into_iter().map(move |stub| (namespace.clone(), stub))
    };
    listing.into_iter().flat_map(each).collect()
}

fn print_list(listing: Vec<NamespaceServices>) -> Result<()> {
    let mut table = Table::new(["Service Name", "Namespace", "Tags"]);
    for (namespace, stub) in flatten(listing) {
        table.row([&stub.service_name, &namespace, &joined(&stub.tags)]);
    }
    table.print_or("No services")
}

fn print_instances(instances: Vec<ServiceRegistration>) -> Result<()> {
    let mut table = Table::new(["Job ID", "Address", "Tags", "Node ID", "Alloc ID", "Health"]);
    let mut ids = Table::new(["Alloc ID", "ID"]);
    for it in &instances {
        let address = authority(&it.address, it.port);
        table.row([
            &it.job_id,
            &address,
            &joined(&it.tags),
            &short(it.node_id),
            &short(it.alloc_id),
            &health(it),
        ]);
        ids.row([&it.alloc_id, &it.id]);
    }
    table.print_or("No instances")?;
    if is_verbose() { ids.print_under("Instance IDs") } else { Ok(()) }
}

fn health(instance: &ServiceRegistration) -> String {
    let word = instance.health.map_or("unchecked", ServiceHealth::as_str);
    format!("{word}{}", if instance.withheld { " (withheld)" } else { "" })
}

/// For `alloc status`.
pub fn print_of_alloc(instances: &[ServiceRegistration]) -> Result<()> {
    let mut table = Table::new(["Name", "Address", "Health"]);
    for it in instances {
        table.row([&it.service_name, &authority(&it.address, it.port), &health(it)]);
    }
    table.print_under("Services")
}

/// For `job status`.
pub fn print_of_job(instances: &[ServiceRegistration]) -> Result<()> {
    let mut services: BTreeMap<&ServiceName, BTreeMap<String, usize>> = BTreeMap::new();
    for it in instances {
        *services.entry(&it.service_name).or_default().entry(health(it)).or_default() += 1;
    }
    let mut table = Table::new(["Name", "Instances"]);
    for (name, counts) in services {
        let counts = Vec::from_iter(counts.iter().map(|(health, n)| format!("{n} {health}")));
        table.row([name, &counts.join(", ")]);
    }
    table.print_under("Services")
}
