//! `drover acl binding-rule`

use anyhow::Result;
use drover_model::{BindType, BindingRule, MaybeKeyword};
use serde_json::json;

use crate::api::{Api, Request};
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::table::Table;
use crate::terminal::say;

const RULES: Kind = Kind {
    noun: "binding rule",
    list: &["acl", "binding-rules"],
    key: "ID",
    label: "Description",
    lister: "acl binding-rule list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the binding rules
    List(Format),
    /// Show a binding rule
    Info {
        /// Its ID, or the start of it
        rule: String,
        #[command(flatten)]
        format: Format,
    },
    /// Create a binding rule
    Create(Fields),
    /// Change a binding rule
    Update {
        /// Its ID, or the start of it
        rule: String,
        /// Keep neither its description nor its selector
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete a binding rule. The tokens that it has given stay
    Delete {
        /// Its ID, or the start of it
        rule: String,
    },
}

#[derive(clap::Args)]
pub struct Fields {
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// The auth method that it belongs to
    #[arg(long, value_name = "NAME")]
    auth_method: Option<String>,
    /// Whom it applies to, such as 'ops in list.groups'. Without one, to everyone
    #[arg(long, value_name = "EXPRESSION")]
    selector: Option<String>,
    /// role, policy or management
    #[arg(long, value_name = "TYPE")]
    bind_type: Option<BindType>,
    /// The role or policy that it gives. It may hold ${value.NAME}
    #[arg(long, value_name = "NAME")]
    bind_name: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |id: &str| anyhow::Ok(api.at(&["acl", "binding-rule", &RULES.id(api, id)?]));
        match self {
            Self::List(format) => format.show(api.at(RULES.list).read()?, print_list),
            Self::Info { rule, format } => format.show(at(&rule)?.read()?, print),
            Self::Create(fields) => {
                fields.store(api.at(&["acl", "binding-rule"]), BindingRule::default())
            }
            Self::Update { rule, no_merge, fields } => {
                let request = at(&rule)?;
                let BindingRule { id, description, selector, .. } = request.clone().get()?;
                // The server keeps the other fields by itself.
                let blank = BindingRule { id, ..BindingRule::default() };
                let base =
                    if no_merge { blank } else { BindingRule { description, selector, ..blank } };
                fields.store(request, base)
            }
            Self::Delete { rule } => {
                at(&rule)?.delete()?;
                say!("The binding rule is deleted")
            }
        }
    }
}

impl Fields {
    fn store(self, request: Request, base: BindingRule) -> Result<()> {
        let rule = BindingRule {
            description: self.description.unwrap_or(base.description),
            selector: self.selector.unwrap_or(base.selector),
            auth_method: self.auth_method.unwrap_or_default().into(),
            bind_type: self.bind_type.map(MaybeKeyword::Known).unwrap_or_default(),
            bind_name: self.bind_name.unwrap_or_default(),
            ..base
        };
        self.format.show(request.put(Some(&json!(rule)))?, print)
    }
}

fn print_list(rules: Vec<BindingRule>) -> Result<()> {
    let mut table = Table::new(["ID", "Auth Method", "Bind Type", "Bind Name", "Description"]);
    for it in &rules {
        table.row([&it.id, &it.auth_method, &it.bind_type, &it.bind_name, &it.description]);
    }
    table.print_or("No binding rules")
}

fn print(rule: BindingRule) -> Result<()> {
    Table::fields([
        ("ID", &rule.id),
        ("Description", &rule.description),
        ("Auth Method", &rule.auth_method),
        ("Selector", &rule.selector),
        ("Bind Type", &rule.bind_type),
        ("Bind Name", &rule.bind_name),
    ])
    .print()
}
