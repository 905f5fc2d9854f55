//! A network namespace that outlives the agent, and its records.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_model::NetworkStatus;
use nix::mount::{MntFlags, umount2};
use serde_json::Value;

use super::cni::{self, Attachment};
use crate::{files, tree};

/// Saved before any plugin runs, so that whatever a crash cuts short can be undone.
const ATTACHMENT: &str = "attachment.json";
/// Saved once all have run.
const RESULT: &str = "result.json";

/// Its methods block.
#[derive(Clone)]
pub struct Namespace(PathBuf);

impl Namespace {
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// The file on which it is mounted.
    pub fn path(&self) -> PathBuf {
        self.0.join("netns")
    }

    /// `None` unless it is up.
    pub fn status(&self) -> Option<NetworkStatus> {
        let result: Value = files::load(&self.0.join(RESULT)).ok()?;
        self.is_mounted().then(|| cni::status(&result))
    }

    /// Does nothing if it is up. What a crash or a reboot has left is released first.
    pub fn ensure(&self, attachment: &Attachment) -> io::Result<NetworkStatus> {
        if let Some(status) = self.status() {
            return Ok(status);
        }
        self.release();
        let made = self.make(attachment).inspect_err(|_| self.release());
        made.map_err(|error| files::context("cannot set up the network", error))
    }

    fn make(&self, attachment: &Attachment) -> io::Result<NetworkStatus> {
        files::private_dir(&self.0)?;
        files::save(&self.0.join(ATTACHMENT), attachment)?;
        File::create(self.path())?;
        let option = format!("--net={}", self.path().display());
        let output = cni::bounded(Path::new("unshare")).args([&option, "true"]).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
        }
        let result = attachment.add(&self.path())?;
        files::save(&self.0.join(RESULT), &result)?;
        Ok(cni::status(&result))
    }

    /// Gives back its address and its firewall rules. It need not exist.
    pub fn release(&self) {
        let mut outcome = Ok(());
        if let Ok(attachment) = files::load::<Attachment>(&self.0.join(ATTACHMENT)) {
            let result = files::load(&self.0.join(RESULT)).unwrap_or_default();
            let path = if self.is_mounted() { self.path() } else { PathBuf::new() };
            outcome = files::remove(&self.0.join(RESULT)).and(attachment.delete(&path, &result));
        }
        // If it stays mounted, removing it says so.
        let _ = umount2(&self.path(), MntFlags::MNT_DETACH);
        if let Err(error) = outcome.and(tree::remove(&self.0)) {
            tracing::warn!(dir = %self.0.display(), %error, "cannot release a network");
        }
    }

    fn is_mounted(&self) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|it| it.dev());
        device(&self.path()).is_some_and(|own| Some(own) != device(&self.0))
    }
}
