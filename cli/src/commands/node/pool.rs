//! `drover node pool`

use std::path::PathBuf;

use anyhow::Result;
use drover_model::NodePool;

use super::status;
use crate::api::Api;
use crate::commands::job;
use crate::commands::lookup::Kind;
use crate::commands::spec::Spec;
use crate::format::{Format, Page};
use crate::input;
use crate::table::Table;
use crate::terminal::say;

const POOLS: Kind = Kind {
    noun: "node pool",
    list: &["node", "pools"],
    key: "Name",
    label: "Description",
    lister: "node pool list",
};

const SAMPLE: &str = r#"# Nodes join it with client.node_pool, and jobs ask for it with node_pool.
node_pool "example" {
  description = "What these nodes are kept for"

  meta {
    owner = "platform"
  }
}
"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pools
    List {
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        format: Format,
    },
    /// Show a pool
    Info {
        /// Its name, or the start of it
        pool: String,
        #[command(flatten)]
        format: Format,
    },
    /// List a pool's nodes
    Nodes(Members),
    /// List a pool's jobs
    Jobs(Members),
    /// Create or change a pool
    Apply {
        /// A file in HCL or JSON, or - for the standard input
        file: PathBuf,
        /// JSON is known by its brace, but scripts pass this
        #[arg(long = "json", hide = true)]
        _json: bool,
    },
    /// Delete a pool that has no nodes and no jobs
    Delete {
        /// Its whole name
        pool: String,
    },
    /// Write a sample file for `apply`
    Init {
        /// The file to write
        #[arg(default_value = "pool.nomad.hcl")]
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Members {
    /// The pool's name, or the start of it
    pool: String,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let members = |of: &Members, kind| {
            of.page.read(api.at(&["node", "pool", &POOLS.name(api, &of.pool)?, kind]))
        };
        match self {
            Self::List { page, format } => format.show(page.read(api.at(POOLS.list))?, print_list),
            Self::Info { pool, format } => {
                format.show(api.at(&["node", "pool", &POOLS.name(api, &pool)?]).read()?, print)
            }
            Self::Nodes(of) => of.format.show(members(&of, "nodes")?, status::print_list),
            Self::Jobs(of) => of.format.show(members(&of, "jobs")?, job::print_list),
            Self::Apply { file, .. } => {
                let (name, pool) = Spec::read(&file)?.within("node_pool")?.described()?;
                api.at(POOLS.list).put(Some(&pool))?;
                say!("Node pool \"{name}\" applied")
            }
            Self::Delete { pool } => {
                api.at(&["node", "pool", &pool]).delete()?;
                say!("Node pool \"{pool}\" deleted")
            }
            Self::Init { file } => input::write_sample(&file, SAMPLE),
        }
    }
}

fn print_list(pools: Vec<NodePool>) -> Result<()> {
    let mut table = Table::new(["Name", "Description"]);
    pools.iter().for_each(|pool| table.row([&pool.name, &pool.description]));
    table.print_or("No node pools")
}

fn print(pool: NodePool) -> Result<()> {
    Table::fields([("Name", &pool.name), ("Description", &pool.description)]).print()?;
    Table::pairs(&pool.meta).print_under("Meta")
}
