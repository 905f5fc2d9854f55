//! `drover volume`

mod claim;
mod file;
mod find;
mod snapshot;
mod status;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drover_model::{HostVolume, HostVolumeState};
use drover_rpc::methods::csi_volume::Volumes;
use drover_rpc::methods::host_volume::Stored;
use serde_json::{Value, json};
use ureq::http::{HeaderName, HeaderValue};

use self::find::Found;
use super::node;
use super::sample::Init;
use crate::api::Api;
use crate::table::{joined, short};
use crate::terminal::say;

/// Longer than a server waits for a plugin.
const PLUGIN_TIMEOUT: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Type {
    Csi,
    Host,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the volumes, or show one
    Status(status::Status),
    /// Have a plugin make a volume, or change one
    Create {
        #[command(flatten)]
        source: Source,
        /// Do not wait until a host volume is ready
        #[arg(long)]
        detach: bool,
    },
    /// Take storage that exists as a volume
    Register(Source),
    /// Delete a volume, and its data
    Delete {
        /// Its whole ID
        volume: String,
        /// Which kind it is
        #[arg(long = "type", value_name = "TYPE", default_value = "csi")]
        kind: Type,
        /// Forget a host volume that its node cannot delete, and leave its data
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        secrets: Secrets,
    },
    /// Forget a CSI volume, and leave its storage
    Deregister {
        /// Its whole ID
        volume: String,
        /// Drop the claims of allocations that have ended, and detach nothing
        #[arg(long)]
        force: bool,
    },
    /// Release a CSI volume from a node's ended allocations
    Detach {
        /// Its ID, or the start of it
        volume: String,
        /// The node's name, its ID, or the start of its ID
        node: String,
    },
    /// Snapshots of CSI volumes
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// What binds a sticky group to a host volume
    #[command(subcommand)]
    Claim(claim::Command),
    /// Write a sample file for `create`, as volume.hcl or volume.json
    Init {
        /// Which kind of volume
        #[arg(long = "type", value_name = "TYPE", default_value = "csi")]
        kind: Type,
        #[command(flatten)]
        init: Init,
    },
}

#[derive(clap::Args)]
pub struct Source {
    /// A file in HCL or JSON, or - for the standard input
    file: PathBuf,
    /// Change the host volume that has this ID, or the start of it
    #[arg(long)]
    id: Option<String>,
}

#[derive(clap::Args)]
pub struct Secrets {
    /// What the CSI plugin needs to reach the storage; repeatable
    // It is checked later, since clap would quote it in an error.
    #[arg(long = "secret", value_name = "KEY=VALUE")]
    pairs: Vec<String>,
}

impl Secrets {
    fn add_to(&self, api: &Api) -> Result<Api> {
        if self.pairs.is_empty() {
            return Ok(api.clone());
        }
        let is_pair = |pair: &String| pair.contains('=') && !pair.contains(',');
        let header = HeaderValue::try_from(joined(&self.pairs)).ok();
        let header = header.filter(|_| self.pairs.iter().all(is_pair));
        let header =
            header.context("write each -secret as KEY=VALUE, on one line with no comma")?;
        Ok(api.clone().with_header(HeaderName::from_static("x-nomad-csi-secrets"), header))
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Status(status) => status.run(api),
            Self::Create { source, detach } => source.submit(api, Verb::Create, !detach),
            Self::Register(source) => source.submit(api, Verb::Register, false),
            Self::Delete { volume, kind: Type::Csi, force, secrets } => {
                ensure!(
                    !force,
                    "-force is for host volumes; see `drover volume deregister -force`"
                );
                let found = Found::exactly(&secrets.add_to(api)?, Type::Csi, &volume)?;
                found.at(&["delete"]).delete()?;
                say!("Volume \"{volume}\" deleted")
            }
            Self::Delete { volume, kind: Type::Host, force, secrets } => {
                ensure!(secrets.pairs.is_empty(), "-secret is for CSI volumes");
                let found = Found::exactly(api, Type::Host, &volume)?;
                found.at(&[]).switch("force", force).delete()?;
                say!("Host volume {} deleted", short(found.id))
            }
            Self::Deregister { volume, force } => {
                let found = Found::exactly(api, Type::Csi, &volume)?;
                found.at(&[]).switch("force", force).delete()?;
                say!("Volume \"{}\" deregistered", found.id)
            }
            Self::Detach { volume, node } => {
                let (found, node) = (Found::csi(api, &volume)?, node::find(api, &node)?);
                found.at(&["detach"]).with("node", &node).delete()?;
                say!("Volume \"{}\" detached from node {}", found.id, short(node))
            }
            Self::Snapshot(command) => command.run(api),
            Self::Claim(command) => command.run(api),
            Self::Init { kind: Type::Csi, init } => init.write(&file::CSI_SAMPLE),
            Self::Init { kind: Type::Host, init } => init.write(&file::HOST_SAMPLE),
        }
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Create,
    Register,
}

impl Source {
    fn submit(self, api: &Api, verb: Verb, waits: bool) -> Result<()> {
        let (kind, mut volume) = file::read(&self.file)?;
        // As for a job, the file wins over the flag.
        let namespace = volume["Namespace"].as_str().filter(|name| !name.is_empty());
        let api = namespace.into_iter().fold(api.clone(), Api::in_namespace);
        if kind == Type::Csi {
            ensure!(self.id.is_none(), "-id is for host volumes; set `id` in the file");
            return submit_csi(&api, verb, &volume);
        }
        if let Some(prefix) = &self.id {
            let id = Found::host(&api, prefix)?.id;
            ensure!(volume["ID"].as_str().is_none_or(|it| it == id), "-id is not the file's `id`");
            volume["ID"] = id.into();
        }
        let (route, done) = match verb {
            Verb::Create => ("create", "created"),
            Verb::Register => ("register", "registered"),
        };
        let request = api.at(&["volume", "host", route]).within(PLUGIN_TIMEOUT);
        let Stored { volume } = request.put(Some(&json!({ "Volume": volume })))?.decode()?;
        let HostVolume { id, name, node_id, .. } = &*volume;
        say!("Host volume \"{name}\" {done} on node {}, with ID {id}", short(node_id))?;
        if waits { await_ready(&api, &id.to_string()) } else { Ok(()) }
    }
}

fn submit_csi(api: &Api, verb: Verb, volume: &Value) -> Result<()> {
    let id = volume["ID"].as_str().filter(|id| !id.is_empty()).context("the file sets no id")?;
    let (request, done) = match verb {
        Verb::Create => (api.at(&["volume", "csi", id, "create"]), "created"),
        Verb::Register => (api.at(&["volume", "csi", id]), "registered"),
    };
    let stored = request.within(PLUGIN_TIMEOUT).put(Some(&json!({ "Volumes": [volume] })))?;
    let Volumes { volumes } = stored.decode::<Option<_>>()?.unwrap_or_default();
    match volumes.first().map(|view| view.volume.external_id.as_str()) {
        None | Some("") => say!("Volume \"{id}\" {done}"),
        Some(external) => say!("Volume \"{id}\" {done}, with external ID {external}"),
    }
}

fn await_ready(api: &Api, id: &str) -> Result<()> {
    api.at(&["volume", "host", id]).watch(|volume: HostVolume| match volume.state {
        HostVolumeState::Pending => Ok(None),
        HostVolumeState::Ready => say!("Host volume \"{}\" is ready", volume.name).map(Some),
        HostVolumeState::Unavailable => {
            bail!("the volume is unavailable; see `drover node status {}`", short(volume.node_id))
        }
    })
}
