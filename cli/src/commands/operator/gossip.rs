//! `drover operator gossip`

use std::collections::BTreeMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use crate::api::Api;
use crate::commands::ApiCommand;
use crate::format::Format;
use crate::table::Table;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with the keys that encrypt gossip
    #[command(subcommand)]
    Keyring(Keyring),
}

#[derive(clap::Subcommand)]
pub enum Keyring {
    /// Print a fresh key for server.encrypt
    Generate,
    /// List the keys, and how many servers have each
    List(ApiCommand<Format>),
    /// Give all servers another key to decrypt with
    Install(ApiCommand<Key>),
    /// Have all servers encrypt with an installed key
    Use(ApiCommand<Key>),
    /// Take a key that is no longer used from all servers
    Remove(ApiCommand<Key>),
}

#[derive(clap::Args)]
pub struct Key {
    /// The key, in base64
    key: String,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Self::Keyring(command) = self;
        let (command, verb, done) = match command {
            Keyring::Generate => {
                return terminal::line(&BASE64_STANDARD.encode(rand::random::<[u8; 32]>()));
            }
            Keyring::List(command) => return command.run(list),
            Keyring::Install(command) => (command, "install", "The key is installed"),
            Keyring::Use(command) => (command, "use", "The key is in use"),
            Keyring::Remove(command) => (command, "remove", "The key is removed"),
        };
        command.run(|Key { key }, api| {
            api.at(&["agent", "keyring", verb]).put(Some(&json!({ "Key": key })))?;
            terminal::line(done)
        })
    }
}

fn list(format: Format, api: &Api) -> Result<()> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Report {
        keys: BTreeMap<String, u32>,
        num_nodes: u32,
    }

    format.show(api.at(&["agent", "keyring", "list"]).read()?, |Report { keys, num_nodes }| {
        let mut table = Table::new(["Key", "Servers"]);
        for (key, servers) in keys {
            table.row([&key, &format!("{servers} of {num_nodes}")]);
        }
        table.print_or("No keys")
    })
}
