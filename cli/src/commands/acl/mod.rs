//! `drover acl`

mod auth_method;
mod binding_rule;
mod policy;
mod role;
mod token;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

pub use self::token::print as print_token;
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
    /// The identity providers by which callers log in
    #[command(subcommand)]
    AuthMethod(auth_method::Command),
    /// What those who log in are given
    #[command(subcommand)]
    BindingRule(binding_rule::Command),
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
            Self::AuthMethod(method) => method.run(api),
            Self::BindingRule(rule) => rule.run(api),
        }
    }
}
