//! `drover config`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use drover_config::{AgentConfig, Loaded};
use drover_model::Timestamp;
use drover_rpc::tls::{CertificateFile, Role, Tls, Validity};
use drover_server::{Server, check_ports};

use crate::agent::Flags;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check files as an agent would at its start, and start nothing
    Validate {
        /// Files, or directories of them, in the order of the agent's -config flags
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Self::Validate { paths } = self;
        let Loaded { config, warnings } = Flags::only(paths).load(None)?;
        warnings.iter().for_each(|warning| terminal::warnings(warning));
        let mut checks = vec![check_certificates(&config)];
        if config.server.enabled {
            checks.extend([Server::check_keys(&config), check_open_ports(&config)]);
        }
        let errors = checks.into_iter().filter_map(Result::err);
        let problems = Vec::from_iter(errors.map(|error| format!("{error:#}")));
        ensure!(problems.is_empty(), "{}", problems.join("\n"));
        say!("The configuration is valid")
    }
}

/// Prints a warning for each open port that is accepted, and fails on one that is not.
pub fn check_open_ports(config: &AgentConfig) -> Result<()> {
    check_ports(config)?.iter().for_each(|warning| terminal::warnings(warning));
    Ok(())
}

fn check_certificates(config: &AgentConfig) -> Result<()> {
    let roles: &[_] =
        if config.server.enabled { &[Role::Server] } else { &[Role::Client, Role::Server] };
    let (tls, now) = (Tls::load(&config.tls, roles, &config.region)?, Timestamp::now());
    let mut problems = Vec::new();
    for lifetime in CertificateFile::ALL.into_iter().filter_map(|file| tls.lifetime(file)) {
        match lifetime.problem(now) {
            Some(soon) if lifetime.validity(now) == Validity::Expiring => terminal::warnings(&soon),
            problem => problems.extend(problem),
        }
    }
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}
