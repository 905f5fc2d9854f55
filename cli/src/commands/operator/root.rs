//! `drover operator root`

use anyhow::Result;
use drover_model::{Span, Timestamp};
use drover_rpc::methods::keyring::{KeyMeta, Rotated};

use crate::api::Api;
use crate::commands::lookup::Kind;
use crate::format::Format;
use crate::table::{Table, date, optional, short};
use crate::terminal::say;

const KEYS: Kind = Kind {
    noun: "root key",
    list: &["operator", "keyring", "keys"],
    key: "KeyID",
    label: "State",
    lister: "operator root keyring list",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with the root keys
    #[command(subcommand)]
    Keyring(Keyring),
}

#[derive(clap::Subcommand)]
pub enum Keyring {
    /// List the keys
    List(Format),
    /// Make a new key the active one
    #[command(group = clap::ArgGroup::new("when").required(true))]
    Rotate {
        /// At once, as after a leak
        #[arg(long, group = "when")]
        now: bool,
        /// After this long, so that those who check identities know it by then
        #[arg(long, group = "when", value_name = "DURATION")]
        prepublish: Option<Span>,
        /// Encrypt all variables again with it
        #[arg(long)]
        full: bool,
    },
    /// Forget an inactive key
    Remove {
        /// The key's ID, or the start of it
        key: String,
        /// Even if identities that it signed are still in use
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Keyring(command) = self;
        match command {
            Keyring::List(format) => format.show(api.at(KEYS.list).read()?, print),
            Keyring::Rotate { prepublish, full, .. } => {
                let request = api.at(&["operator", "keyring", "rotate"]).switch("full", full);
                let at = prepublish.map(|span| (Timestamp::now() + span).0);
                let Rotated { key } = request.optional("publish_time", at).put(None)?.decode()?;
                print(vec![key])
            }
            Keyring::Remove { key, force } => {
                let id = KEYS.id(api, &key)?;
                api.at(&["operator", "keyring", "key", &id]).switch("force", force).delete()?;
                say!("Root key {} removed", short(id))
            }
        }
    }
}

fn print(keys: Vec<KeyMeta>) -> Result<()> {
    let mut table = Table::new(["Key", "State", "Create Time", "Publish Time"]);
    for key in keys {
        let published = (key.publish_time != Timestamp::NEVER).then(|| date(key.publish_time));
        table.row([&short(key.key_id), &key.state, &date(key.create_time), &optional(published)]);
    }
    table.print()
}
