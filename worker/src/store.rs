//! The state directory.
//!
//! ```text
//! lock
//! format                       the version of all this
//! client-id, secret-id
//! intro_token.jwt              an operator's, for the node to register with
//! meta.json                    what operators have added to the node's metadata
//! volumes.json                 the dynamic host volumes
//! images/                      containers' images
//! allocs/ID/network/           the group's own network
//! allocs/ID/assignment.json    what the servers last said
//! allocs/ID/progress.json      what has happened here
//! allocs/ID/runs/TASK/         shared with the task's supervisor
//! allocs/ID/TASK.KIND.json     what one of the task's hooks remembers
//! collected/ID                 the last report on one whose files are gone
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, bail};
use drover_model::{AllocId, AllocReport, NodeId, NodeSecret};

use crate::assignment::Assignment;
use crate::files::{draft, load, private_dir, replace, save};
use crate::network::Namespace;
use crate::state::Progress;
use crate::tree;

/// Raised for any change that an older build would misread.
const FORMAT_VERSION: u32 = 1;

const ASSIGNMENT: &str = "assignment.json";
const PROGRESS: &str = "progress.json";
const META: &str = "meta.json";
const COLLECTED: &str = "collected";

/// The node metadata that operators have set at run time. `None` hides a configured key.
pub type DynamicMeta = BTreeMap<String, Option<String>>;

