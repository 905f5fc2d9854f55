//! `drover deployment`

use anyhow::Result;
use drover_model::{Deployment, Span};
use drover_rpc::methods::deployment::DeploymentUpdate;
use serde_json::{Value, json};

use super::follow::{self, Follow};
use super::lookup::Kind;
use crate::api::Api;
use crate::format::{Format, Listing};
use crate::table::{Table, date_if_set, short};
use crate::terminal::say;

const DEPLOYMENTS: Kind = Kind {
    noun: "deployment",
    list: &["deployments"],
    key: "ID",
    label: "JobID",
    lister: "deployment list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List deployments
    List(Listing),
    /// Show a deployment, or list them all
    Status {
        /// Its ID, or the start of it
        deployment: Option<String>,
        /// Show its progress until it ends
        #[arg(long, requires = "deployment", conflicts_with_all = ["json", "template"])]
        monitor: bool,
        /// With -monitor, look at it no more often than this
        #[arg(long, value_name = "DURATION", default_value = "0s")]
        wait: Span,
        #[command(flatten)]
        format: Format,
    },
    /// Accept the canaries, and roll out the rest
    Promote {
        #[command(flatten)]
        which: Selector,
        #[command(flatten)]
        promotion: Promotion,
    },
    /// Give a deployment up. A job with auto_revert returns to its last stable version
    Fail(Steer),
    /// Hold a deployment where it is
    Pause(Selector),
    /// Let a paused deployment go on
    Resume(Steer),
}

#[derive(clap::Args)]
pub struct Selector {
    /// The deployment's ID, or the start of it
    deployment: String,
}

#[derive(clap::Args)]
pub struct Steer {
    #[command(flatten)]
    which: Selector,
    #[command(flatten)]
    follow: Follow,
}

#[derive(clap::Args)]
pub struct Promotion {
    /// Promote this group alone; repeatable
    #[arg(long)]
    group: Vec<String>,
    #[command(flatten)]
    follow: Follow,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List(listing) => listing.show(api.at(DEPLOYMENTS.list), print_list),
            Self::Status { deployment: None, format, .. } => {
                format.show(api.at(DEPLOYMENTS.list).read()?, print_list)
            }
            Self::Status { deployment: Some(prefix), monitor: true, wait, .. } => {
                follow::deployment(api, DEPLOYMENTS.id(api, &prefix)?.parse()?, wait.to_std())
            }
            Self::Status { deployment: Some(prefix), format, .. } => status(api, &prefix, &format),
            Self::Promote { which, promotion } => promotion.run(api, &which.deployment),
            Self::Fail(Steer { which, follow }) => {
                let steered = update(api, &which.deployment, "fail", json!({}), "failed")?;
                if let Some(version) = steered.reverted_job_version {
                    say!("The job returns to version {version}")?;
                }
                follow.placement(api, steered.eval_id)
            }
            Self::Pause(which) => {
                update(api, &which.deployment, "pause", json!({ "Pause": true }), "paused")
                    .map(drop)
            }
            Self::Resume(Steer { which, follow }) => {
                let body = json!({ "Pause": false });
                let steered = update(api, &which.deployment, "pause", body, "resumed")?;
                follow.rollout(api, steered.eval_id)
            }
        }
    }
}

impl Promotion {
    pub(super) fn run(self, api: &Api, prefix: &str) -> Result<()> {
        let body = json!({ "All": self.group.is_empty(), "Groups": self.group });
        self.follow.rollout(api, update(api, prefix, "promote", body, "promoted")?.eval_id)
    }
}

fn update(
    api: &Api,
    prefix: &str,
    verb: &str,
    mut body: Value,
    done: &str,
) -> Result<DeploymentUpdate> {
    let id = DEPLOYMENTS.id(api, prefix)?;
    body["DeploymentID"] = json!(id);
    let steered = api.at(&["deployment", verb, &id]).put(Some(&body))?.decode()?;
    say!("Deployment {} {done}", short(id))?;
    Ok(steered)
}

pub(super) fn print_list(deployments: Vec<Deployment>) -> Result<()> {
    let mut table = Table::new(["ID", "Job ID", "Job Version", "Status", "Description"]);
    for it in deployments {
        table.row([&short(it.id), &it.job_id, &it.job_version, &it.status, &it.status_description]);
    }
    table.print_or("No deployments")
}

pub(super) fn status(api: &Api, prefix: &str, format: &Format) -> Result<()> {
    format.show(DEPLOYMENTS.read(api, prefix)?, |deployment| print(&deployment))
}

pub(super) fn print(deployment: &Deployment) -> Result<()> {
    Table::fields([
        ("ID", &short(deployment.id)),
        ("Job ID", &deployment.job_id),
        ("Job Version", &deployment.job_version),
        ("Status", &deployment.status),
        ("Description", &deployment.status_description),
    ])
    .print()?;
    let mut groups = Table::new([
        "Task Group",
        "Auto Revert",
        "Promoted",
        "Desired",
        "Canaries",
        "Placed",
        "Healthy",
        "Unhealthy",
        "Progress Deadline",
    ]);
    for (name, group) in &deployment.task_groups {
        groups.row([
            name,
            &group.auto_revert,
            &group.promoted,
            &group.desired_total,
            &group.desired_canaries,
            &group.placed_allocs,
            &group.healthy_allocs,
            &group.unhealthy_allocs,
            &date_if_set(group.require_progress_by),
        ]);
    }
    groups.print_under("Deployed")
}
