//! `drover node pool`

use std::path::Path;

use anyhow::Result;
use drover_config::hcl1;
use drover_model::NodePool;
use serde_json::{Value, json};

use super::status;
use crate::api::Api;
use crate::commands::catalog::{Apply, Catalog, Delete, Read};
use crate::commands::job;
use crate::commands::lookup::Kind;
use crate::commands::sample::{Init, Sample};
use crate::commands::spec::Spec;
use crate::format::Listing;
use crate::table::{Table, optional};

const POOLS: Catalog = Catalog {
    kind: Kind {
        noun: "node pool",
        list: &["node", "pools"],
        key: "Name",
        label: "Description",
        lister: "node pool list",
    },
    title: "Node pool",
    route: &["node", "pool"],
    upsert: &["node", "pools"],
};

const SAMPLE: Sample = Sample { stem: "pool.nomad", hcl: HCL, json: JSON };

const HCL: &str = r#"# Nodes join it with client.node_pool, and jobs ask for it with node_pool.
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

const JSON: &str = r#"{
  "Name": "example",
  "Description": "What these nodes are kept for",
  "Meta": { "owner": "platform" }
}
"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pools
    List(Listing),
    /// Show a pool
    Info(Read),
    /// List a pool's nodes
    Nodes(Members),
    /// List a pool's jobs
    Jobs(Members),
    /// Create or change a pool
    Apply(Apply),
    /// Delete a pool that has no nodes and no jobs
    Delete(Delete),
    /// Write a sample file for `apply`, as pool.nomad.hcl or pool.nomad.json
    Init(Init),
}

#[derive(clap::Args)]
pub struct Members {
    /// The pool's name, or the start of it
    pool: String,
    #[command(flatten)]
    listing: Listing,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let members = |of: &Members, kind| {
            anyhow::Ok(POOLS.at(api, &[&POOLS.kind.name(api, &of.pool)?, kind]))
        };
        match self {
            Self::List(listing) => POOLS.list(api, &listing),
            Self::Info(Read { name, format }) => format.show(POOLS.read(api, &name)?, print),
            Self::Nodes(of) => of.listing.show(members(&of, "nodes")?, |mut nodes: Vec<_>| {
                status::table(&mut nodes).print_or("No nodes")
            }),
            Self::Jobs(of) => of.listing.show(members(&of, "jobs")?, job::print_list),
            Self::Apply(apply) => POOLS.apply(api, &from_file(&apply.file)?),
            Self::Delete(which) => POOLS.delete(api, &which),
            Self::Init(init) => init.write(&SAMPLE),
        }
    }
}

fn from_file(path: &Path) -> Result<Value> {
    let mut spec = Spec::read(path)?.within("node_pool")?;
    let ttl = spec.text("node_identity_ttl")?;
    let scheduler = spec.block("scheduler_config", |block| {
        let algorithm = block.text("scheduler_algorithm")?;
        let oversubscribes = block.take("memory_oversubscription_enabled", hcl1::Value::boolean)?;
        Ok(json!({"SchedulerAlgorithm": algorithm, "MemoryOversubscriptionEnabled": oversubscribes}))
    })?;
    let mut pool = spec.described()?;
    pool["NodeIdentityTTL"] = json!(ttl);
    pool["SchedulerConfiguration"] = json!(scheduler);
    Ok(pool)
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
