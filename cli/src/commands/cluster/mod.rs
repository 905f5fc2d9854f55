//! `drover cluster`: making a protected cluster, adding machines to it, and looking after its CA.

mod authority;
mod init;
mod join;
mod layout;
mod machine;
mod system;
mod token;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{ApiCommand, ApiGroup};
use crate::api::Saved;
use crate::enrolment::Enrolment;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a protected cluster, with this machine as its first server
    Init(init::Init),
    /// Add this machine to a cluster
    Join(join::Join),
    /// Make, list and revoke the tokens that machines join with
    Token(ApiGroup<token::Command>),
    /// Show the CA, and each machine's certificate
    Status(ApiCommand<authority::Show>),
    /// Sign no more certificates for a machine
    Remove(ApiCommand<authority::Remove>),
    /// Replace the CA, and every machine's certificate
    RotateCa(ApiCommand<authority::Rotate>),
    /// Renew a stock client's certificate if it is due. Drover's agents renew their own
    Renew {
        /// The client's data directory
        data_dir: PathBuf,
        /// The command that makes the client reread its certificates
        #[arg(last = true, required = true)]
        reload: Vec<OsString>,
    },
    /// Print the saved credentials as NOMAD_* variables, for a shell to evaluate
    Env,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Init(init) => init.run(),
            Self::Join(join) => join.run(),
            Self::Token(command) => command.run(token::Command::run),
            Self::Status(command) => command.run(authority::Show::run),
            Self::Remove(command) => command.run(authority::Remove::run),
            Self::RotateCa(command) => command.run(authority::Rotate::run),
            Self::Renew { data_dir, reload } => renew(data_dir, &reload),
            Self::Env => print_variables(),
        }
    }
}

fn renew(data_dir: PathBuf, reload: &[OsString]) -> Result<()> {
    let data_dir = std::path::absolute(data_dir)?;
    let missing = || format!("`drover cluster join` has not set up {}", data_dir.display());
    let mut enrolment = Enrolment::load(&data_dir)?.with_context(missing)?;
    let state = if enrolment.renew(&|| system::run(reload))? { "Renewed" } else { "Not due" };
    say!("{state}: the certificate is valid until {}", enrolment.certificate.expiry)
}

fn print_variables() -> Result<()> {
    let saved = Saved::load()?.context(
        "no credentials are saved here; copy ~/.config/drover/cluster from the machine that ran \
         `drover cluster init`",
    )?;
    for (name, value) in [
        ("NOMAD_ADDR", saved.reachable_address()),
        ("NOMAD_CACERT", &saved.ca_file().display().to_string()),
        ("NOMAD_TLS_SERVER_NAME", &saved.tls_server_name),
        ("NOMAD_TOKEN", &saved.token.0),
    ] {
        say!("export {name}={}", system::quoted(value))?;
    }
    Ok(())
}
