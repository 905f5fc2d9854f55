//! The small files, in HCL or JSON, that describe a variable, a namespace, a node pool, a quota or
//! a volume.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use drover_config::hcl1::{self, Entry, Value};
use serde_json::json;

use crate::input;

/// What the servers add, so that what a command prints can be given back to it.
const STAMPS: [&str; 6] =
    ["create_index", "modify_index", "create_time", "modify_time", "hash", "replicated"];

/// Each reader takes its key out. `node_pool` stands for `NodePool` too.
pub struct Spec {
    file: String,
    entries: Vec<Entry>,
}

impl Spec {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&input::text(path)?, input::name(path))
    }

    pub fn parse(text: &str, file: String) -> Result<Self> {
        Ok(Self { entries: hcl1::parse(text, &file)?, file })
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

    pub fn texts(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        self.take(key, |value| Ok(value.texts()?.into_iter().map(str::to_owned).collect()))
    }

    /// Reads a block that may appear once. `read` has to take all that is in it.
    pub fn block<T>(&mut self, key: &str, read: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let entries = self.take(key, owned_entries)?;
        entries.map(|entries| self.inner(entries, read)).transpose()
    }

    /// Reads the entries of all blocks of this name as if they stood in one.
    pub fn merged<T>(&mut self, key: &str, read: fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut entries = Vec::new();
        for entry in self.take_all(key) {
            entries
                .extend(owned_entries(&entry.value).map_err(|why| self.fault(&entry, key, &why))?);
        }
        self.inner(entries, read)
    }

    /// Like [`block`](Self::block), for one that may repeat.
    pub fn blocks<T>(&mut self, key: &str, read: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for entry in self.take_all(key) {
            for item in entry.value.items() {
                let entries = owned_entries(item).map_err(|why| self.fault(&entry, key, &why))?;
                all.push(self.inner(entries, read)?);
            }
        }
        Ok(all)
    }

    /// The same for `key "LABEL" { .. }`.
    pub fn labelled<T>(
        &mut self,
        key: &str,
        read: fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<(String, T)>> {
        let mut all = Vec::new();
        for entry in self.take_all(key) {
            let unnamed = |_| self.fault(&entry, key, "needs a name in quotes before its brace");
            for named in entry.value.entries().map_err(unnamed)? {
                let entries = owned_entries(&named.value).map_err(unnamed)?;
                all.push((named.key.clone(), self.inner(entries, read)?));
            }
        }
        Ok(all)
    }

    fn inner<T>(&self, entries: Vec<Entry>, read: fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut inner = Self { file: self.file.clone(), entries };
        let value = read(&mut inner)?;
        inner.finish().map(|()| value)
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

    /// The name, description and metadata of a thing whose other settings have been taken.
    pub fn described(mut self) -> Result<serde_json::Value> {
        let name = self.text("name")?.with_context(|| format!("{} sets no name", self.file))?;
        let (description, meta) = (self.text("description")?, self.map("meta")?);
        self.finish()?;
        Ok(json!({ "Name": name, "Description": description, "Meta": meta }))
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

    pub fn take<T>(
        &mut self,
        key: &str,
        read: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<Option<T>> {
        match &self.take_all(key)[..] {
            [] => Ok(None),
            [entry] => read(&entry.value).map(Some).map_err(|why| self.fault(entry, key, &why)),
            [_, second, ..] => Err(self.fault(second, key, "is set twice")),
        }
    }

    fn take_all(&mut self, key: &str) -> Vec<Entry> {
        self.entries.extract_if(.., |entry| is_key(entry, key)).collect()
    }

    fn fault(&self, entry: &Entry, key: &str, why: &str) -> anyhow::Error {
        anyhow!("{}:{}: {key} {why}", self.file, entry.line)
    }
}

fn owned_entries(block: &Value) -> Result<Vec<Entry>, String> {
    Ok(block.entries()?.into_iter().cloned().collect())
}

fn is_key(entry: &Entry, key: &str) -> bool {
    // The API spells out the `config` of a file's key.
    let in_api = key.replace("_config", "configuration");
    entry.key == key
        || [key, &in_api].iter().any(|it| entry.key.eq_ignore_ascii_case(&it.replace('_', "")))
}
