//! `drover scaling`

use std::collections::BTreeMap;

use anyhow::Result;
use drover_model::ScalingPolicy;
use drover_rpc::methods::scaling::PolicyStub;

use super::lookup::Kind;
use crate::api::Api;
use crate::format::{Format, Listing};
use crate::table::{Table, joined, plain, short};

const POLICIES: Kind = Kind {
    noun: "scaling policy",
    list: &["scaling", "policies"],
    key: "ID",
    label: "Type",
    lister: "scaling policy list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The policies that jobs' scaling blocks make
    #[command(subcommand)]
    Policy(Policy),
}

#[derive(clap::Subcommand)]
pub enum Policy {
    /// List the policies
    List {
        /// Only those of this job
        #[arg(long)]
        job: Option<String>,
        /// Only those of this type, such as horizontal
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show a policy, or list them all
    Info {
        /// Its ID, or the start of it
        policy: Option<String>,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let (Self::Policy(command), list) = (self, api.at(POLICIES.list));
        match command {
            Policy::List { job, kind, listing } => {
                listing.show(list.optional("job", job).optional("type", kind), print_list)
            }
            Policy::Info { policy: None, format } => format.show(list.read()?, print_list),
            Policy::Info { policy: Some(prefix), format } => {
                let id = POLICIES.id(api, &prefix)?;
                format.show(api.at(&["scaling", "policy", &id]).read()?, print)
            }
        }
    }
}

fn describe(target: &BTreeMap<String, String>) -> String {
    let part = |key: &str| Some(format!("{key}:{}", target.get(key)?));
    joined(["Namespace", "Job", "Group", "Task"].into_iter().filter_map(part))
}

fn print_list(policies: Vec<PolicyStub>) -> Result<()> {
    let mut table = Table::new(["ID", "Enabled", "Type", "Target"]);
    for it in policies {
        table.row([&short(it.id), &it.enabled, &it.kind, &describe(&it.target)]);
    }
    table.print_or("No scaling policies")
}

fn print(it: ScalingPolicy) -> Result<()> {
    Table::fields([
        ("ID", &it.id),
        ("Enabled", &it.enabled),
        ("Type", &it.kind),
        ("Target", &describe(&it.target)),
        ("Min", &it.min),
        ("Max", &it.max),
    ])
    .print()?;
    Table::pairs(it.policy.iter().map(|(key, value)| (key, plain(value)))).print_under("Policy")
}
