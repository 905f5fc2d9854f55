//! `drover namespace`

use std::path::Path;

use anyhow::Result;
use drover_model::NamespaceInfo;
use serde_json::json;

use super::lookup::Kind;
use super::spec::Spec;
use crate::api::{Api, Reply};
use crate::format::Format;
use crate::input;
use crate::table::Table;
use crate::terminal::say;

const NAMESPACES: Kind = Kind {
    noun: "namespace",
    list: &["namespaces"],
    key: "Name",
    label: "Description",
    lister: "namespace list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the namespaces
    List(Format),
    /// Show a namespace
    Status(Read),
    /// Print a namespace as JSON
    Inspect(Read),
    /// Create or change a namespace
    Apply {
        /// Its name; or a file in HCL or JSON, or - for the standard input
        input: String,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// Take the argument for a file in JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a namespace that is no longer used
    Delete {
        /// Its whole name
        name: String,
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
        let read = |prefix| api.at(&["namespace", &NAMESPACES.name(api, prefix)?]).read();
        match &self {
            Self::List(format) => format.show(api.at(NAMESPACES.list).read()?, print_list),
            Self::Status(Read { name, format }) => format.show(read(name)?, print),
            Self::Inspect(Read { name, format }) => format.print(&read(name)?.json),
            Self::Apply { input, description, json } => apply(api, input, description, *json),
            Self::Delete { name } => {
                api.at(&["namespace", name]).delete()?;
                say!("Namespace \"{name}\" deleted")
            }
        }
    }
}

fn apply(api: &Api, input: &str, description: &Option<String>, json: bool) -> Result<()> {
    let path = Path::new(input);
    // No name has a dot or a slash, so that is a file even if it is missing.
    let is_file = json || input::is_stdin(path) || path.is_file() || input.contains(['.', '/']);
    let (name, mut namespace) = if is_file {
        let mut spec = Spec::read(path)?;
        let required = spec.map("required_extra_claims")?;
        let optional = spec.map("optional_extra_claims")?;
        let (name, mut namespace) = spec.described()?;
        namespace["RequiredExtraClaims"] = json!(required);
        namespace["OptionalExtraClaims"] = json!(optional);
        (name, namespace)
    } else {
        let stored = api.at(&["namespace", input]).find()?;
        (input.to_owned(), stored.unwrap_or_else(|| Reply::from(json!({ "Name": input }))).json)
    };
    if let Some(text) = description {
        namespace["Description"] = json!(text);
    }
    api.at(&["namespace"]).put(Some(&namespace))?;
    say!("Namespace \"{name}\" applied")
}

fn print_list(namespaces: Vec<NamespaceInfo>) -> Result<()> {
    let mut table = Table::new(["Name", "Description"]);
    namespaces.iter().for_each(|namespace| table.row([&namespace.name, &namespace.description]));
    table.print_or("No namespaces")
}

fn print(namespace: NamespaceInfo) -> Result<()> {
    Table::fields([("Name", &namespace.name), ("Description", &namespace.description)]).print()?;
    Table::pairs(&namespace.meta).print_under("Meta")
}
