//! `drover acl`

mod policy;
mod role;
mod token;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::api::Api;
use crate::format::Format;
use crate::input;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the first management token. This works once
    Bootstrap {
        /// A file that holds the secret to use, a UUID, or - for the standard input
        file: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Rules of what may be done
    #[command(subcommand)]
    Policy(policy::Command),
    /// Named sets of policies
    #[command(subcommand)]
    Role(role::Command),
    /// The secrets that callers present
    #[command(subcommand)]
    Token(token::Command),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Bootstrap { file, format } => {
                let secret = file.as_deref().map(input::secret).transpose()?;
                let order = json!({ "BootstrapSecret": secret });
                format.show(api.at(&["acl", "bootstrap"]).put(Some(&order))?, token::print)
            }
            Self::Policy(policy) => policy.run(api),
            Self::Role(role) => role.run(api),
            Self::Token(token) => token.run(api),
        }
    }
}
