//! `drover job dispatch` and `periodic`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{Job, Timestamp};
use drover_rpc::methods::job::{Dispatched, Submitted};
use serde_json::json;

use super::Selector;
use crate::api::Api;
use crate::commands::follow::Follow;
use crate::flags::key_value;
use crate::input;
use crate::table::{Table, short};

#[derive(clap::Args)]
pub struct Dispatch {
    #[command(flatten)]
    job: Selector,
    /// A file that holds the payload, or - for the standard input
    payload: Option<PathBuf>,
    /// A value that the job asks for; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// Dispatch nothing if a stored job was dispatched with the same token
    #[arg(long, value_name = "TOKEN")]
    idempotency_token: Option<String>,
    /// Text to put in the new job's ID
    #[arg(long, value_name = "TEXT")]
    id_prefix_template: Option<String>,
    /// The new job's priority, if not its parent's
    #[arg(long, value_name = "N")]
    priority: Option<i32>,
    #[command(flatten)]
    follow: Follow,
}

impl Dispatch {
    pub fn run(self, api: &Api) -> Result<()> {
        let payload = self.payload.as_deref().map(input::bytes).transpose()?;
        let job = self.job.find(api)?;
        let order = json!({
            "Payload": payload.map(|bytes| BASE64_STANDARD.encode(bytes)),
            "Meta": BTreeMap::from_iter(self.meta),
            "IdPrefixTemplate": self.id_prefix_template,
            "Priority": self.priority,
        });
        let request = job.at(&["dispatch"]).optional("idempotency_token", self.idempotency_token);
        let Dispatched { job_id, eval_id, .. } = request.put(Some(&order))?.decode()?;
        Table::fields([("Dispatched Job ID", &job_id), ("Evaluation ID", &short(eval_id))])
            .print()?;
        if self.follow.detach { Ok(()) } else { self.follow.placement(&job.api, eval_id) }
    }
}

#[derive(clap::Subcommand)]
pub enum Periodic {
    /// Launch a periodic job now
    Force {
        #[command(flatten)]
        job: Selector,
        #[command(flatten)]
        follow: Follow,
    },
}

impl Periodic {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Force { job, follow } = self;
        let job = job.find(api)?;
        let Submitted { eval_id, .. } = job.at(&["periodic", "force"]).put(None)?.decode()?;
        follow.placement(&job.api, eval_id)
    }
}

pub fn next_launch(job: &Job, now: Timestamp) -> Option<Timestamp> {
    let is_live = !job.stop && !job.is_parameterized();
    job.periodic.as_ref().filter(|periodic| periodic.enabled && is_live)?.next(now)
}
