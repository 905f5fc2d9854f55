//! `drover quota`

mod file;

use anyhow::Result;
use drover_model::{QuotaLimit, QuotaLine, QuotaSpec, QuotaUsage};
use ureq::http::StatusCode;

use super::catalog::{Apply, Catalog, Delete, Read};
use super::lookup::Kind;
use super::sample::Init;
use crate::api::{Api, has_status};
use crate::format::Listing;
use crate::table::Table;
use crate::terminal;

const QUOTAS: Catalog = Catalog {
    kind: Kind {
        noun: "quota",
        list: &["quotas"],
        key: "Name",
        label: "Description",
        lister: "quota list",
    },
    title: "Quota",
    route: &["quota"],
    upsert: &["quota"],
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the quotas
    List(Listing),
    /// Show a quota's use beside its limits
    Status(Read),
    /// Print a quota as JSON
    Inspect(Read),
    /// Create or change a quota
    Apply(Apply),
    /// Delete a quota that no namespace names
    Delete(Delete),
    /// Write a sample file for `apply`, as spec.hcl or spec.json
    Init(Init),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List(listing) => QUOTAS.list(api, &listing),
            Self::Status(Read { name, format }) if format.wants_data() => format
                .print(&QUOTAS.at(api, &["usage", &QUOTAS.kind.name(api, &name)?]).read()?.json),
            Self::Status(Read { name, .. }) => {
                let quota: QuotaSpec = QUOTAS.read(api, &name)?.decode()?;
                Table::fields([("Name", &quota.name), ("Description", &quota.description)])
                    .print()?;
                print_use(api, &quota)
            }
            Self::Inspect(Read { name, format }) => format.print(&QUOTAS.read(api, &name)?.json),
            Self::Apply(apply) => QUOTAS.apply(api, &file::read(&apply.file)?),
            Self::Delete(which) => QUOTAS.delete(api, &which),
            Self::Init(init) => init.write(&file::SAMPLE),
        }
    }
}

/// For a namespace's status, which a token may read without any right to quotas.
pub fn print_use_if_allowed(api: &Api, name: &str) -> Result<()> {
    match api.at(&["quota", name]).get() {
        Err(error) if has_status(&error, StatusCode::FORBIDDEN) => Ok(()),
        quota => print_use(api, &quota?),
    }
}

fn print_use(api: &Api, quota: &QuotaSpec) -> Result<()> {
    let mut table = Table::new(["Region", "Node Pool", "Resource", "Used", "Limit"]);
    for limit in &quota.limits {
        let used = use_of(api, quota, limit);
        if let Err(error) = &used {
            terminal::warn(format_args!(
                "Cannot read the use in region {}: {error:#}",
                limit.region
            ));
        }
        let (region, known) = (&limit.region, used.ok().flatten());
        for QuotaLine { node_pool, resource, used, limit } in
            limit.lines(known.as_ref().unwrap_or(limit))
        {
            let amount = |number| format!("{number}{}", resource.unit());
            let used = if known.is_some() { amount(used) } else { "unknown".to_owned() };
            let limit = limit.map_or_else(|| "unlimited".to_owned(), amount);
            table.row([region, &node_pool, &resource, &used, &limit]);
        }
    }
    table.print_under("Quota Use")
}

/// `None` if the limit's region has yet to copy it.
fn use_of(api: &Api, quota: &QuotaSpec, limit: &QuotaLimit) -> Result<Option<QuotaLimit>> {
    let api = api.clone().in_region(&limit.region);
    let mut usage: QuotaUsage = api.at(&["quota", "usage", &quota.name]).get()?;
    Ok(usage.used.remove(&limit.hash))
}
