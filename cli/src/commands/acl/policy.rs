//! `drover acl policy`

use std::path::PathBuf;

use anyhow::Result;
use drover_model::{AclPolicy, Workloads};
use serde_json::json;

use crate::api::Api;
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::input;
use crate::table::Table;
use crate::terminal::{self, say};

const POLICIES: Kind = Kind {
    noun: "policy",
    list: &["acl", "policies"],
    key: "Name",
    label: "Description",
    lister: "acl policy list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the policies
    List(Format),
    /// List the policies of the token in use
    #[command(name = "self")]
    Own(Format),
    /// Show a policy with its rules
    Info {
        /// Its name, or the start of it
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Create or replace a policy
    Apply {
        /// Its name
        name: String,
        /// A file of rules, or - for the standard input
        file: PathBuf,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// Give it to all tasks in this namespace, or with -job to that job's
        // It stands in for the connection's flag, so that NOMAD_NAMESPACE grants nothing unasked.
        #[arg(long)]
        namespace: Option<String>,
        /// Give it to the tasks of this job
        #[arg(long)]
        job: Option<String>,
        /// Only to this group's
        #[arg(long, requires = "job")]
        group: Option<String>,
        /// Only to this task
        #[arg(long, requires = "group")]
        task: Option<String>,
    },
    /// Delete a policy
    Delete {
        /// Its whole name
        name: String,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List(format) => format.show(api.at(POLICIES.list).read()?, print_list),
            Self::Own(format) => {
                format.show(api.at(&["acl", "policy", "self"]).read()?, print_list)
            }
            Self::Info { name, format } => {
                format.show(api.at(&["acl", "policy", &POLICIES.name(api, &name)?]).read()?, print)
            }
            Self::Apply { name, file, description, namespace, job, group, task } => {
                let workloads = (job.is_some() || namespace.is_some()).then(|| {
                    let namespace = namespace.as_deref().unwrap_or(api.namespace());
                    json!({ "Namespace": namespace, "JobID": job, "Group": group, "Task": task })
                });
                let policy = json!({
                    "Name": name,
                    "Description": description,
                    "Rules": input::text(&file)?,
                    "JobACL": workloads,
                });
                api.at(&["acl", "policy", &name]).put(Some(&policy))?;
                say!("Policy \"{name}\" applied")
            }
            Self::Delete { name } => {
                api.at(&["acl", "policy", &name]).delete()?;
                say!("Policy \"{name}\" deleted")
            }
        }
    }
}

fn print_list(policies: Vec<AclPolicy>) -> Result<()> {
    let mut table = Table::new(["Name", "Description"]);
    policies.iter().for_each(|policy| table.row([&policy.name, &policy.description]));
    table.print_or("No policies")
}

fn print(policy: AclPolicy) -> Result<()> {
    Table::fields([("Name", &policy.name), ("Description", &policy.description)]).print()?;
    if let Some(Workloads { namespace, job_id, group, task }) = &policy.workloads {
        Table::fields([
            ("Namespace", namespace),
            ("Job", job_id),
            ("Group", group),
            ("Task", task),
        ])
        .print_under("Given To")?;
    }
    terminal::heading("Rules")?;
    terminal::data(policy.rules)
}
