//! The images on this machine.
//!
//! | Directory | Holds |
//! |---|---|
//! | `layers/HEX` | An unpacked layer, by the digest of its content. It appears whole or not at all |
//! | `images/HEX` | A record for each name. Its time of change is its last use |
//! | `users/NAME` | A copy of the record of each image that must stay |
//! | `scratch` | What is on its way in or out. It is emptied at each start |

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use super::{Digest, ImageConfig};
use crate::Error;
use crate::tree::{Attributes, Tree};

const LAYERS: &str = "layers";
const IMAGES: &str = "images";
const USERS: &str = "users";
const SCRATCH: &str = "scratch";

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub id: Digest,
    pub config: ImageConfig,
    /// The topmost first, and none twice, as overlayfs wants them.
    pub layers: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub id: Digest,
    pub config: ImageConfig,
    /// The lowest first.
    pub layers: Vec<Digest>,
}

pub struct ImageStore {
    root: PathBuf,
    /// Held to start using an image, and to decide that nothing uses one.
    catalog: Mutex<()>,
    pulls: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

impl ImageStore {
    /// Only the worker may enter it, since layers have set-ID programs.
    pub fn open(root: &Path) -> io::Result<Self> {
        if root.join(SCRATCH).exists() {
            fs::remove_dir_all(root.join(SCRATCH))?;
        }
        for name in [LAYERS, IMAGES, USERS, SCRATCH] {
            DirBuilder::new().recursive(true).mode(0o700).create(root.join(name))?;
        }
        Ok(Self { root: root.to_owned(), catalog: Mutex::default(), pulls: Mutex::default() })
    }

    /// The image that was last pulled for `user`, if all of it is here.
    pub fn used_by(&self, user: &str) -> Option<Image> {
        self.whole(read(&self.root.join(USERS).join(user))?)
    }

    pub fn users(&self) -> io::Result<Vec<String>> {
        let names = self
            .entries(USERS)?
            .into_iter()
            .filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        Ok(names.collect())
    }

    /// Lets the user's image be collected. It need not have one.
    pub fn release(&self, user: &str) -> io::Result<()> {
        match fs::remove_file(self.root.join(USERS).join(user)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Removes the layers of no image, and then unused images, the longest unused first, for as long
    /// as `needs_room` says so. Gives the number of layers that it removed.
    pub fn collect(&self, mut needs_room: impl FnMut() -> bool) -> io::Result<usize> {
        let mut removed = self.remove_stray_layers()?;
        while needs_room() && self.forget_oldest_image()? {
            removed += self.remove_stray_layers()?;
        }
        Ok(removed)
    }

    fn forget_oldest_image(&self) -> io::Result<bool> {
        let _catalog = self.catalog.lock();
        let used =
            BTreeSet::from_iter(self.entries(USERS)?.iter().filter_map(|it| Some(read(it)?.id)));
        let unused = self.entries(IMAGES)?.into_iter();
        let unused = unused.filter(|path| read(path).is_none_or(|it| !used.contains(&it.id)));
        let oldest = unused.min_by_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        oldest.map(fs::remove_file).transpose().map(|removed| removed.is_some())
    }

    fn remove_stray_layers(&self) -> io::Result<usize> {
        // It is dropped last, so that the slow part happens without the lock.
        let bin = TempDir::new_in(self.root.join(SCRATCH))?;
        let _catalog = self.catalog.lock();
        let records = [self.entries(USERS)?, self.entries(IMAGES)?].concat();
        let needed = records.iter().filter_map(|path| read(path)).flat_map(|record| record.layers);
        let needed = BTreeSet::from_iter(needed.map(|id| self.layer(&id)));
        let stray =
            Vec::from_iter(self.entries(LAYERS)?.into_iter().filter(|it| !needed.contains(it)));
        for (number, layer) in stray.iter().enumerate() {
            fs::rename(layer, bin.path().join(number.to_string()))?;
        }
        // After a power cut, no layer may be back in its place with some of its files gone.
        if !stray.is_empty() {
            File::open(self.root.join(LAYERS))?.sync_all()?;
        }
        Ok(stray.len())
    }

    pub(super) fn lock_for(&self, name: &str) -> Arc<Mutex<()>> {
        let mut pulls = self.pulls.lock();
        pulls.retain(|_, lock| lock.strong_count() > 0);
        let lock = pulls.get(name).and_then(Weak::upgrade).unwrap_or_default();
        pulls.insert(name.to_owned(), Arc::downgrade(&lock));
        lock
    }

    pub(super) fn use_cached(&self, name: &str, user: &str) -> Result<Option<Image>, Error> {
        let (_catalog, path) = (self.catalog.lock(), self.record_path(name));
        let Some(record) = read(&path) else { return Ok(None) };
        File::open(&path)?.set_modified(SystemTime::now())?;
        self.write(&self.root.join(USERS).join(user), &record)?;
        Ok(self.whole(record))
    }

    /// Keeps the layers from collection, before any is looked for.
    pub(super) fn hold(&self, record: &Record, user: &str) -> Result<(), Error> {
        let _catalog = self.catalog.lock();
        self.write(&self.root.join(USERS).join(user), record)
    }

    pub(super) fn add(&self, name: &str, record: Record) -> Result<Image, Error> {
        self.write(&self.record_path(name), &record)?;
        self.whole(record).ok_or_else(|| Error::transient("it was released during the pull"))
    }

    pub(super) fn has_layer(&self, id: &Digest) -> bool {
        self.layer(id).is_dir()
    }

    pub(super) fn store_layer(
        &self,
        id: &Digest,
        fill: impl FnOnce(&Tree) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let draft = TempDir::new_in(self.root.join(SCRATCH))?;
        Attributes::DIRECTORY.apply(&File::open(draft.path())?)?;
        let tree = Tree::open(draft.path())?;
        fill(&tree)?;
        tree.sync()?;
        Ok(fs::rename(draft.path(), self.layer(id))?)
    }

    pub(super) fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.root.join(SCRATCH))
    }

    fn whole(&self, Record { id, config, layers }: Record) -> Option<Image> {
        let mut seen = BTreeSet::new();
        let layers = layers.iter().rev().filter(|id| seen.insert(*id)).map(|id| self.layer(id));
        let layers = Vec::from_iter(layers);
        layers.iter().all(|layer| layer.is_dir()).then_some(Image { id, config, layers })
    }

    fn layer(&self, id: &Digest) -> PathBuf {
        self.root.join(LAYERS).join(id.hex())
    }

    fn record_path(&self, name: &str) -> PathBuf {
        self.root.join(IMAGES).join(Digest::sha256(name.as_bytes()).hex())
    }

    fn entries(&self, directory: &str) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(self.root.join(directory))?.map(|entry| Ok(entry?.path())).collect()
    }

    /// It needs no sync. A power cut ends every container, and a record that it damages only
    /// leads to another pull.
    fn write(&self, path: &Path, record: &Record) -> Result<(), Error> {
        let mut draft = NamedTempFile::new_in(self.root.join(SCRATCH))?;
        draft.write_all(&serde_json::to_vec(record).map_err(io::Error::from)?)?;
        Ok(draft.persist(path).map(drop).map_err(|failure| failure.error)?)
    }
}

fn read(path: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
