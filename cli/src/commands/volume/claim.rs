//! `drover volume claim`

use anyhow::Result;
use drover_model::HostVolumeClaim;

use crate::api::Api;
use crate::commands::lookup::Kind;
use crate::format::Listing;
use crate::table::{Table, short};
use crate::terminal::{self, say};

const CLAIMS: Kind = Kind {
    noun: "claim",
    list: &["volumes", "claims"],
    key: "ID",
    label: "AllocName",
    lister: "volume claim list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the claims
    List {
        /// Only the one that has this ID, or the start of it
        claim: Option<String>,
        /// Only those of this job
        #[arg(long)]
        job: Option<String>,
        /// Only those of this group
        #[arg(long)]
        group: Option<String>,
        /// Only those on volumes of this name
        #[arg(long, value_name = "NAME")]
        volume_name: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Let a group's next allocation run without the data that it has now
    Delete {
        /// The claim's ID, or the start of it
        claim: String,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List { claim, job, group, volume_name, listing } => {
                let id = claim.map(|prefix| CLAIMS.id(api, &prefix)).transpose()?;
                let list = (api.at(CLAIMS.list).optional("prefix", id).optional("job_id", job))
                    .optional("task_group", group)
                    .optional("volume_name", volume_name);
                listing.show(list, print_list)
            }
            Self::Delete { claim, yes } => {
                let id = CLAIMS.id(api, &claim)?;
                if !yes {
                    terminal::confirm(format_args!(
                        "Delete claim {id}? Its group may then start on a volume without its data."
                    ))?;
                }
                api.at(&["volumes", "claim", &id]).delete()?;
                say!("Claim {} deleted", short(id))
            }
        }
    }
}

fn print_list(claims: Vec<HostVolumeClaim>) -> Result<()> {
    let mut table =
        Table::new(["ID", "Namespace", "Job ID", "Allocation", "Volume ID", "Volume Name"]);
    for it in claims {
        let (id, volume) = (short(it.id), short(it.volume_id));
        table.row([&id, &it.namespace, &it.job_id, &it.alloc_name, &volume, &it.volume_name]);
    }
    table.print_or("No claims")
}
