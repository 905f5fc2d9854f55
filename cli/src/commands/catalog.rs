//! What the commands share for things that have a name and a description: namespaces, node pools
//! and quotas.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::lookup::Kind;
use crate::api::{Api, Reply, Request};
use crate::format::{Format, Listing};
use crate::table::Table;
use crate::terminal::say;

pub struct Catalog {
    pub kind: Kind,
    /// The noun, as it starts a sentence.
    pub title: &'static str,
    /// The route of one of them, without its name.
    pub route: &'static [&'static str],
    /// The route that creates or changes one.
    pub upsert: &'static [&'static str],
}

#[derive(clap::Args)]
pub struct Read {
    /// Its name, or the start of it
    pub name: String,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Apply {
    /// A file in HCL or JSON, or - for the standard input
    pub file: PathBuf,
    /// JSON is known by its brace, but scripts pass this
    #[arg(long = "json", hide = true)]
    _json: bool,
}

#[derive(clap::Args)]
pub struct Delete {
    /// Its whole name
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Entry {
    name: String,
    description: String,
}

impl Catalog {
    pub fn at<'a>(&self, api: &'a Api, path: &[&str]) -> Request<'a> {
        api.at(&[self.route, path].concat())
    }

    pub fn list(&self, api: &Api, listing: &Listing) -> Result<()> {
        listing.show(api.at(self.kind.list), |entries: Vec<Entry>| {
            let mut table = Table::new(["Name", "Description"]);
            entries.iter().for_each(|entry| table.row([&entry.name, &entry.description]));
            table.print_or(&format!("No {}s", self.kind.noun))
        })
    }

    /// The one whose name starts with `prefix`.
    pub fn read(&self, api: &Api, prefix: &str) -> Result<Reply> {
        self.at(api, &[&self.kind.name(api, prefix)?]).read()
    }

    pub fn apply(&self, api: &Api, thing: &Value) -> Result<()> {
        api.at(self.upsert).put(Some(thing))?;
        say!("{} {} applied", self.title, thing["Name"])
    }

    pub fn delete(&self, api: &Api, Delete { name }: &Delete) -> Result<()> {
        self.at(api, &[name]).delete()?;
        say!("{} \"{name}\" deleted", self.title)
    }
}
