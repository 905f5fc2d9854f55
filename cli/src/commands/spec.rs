//! The small files, in HCL or JSON, that describe a variable, a namespace or a node pool.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use drover_config::hcl1::{self, Entry, Value};
use serde_json::json;

use crate::input;

/// What the servers add, so that what a command prints can be given back to it.
const STAMPS: [&str; 5] = ["create_index", "modify_index", "create_time", "modify_time", "hash"];

/// Each reader takes its key out. `node_pool` stands for `NodePool` too.
pub struct Spec {
    file: String,
    entries: Vec<Entry>,
}

impl Spec {
    pub fn read(path: &Path) -> Result<Self> {
        let file = input::name(path);
        Ok(Self { entries: hcl1::parse(&input::text(path)?, &file)?, file })
    }

    /// Steps into `block "NAME" { .. }`, if the file is written that way.
    pub fn within(mut self, block: &str) -> Result<Self> {
        let labelled = self.take(block, |value| match value.entries()?[..] {
            [Entry { key, line, value }] => {
                let name =
                    Entry { key: "name".into(), line: *line, value: Value::Text(key.clone()) };
                Ok(value.entries()?.into_iter().cloned().chain([name]).collect::<Vec<_>>())
            }
            _ => Err(format!("must have one name, as in {block} \"example\"")),
        })?;
        self.entries.extend(labelled.into_iter().flatten());
        Ok(self)
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.take(key, |value| value.text().map(str::to_owned))
    }

    pub fn number(&mut self, key: &str) -> Result<Option<u64>> {
        self.take(key, |value| value.number("a whole number"))
    }

    pub fn map(&mut self, key: &str) -> Result<BTreeMap<String, String>> {
        // The parser's own complaint would quote the value, which may be a secret.
        let pair = |entry: &Entry| Some((entry.key.clone(), entry.value.text().ok()?.to_owned()));
        let map = self.take(key, |value| {
            let pairs = value.entries().ok().and_then(|all| all.into_iter().map(pair).collect());
            pairs.ok_or_else(|| "must be a block of names with text for values".to_owned())
        });
        Ok(map?.unwrap_or_default())
    }

    /// The name of a thing that has only a name, a description and metadata, and its JSON.
    pub fn described(mut self) -> Result<(String, serde_json::Value)> {
        let name = self.text("name")?.with_context(|| format!("{} sets no name", self.file))?;
        let (description, meta) = (self.text("description")?, self.map("meta")?);
        self.finish()?;
        let json = json!({ "Name": name, "Description": description, "Meta": meta });
        Ok((name, json))
    }

    /// Refuses what no reader has taken, so that no setting is dropped unnoticed.
    pub fn finish(self) -> Result<()> {
        let is_idle = |entry: &&Entry| {
            entry.value.text() == Ok("") || STAMPS.iter().any(|key| is_key(entry, key))
        };
        match self.entries.iter().find(|entry| !is_idle(entry)) {
            Some(Entry { key, line, .. }) => {
                bail!("{}:{line}: Drover does not support {key:?} here; take it out", self.file)
            }
            None => Ok(()),
        }
    }

    fn take<T>(
        &mut self,
        key: &str,
        read: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let taken: Vec<_> = self.entries.extract_if(.., |entry| is_key(entry, key)).collect();
        let fault = |entry: &Entry, why: &str| anyhow!("{}:{}: {key} {why}", self.file, entry.line);
        match &taken[..] {
            [] => Ok(None),
            [entry] => read(&entry.value).map(Some).map_err(|why| fault(entry, &why)),
            [_, second, ..] => Err(fault(second, "is set twice")),
        }
    }
}

fn is_key(entry: &Entry, key: &str) -> bool {
    entry.key == key || entry.key.eq_ignore_ascii_case(&key.replace('_', ""))
}
