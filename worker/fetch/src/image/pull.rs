//! Brings an image from its registry into the store.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::manifest::{ConfigBlob, Descriptor, Document, Manifest, for_this_machine};
use super::registry::Registry;
use super::store::Record;
use super::{Credentials, Digest, Image, ImageStore, Reference};
use crate::bounds::{Observed, Quota};
use crate::http::with_retries;
use crate::untar::{Limits, Purpose, untar};
use crate::{Deadline, Error};

/// Docker's limit too.
const MAX_LAYERS: usize = 127;
const MAX_LAYER_BYTES: u64 = 100 << 30;
const MAX_LAYER_FILES: u64 = 5_000_000;
/// How many indexes may lead to another.
const MAX_INDEX_DEPTH: usize = 3;
const PARALLEL_LAYERS: usize = 3;
const BUFFER_BYTES: usize = 256 << 10;

/// Of the layers that this pull has to wait for. Bytes are as they are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub bytes: u64,
    pub total_bytes: u64,
    pub layers: usize,
    pub total_layers: usize,
}

pub struct Pull<'a> {
    pub image: &'a Reference,
    /// Who needs the image, as a file's name. It is kept until [`ImageStore::release`].
    pub user: &'a str,
    /// Called only if the registry has to be asked.
    pub credentials: &'a dyn Fn() -> Result<Option<Credentials>, Error>,
    /// Asks the registry even for a tag that is here. `latest` is always asked for.
    pub force: bool,
    pub deadline: &'a Deadline,
    /// Called as each download begins and often during it, from several threads.
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

impl ImageStore {
    /// Pulls of one image or layer wait for each other, so nothing is downloaded twice.
    pub fn pull(&self, pull: &Pull) -> Result<Image, Error> {
        let name = pull.image.to_string();
        let pull_once = || {
            let lock = self.lock_for(&name);
            let _alone = pull.deadline.lock(&lock)?;
            let cached = self.use_cached(&name, pull.user)?;
            if let Some(image) = cached.clone().filter(|_| !pull.force && !pull.image.is_moving()) {
                return Ok(image);
            }
            match (self.download(pull, &name), cached) {
                // A registry's outage should not keep a task from running what it ran before.
                (Err(Error::Transient(_)), Some(_)) if !pull.force => self
                    .use_cached(&name, pull.user)?
                    .ok_or_else(|| Error::transient("it was collected")),
                (outcome, _) => outcome,
            }
        };
        pull_once().map_err(|error| error.about(format_args!("cannot pull {name}")))
    }

    fn download(&self, pull: &Pull, name: &str) -> Result<Image, Error> {
        let credentials = (pull.credentials)()?;
        let registry = Registry::new(pull.image, credentials.as_ref(), pull.deadline)?;
        let Manifest { config: id, layers } = manifest(&registry, pull.image)?;
        let path = format!("blobs/{}", id.digest);
        let ConfigBlob { platform, config, rootfs } = document(&registry, &path, Some(&id.digest))?;
        platform.check()?;
        if layers.len() != rootfs.diff_ids.len() || !rootfs.diff_ids.iter().all(Digest::is_strong) {
            return Err(Error::permanent(
                "its manifest and its configuration list different layers",
            ));
        }
        if !(1..=MAX_LAYERS).contains(&layers.len()) {
            return Err(Error::permanent(format_args!("it must have 1 to {MAX_LAYERS} layers")));
        }
        let record = Record { id: id.digest, config, layers: rootfs.diff_ids };
        self.hold(&record, pull.user)?;
        let missing = layers.iter().zip(&record.layers).filter(|(_, id)| !self.has_layer(id));
        self.download_layers(&registry, missing.collect(), pull.progress)?;
        self.add(name, record)
    }