pub struct Store {
    root: PathBuf,
    lock: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeIdentity {
    pub id: NodeId,
    pub secret: NodeSecret,
}

impl Store {
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let opened = private_dir(&root.join("allocs"))
            .and_then(|()| private_dir(&root.join(COLLECTED)))
            .and_then(|()| Ok((root.canonicalize()?, File::create(root.join("lock"))?)));
        let (root, lock) = opened.with_context(|| format!("cannot open {}", root.display()))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another agent is using {}", root.display()),
            Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", root.display()),
        }
        // A stock client's tasks cannot be attached to, so each would be started a second time.
        if root.join("state.db").exists() {
            bail!(
                "{} holds the state of a Nomad client: drain that node and remove state.db, \
                 or use another directory",
                root.display()
            );
        }
        let store = Self { root, lock };
        let found = store.load_or_create("format", FORMAT_VERSION)?;
        if found > FORMAT_VERSION {
            bail!(
                "the state in {} has format version {found}, and this build reads up to \
                 {FORMAT_VERSION}: run a newer Drover",
                store.root.display()
            );
        }
        Ok(store)
    }

    /// Empty if there is none.
    pub fn intro_token(&self) -> io::Result<String> {
        match fs::read_to_string(self.root.join("intro_token.jwt")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            read => read,
        }
    }

    /// Releases the lock explicitly, because a call that is still being answered may keep the store
    /// alive.
    pub fn unlock(&self) {
        if let Err(error) = self.lock.unlock() {
            tracing::warn!(%error, "cannot unlock the state directory");
        }
    }

    pub fn identity(&self) -> anyhow::Result<NodeIdentity> {
        Ok(NodeIdentity {
            id: self.load_or_create("client-id", NodeId::random())?,
            secret: self.load_or_create("secret-id", NodeSecret::random())?,
        })
    }

    /// Reads the value in a file, or creates the file with `first`.
    fn load_or_create<T: FromStr<Err: Display> + Display>(
        &self,
        name: &str,
        first: T,
    ) -> anyhow::Result<T> {
        let path = self.root.join(name);
        let value = match fs::read_to_string(&path) {
            Ok(text) => text.trim().parse().map_err(|error| io::Error::other(format!("{error}"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                replace(&path, first.to_string().as_bytes()).map(|()| first)
            }
            Err(error) => Err(error),
        };
        value.with_context(|| format!("cannot use {}", path.display()))
    }

    /// If the file is damaged, this logs it and returns no metadata.
    pub fn dynamic_meta(&self) -> DynamicMeta {
        let path = self.root.join(META);
        let read = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        if let Some(error) = read.as_ref().err().filter(|it| it.kind() != io::ErrorKind::NotFound) {
            tracing::error!(file = %path.display(), %error, "the node's added metadata is damaged");
        }
        read.unwrap_or_default()
    }

    pub fn save_dynamic_meta(&self, meta: &DynamicMeta) -> io::Result<()> {
        save(&self.root.join(META), meta)
    }

    /// Skips damaged records. Those allocations are fetched again, and their tasks are attached to.
    pub fn allocations(&self) -> anyhow::Result<Vec<(Assignment, Progress)>> {
        let mut saved = Vec::new();
        for entry in fs::read_dir(self.root.join("allocs")).context("cannot list allocations")? {
            let dir = entry?.path();
            let read =
                || io::Result::Ok((load(&dir.join(ASSIGNMENT))?, load(&dir.join(PROGRESS))?));
            match read() {
                Ok(pair) => saved.push(pair),
                Err(error) => tracing::error!(
                    dir = %dir.display(), %error,
                    "an allocation's state is damaged; its tasks are left running"
                ),
            }
        }
        Ok(saved)
    }

    pub fn has(&self, id: AllocId) -> bool {
        self.alloc_dir(id).exists()
    }

    pub fn save_assignment(&self, assignment: &Assignment) -> io::Result<()> {
        let dir = self.alloc_dir(assignment.id);
        private_dir(&dir)?;
        save(&dir.join(ASSIGNMENT), assignment)
    }

    pub fn save_progress(&self, id: AllocId, progress: &Progress) -> io::Result<()> {
        save(&self.alloc_dir(id).join(PROGRESS), progress)
    }

    pub fn run_dir(&self, id: AllocId, task: &str) -> PathBuf {
        self.alloc_dir(id).join("runs").join(task)
    }

    pub fn network(&self, id: AllocId) -> Namespace {
        Namespace::at(self.alloc_dir(id).join("network"))
    }

    /// Holds the socket at which containers' supervisors look services up.
    pub fn dns_dir(&self) -> PathBuf {
        self.root.join("dns")
    }

    pub fn image_dir(&self) -> PathBuf {
        self.root.join("images")
    }

    pub fn volumes_record(&self) -> PathBuf {
        self.root.join("volumes.json")
    }

    pub fn task_record(&self, id: AllocId, task: &str, kind: &str) -> PathBuf {
        self.alloc_dir(id).join(format!("{task}.{kind}.json"))
    }

    /// What was last learnt of Consul and Vault.
    pub fn integrations_record(&self) -> PathBuf {
        self.root.join("integrations.json")
    }

    pub fn forget(&self, id: AllocId) -> io::Result<()> {
        tree::remove(&self.alloc_dir(id))
    }

    /// The allocations that have run here and must not run again, though the servers still list
    /// them.
    pub fn collected(&self) -> anyhow::Result<BTreeSet<AllocId>> {
        let entries = fs::read_dir(self.root.join(COLLECTED)).context("cannot list allocations")?;
        Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
    }

    pub fn save_last_report(&self, report: &AllocReport) -> io::Result<()> {
        save(&self.last_report_file(report.id), report)
    }

    pub fn last_report(&self, id: AllocId) -> io::Result<AllocReport> {
        load(&self.last_report_file(id))
    }

    pub fn forget_last_report(&self, id: AllocId) {
        // Most allocations have none, and the next agent tries again for one that stays.
        let file = self.last_report_file(id);
        let _ = [draft(&file), file].map(fs::remove_file);
    }

    fn last_report_file(&self, id: AllocId) -> PathBuf {
        self.root.join(COLLECTED).join(id.to_string())
    }

    fn alloc_dir(&self, id: AllocId) -> PathBuf {
        self.root.join("allocs").join(id.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_agent_at_a_time_has_the_directory_and_its_identity() {
        let dir = tempfile::tempdir().unwrap();
        let first = Store::open(dir.path()).unwrap();
        let identity = first.identity().unwrap();
        let refusal = Store::open(dir.path()).err().unwrap();
        assert!(refusal.to_string().starts_with("another agent is using"), "{refusal}");
        first.unlock();
        assert_eq!(Store::open(dir.path()).unwrap().identity().unwrap(), identity);
    }

    #[test]
    fn a_damaged_identity_is_not_replaced() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("client-id"), "half").unwrap();
        let error = Store::open(dir.path()).unwrap().identity().unwrap_err();
        assert!(format!("{error:#}").contains("client-id: invalid node ID"), "{error:#}");
    }
}
