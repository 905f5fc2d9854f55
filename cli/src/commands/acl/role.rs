//! `drover acl role`

use anyhow::Result;
use drover_model::{AclRole, PolicyLink};
use serde_json::json;

use crate::api::Api;
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::table::{Table, joined};
use crate::terminal::say;

pub const ROLES: Kind = Kind {
    noun: "role",
    list: &["acl", "roles"],
    key: "ID",
    label: "Name",
    lister: "acl role list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the roles
    List(Format),
    /// Show a role
    Info {
        /// Its ID, or the start of it
        role: String,
        /// Take that for its name
        #[arg(long)]
        by_name: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Create a role
    Create(Fields),
    /// Change a role. Policies are added to those that it has
    Update {
        /// Its ID, or the start of it
        role: String,
        /// Keep nothing of it but its ID
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete a role
    Delete {
        /// Its ID, or the start of it
        role: String,
    },
}

#[derive(clap::Args)]
pub struct Fields {
    /// Its name
    #[arg(long)]
    name: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A policy that it has; repeatable
    #[arg(long, value_name = "NAME")]
    policy: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |prefix: &str| anyhow::Ok(api.at(&["acl", "role", &ROLES.id(api, prefix)?]));
        match self {
            Self::List(format) => format.show(api.at(ROLES.list).read()?, print_list),
            Self::Info { role, by_name: true, format } => {
                format.show(api.at(&["acl", "role", "name", &role]).read()?, print)
            }
            Self::Info { role, format, .. } => format.show(at(&role)?.read()?, print),
            Self::Create(fields) => fields.store(api, AclRole::default()),
            Self::Update { role, no_merge, fields } => {
                let stored: AclRole = at(&role)?.get()?;
                let blank = AclRole { id: stored.id, ..AclRole::default() };
                fields.store(api, if no_merge { blank } else { stored })
            }
            Self::Delete { role } => {
                at(&role)?.delete()?;
                say!("The role is deleted")
            }
        }
    }
}

impl Fields {
    fn store(self, api: &Api, mut role: AclRole) -> Result<()> {
        role.name = self.name.unwrap_or(role.name);
        role.description = self.description.unwrap_or(role.description);
        role.policies.extend(self.policy.into_iter().map(|name| PolicyLink { name: name.into() }));
        role.policies.sort();
        role.policies.dedup();
        let id = role.id.to_string();
        let path = if id.is_empty() { &["acl", "role"][..] } else { &["acl", "role", &id] };
        self.format.show(api.at(path).put(Some(&json!(role)))?, print)
    }
}

fn policies(role: &AclRole) -> String {
    joined(role.policies.iter().map(|link| &link.name))
}

fn print_list(roles: Vec<AclRole>) -> Result<()> {
    let mut table = Table::new(["ID", "Name", "Description", "Policies"]);
    roles.iter().for_each(|it| table.row([&it.id, &it.name, &it.description, &policies(it)]));
    table.print_or("No roles")
}

fn print(role: AclRole) -> Result<()> {
    Table::fields([
        ("ID", &role.id),
        ("Name", &role.name),
        ("Description", &role.description),
        ("Policies", &policies(&role)),
    ])
    .print()
}
