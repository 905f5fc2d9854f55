//! `drover cluster init`

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{MachineRole, SecretText, Span};
use drover_rpc::tls::Role;
use drover_server::{EmptyDataDir, Founding, SnapshotSummary};

use super::layout::Agent;
use super::machine::{Candidate, MachineFlags};
use super::system;
use super::token::join_command;
use crate::api::Saved;
use crate::output::{self, PRIVATE};
use crate::table::date;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Init {
    /// Run a worker here too
    #[arg(long)]
    worker: bool,
    /// The cluster's region
    #[arg(long, default_value = "global")]
    region: String,
    /// How long the machines' certificates are valid. They are renewed halfway
    #[arg(long, default_value = "720h", value_name = "DURATION")]
    certificate_ttl: Span,
    /// Start from this snapshot, and keep its CA. Put its key file in place first
    #[arg(long, value_name = "FILE", conflicts_with = "certificate_ttl")]
    restore: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineFlags,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let flags = &self.machine;
        let credentials = Saved::directory()
            .context("there is nowhere to save the credentials; set HOME or DROVER_CREDENTIALS")?;
        drover_rpc::methods::cluster::check_name("region", &self.region)?;
        let server = Candidate::new(Agent::Server, flags)?;
        let worker = self.worker.then(|| Candidate::new(Agent::Worker, flags)).transpose()?;

        let (layout, key_file) = (&server.layout, server.layout.key_file());
        if !key_file.exists() {
            if let Some(path) = &self.restore {
                let file = File::open(path).with_context(|| path.display().to_string())?;
                ensure!(
                    !SnapshotSummary::read(&file, None)?.needs_key_file,
                    "the snapshot is encrypted: put the key file of its cluster at {} first",
                    key_file.display()
                );
            }
            output::replace(&key_file, &(random_key() + "\n"), PRIVATE)?;
        }
        layout.configure_server(flags, &self.region, &random_key())?;
        let config = drover_config::load(std::slice::from_ref(&layout.config_dir))?.config;

        let mut founding = Founding::new(&config)?;
        if let Some(path) = &self.restore {
            let restored =
                File::open(path).map_err(Into::into).and_then(|file| founding.restore(file));
            restored.with_context(|| {
                format!(
                    "cannot restore {} with the key file {}",
                    path.display(),
                    key_file.display()
                )
            })?;
        }
        let token = founding.protect(self.certificate_ttl)?;
        let along = worker.as_ref().map(|worker| worker.applicant.clone());
        let joined = founding.admit(server.applicant.clone(), along)?;
        let invitations =
            [founding.invite(MachineRole::Server)?, founding.invite(MachineRole::Worker)?];

        // These come first, since a cluster whose only token is lost is of no use.
        let saved = Saved {
            directory: credentials,
            address: format!("https://{}", invitations[0].address),
            others: Vec::new(),
            tls_server_name: Role::Server.name_in(&config.region),
            token: SecretText(token.to_string()),
        };
        system::save_credentials(&saved, &joined.machine.standing.trusted)?;
        EmptyDataDir::at(&layout.data_dir)?.import(founding.state, &config.keyring)?;
        server.enrol(flags, &config.region, &joined.machine)?;
        if let Some((worker, admission)) = worker.as_ref().zip(joined.worker) {
            worker.enrol(flags, &config.region, &admission)?;
        }

        say!("`drover` now needs no variables. For other tools: eval \"$(drover cluster env)\"")?;
        say!("The web page is at {}/ui, and asks for that NOMAD_TOKEN.", saved.address)?;
        terminal::heading(&format!("Keep a copy of {} somewhere safe.", key_file.display()))?;
        say!("No backup of this cluster can be restored without it.")?;
        for invitation in &invitations {
            let (role, until) = (invitation.token.role, date(invitation.token.expiry));
            terminal::heading(&format!("To add a {role}, run this on it before {until}:"))?;
            say!("  sudo {}", join_command(invitation))?;
        }
        [&server].into_iter().chain(&worker).try_for_each(|agent| system::start(&agent.layout))
    }
}

fn random_key() -> String {
    BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
}
