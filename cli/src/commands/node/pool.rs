//! `drover node pool`

use std::path::{Path, PathBuf};

use anyhow::Result;
use drover_config::hcl1;
use drover_model::NodePool;
use serde_json::{Value, json};

use super::status;
use crate::api::Api;
use crate::commands::job;
use crate::commands::lookup::Kind;
use crate::commands::spec::Spec;
use crate::format::{Format, Page};
use crate::input;
use crate::table::{Table, optional};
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

  # How long its nodes' identities last.
  # node_identity_ttl = "24h"

  # These take the place of the cluster's settings, for the pool's jobs.
  # scheduler_config {
  #   scheduler_algorithm             = "spread"
  #   memory_oversubscription_enabled = true
  # }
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
                let (name, pool) = from_file(&file)?;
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

fn from_file(path: &Path) -> Result<(String, Value)> {
    let mut spec = Spec::read(path)?.within("node_pool")?;
    let ttl = spec.text("node_identity_ttl")?;
    let scheduler = spec.block("scheduler_config", |block| {
        let algorithm = block.text("scheduler_algorithm")?;
        let oversubscribes = block.take("memory_oversubscription_enabled", hcl1::Value::boolean)?;
        Ok(json!({"SchedulerAlgorithm": algorithm, "MemoryOversubscriptionEnabled": oversubscribes}))
    })?;
    let (name, mut pool) = spec.described()?;
    pool["NodeIdentityTTL"] = json!(ttl);
    pool["SchedulerConfiguration"] = json!(scheduler);
    Ok((name, pool))
}

fn print_list(pools: Vec<NodePool>) -> Result<()> {
    let mut table = Table::new(["Name", "Description"]);
    pools.iter().for_each(|pool| table.row([&pool.name, &pool.description]));
    table.print_or("No node pools")
}

fn print(pool: NodePool) -> Result<()> {
    Table::fields([
        ("Name", &pool.name),
        ("Description", &pool.description),
        ("Node Identity TTL", &pool.identity_ttl()),
    ])
    .print()?;
    if let Some(own) = &pool.scheduler_configuration {
        Table::fields([
            ("Scheduler Algorithm", &own.scheduler_algorithm),
            ("Memory Oversubscription", &optional(own.memory_oversubscription_enabled)),
        ])
        .print_under("Scheduler Configuration")?;
    }
    Table::pairs(&pool.meta).print_under("Meta")
}
