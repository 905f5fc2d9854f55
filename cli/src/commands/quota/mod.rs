//! `drover quota`

mod file;

use std::path::PathBuf;

use anyhow::Result;
use drover_model::{QuotaLimit, QuotaLine, QuotaSpec, QuotaUsage};
use ureq::http::StatusCode;

use super::lookup::Kind;
use crate::api::{Api, has_status};
use crate::format::{Format, Page};
use crate::input;
use crate::table::Table;
use crate::terminal::{self, say};

const QUOTAS: Kind = Kind {
    noun: "quota",
    list: &["quotas"],
    key: "Name",
    label: "Description",
    lister: "quota list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the quotas
    List {
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        format: Format,
    },
    /// Show a quota's use beside its limits
    Status(Read),
    /// Print a quota as JSON
    Inspect(Read),
    /// Create or change a quota
    Apply {
        /// A file in HCL or JSON, or - for the standard input
        file: PathBuf,
        /// JSON is known by its brace, but scripts pass this
        #[arg(long = "json", hide = true)]
        _json: bool,
    },
    /// Delete a quota that no namespace names
    Delete {
        /// Its whole name
        name: String,
    },
    /// Write a sample file for `apply`
    Init {
        /// The file to write
        #[arg(default_value = "spec.hcl")]
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Read {
    /// Its name, or the start of it
    name: String,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let read = |prefix: &str| api.at(&["quota", &QUOTAS.name(api, prefix)?]).read();
        match self {
            Self::List { page, format } => format.show(page.read(api.at(QUOTAS.list))?, print_list),
            Self::Status(Read { name, format }) if format.wants_data() => {
                format.print(&api.at(&["quota", "usage", &QUOTAS.name(api, &name)?]).read()?.json)
            }
            Self::Status(Read { name, .. }) => {
                let quota: QuotaSpec = read(&name)?.decode()?;
                Table::fields([("Name", &quota.name), ("Description", &quota.description)])
                    .print()?;
                print_use(api, &quota)
            }
            Self::Inspect(Read { name, format }) => format.print(&read(&name)?.json),
            Self::Apply { file, .. } => {
                let quota = file::read(&file)?;
                api.at(&["quota"]).put(Some(&quota))?;
                say!("Quota {} applied", quota["Name"])
            }
            Self::Delete { name } => {
                api.at(&["quota", &name]).delete()?;
                say!("Quota \"{name}\" deleted")
            }
            Self::Init { file } => input::write_sample(&file, file::SAMPLE),
        }
    }
}

fn print_list(quotas: Vec<QuotaSpec>) -> Result<()> {
    let mut table = Table::new(["Name", "Description"]);
    quotas.iter().for_each(|quota| table.row([&quota.name, &quota.description]));
    table.print_or("No quotas")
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