    fn download_layers(
        &self,
        registry: &Registry,
        missing: Vec<(&Descriptor, &Digest)>,
        report: &(dyn Fn(Progress) + Sync),
    ) -> Result<(), Error> {
        let total_bytes = missing.iter().fold(0, |sum: u64, (it, _)| sum.saturating_add(it.size));
        let (total_layers, bytes, done) = (missing.len(), AtomicU64::new(0), AtomicU64::new(0));
        let advance = |more| {
            let bytes = (bytes.fetch_add(more, Relaxed) + more).min(total_bytes);
            report(Progress {
                bytes,
                total_bytes,
                layers: done.load(Relaxed) as usize,
                total_layers,
            });
        };
        let queue = Mutex::new(missing);
        let work = || {
            while let Some((blob, id)) = { queue.lock().pop() } {
                advance(0);
                let added = self.add_layer(registry, blob, id, &advance);
                added.inspect_err(|_| queue.lock().clear())?;
                done.fetch_add(1, Relaxed);
                advance(0);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..PARALLEL_LAYERS.min(total_layers)).map(|_| scope.spawn(work)));
            threads.into_iter().try_for_each(|it| {
                it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// The layer is kept under the digest of its content, and only once that has been checked, so
    /// one image cannot plant a layer for another.
    fn add_layer(
        &self,
        registry: &Registry,
        blob: &Descriptor,
        id: &Digest,
        advance: &impl Fn(u64),
    ) -> Result<(), Error> {
        let (lock, deadline) = (self.lock_for(&id.to_string()), registry.deadline);
        let _alone = deadline.lock(&lock)?;
        if self.has_layer(id) {
            return Ok(());
        }
        let add = || {
            let file = with_retries(deadline, || self.download_blob(registry, blob, advance))?;
            let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
            let content = blob.compression(file.fill_buf()?)?.decoder(file);
            let [stream, bytes] = [(); 2].map(|()| Quota::new(MAX_LAYER_BYTES, "bytes"));
            let limits = Limits { bytes, files: Quota::new(MAX_LAYER_FILES, "files"), deadline };
            self.store_layer(id, |into| {
                id.verify(stream.reader(content, deadline), |tar| {
                    untar(tar, into, Purpose::Layer, &limits)
                })
            })
        };
        add().map_err(|error| error.about(format_args!("layer {:.19}", blob.digest.to_string())))
    }

    fn download_blob(
        &self,
        registry: &Registry,
        blob: &Descriptor,
        advance: &impl Fn(u64),
    ) -> Result<File, Error> {
        let size = Quota::new(blob.size.min(MAX_LAYER_BYTES), "bytes, the size in its manifest");
        let body = registry.get(&format!("blobs/{}", blob.digest))?.body();
        let body = Observed::new(size.reader(body, registry.deadline), |bytes: &[u8]| {
            advance(bytes.len() as u64);
            Ok(())
        });
        let mut file = self.scratch_file()?;
        let body = BufReader::with_capacity(BUFFER_BYTES, body);
        blob.digest.verify(body, |body| Ok(io::copy(body, &mut file)?))?;
        file.rewind()?;
        Ok(file)
    }
}

fn manifest(registry: &Registry, image: &Reference) -> Result<Manifest, Error> {
    let mut digest = image.digest.clone();
    for _ in 0..=MAX_INDEX_DEPTH {
        let name = digest.as_ref().map_or_else(|| image.tag.clone(), Digest::to_string);
        match document(registry, &format!("manifests/{name}"), digest.as_ref())? {
            Document::Manifest(manifest) => return Ok(manifest),
            Document::Index { manifests } => digest = Some(for_this_machine(manifests)?.digest),
        }
    }
    Err(Error::permanent("its indexes are nested too deep"))
}

fn document<T: DeserializeOwned>(
    registry: &Registry,
    path: &str,
    digest: Option<&Digest>,
) -> Result<T, Error> {
    let bytes = with_retries(registry.deadline, || registry.get(path)?.bytes(registry.deadline))?;
    let checked = digest.map_or(Ok(()), |digest| digest.verify(&*bytes, |_| Ok(())));
    let unknown = |_| Error::permanent("it is in neither OCI's format nor Docker's version 2");
    let read = checked.and_then(|()| serde_json::from_slice(&bytes).map_err(unknown));
    read.map_err(|error| error.about(format_args!("{path:.40}")))
}
