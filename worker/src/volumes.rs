//! The node's host volumes: those in its configuration, and those made or registered by the API.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use drover_config::AgentConfig;
use drover_model::{HostVolume, Node, NodeVolume};
use drover_rpc::Error;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{files, tree};

const PLUGIN: &str = "mkdir";
const PLUGIN_VERSION: &str = "0.0.1";

type ByName = BTreeMap<String, NodeVolume>;

/// Its methods block. A server may repeat any call.
pub struct HostVolumes {
    configured: ByName,
    /// Where `mkdir` makes volumes, if the node has dynamic ones at all.
    dir: Option<PathBuf>,
    record: PathBuf,
    dynamic: Mutex<ByName>,
}

impl HostVolumes {
    pub fn open(config: &AgentConfig, record: PathBuf) -> anyhow::Result<Self> {
        let containers = &config.client.containers;
        for NodeVolume { name, path, .. } in containers.host_volumes.values() {
            ensure!(Path::new(path).exists(), "{path}, the host volume {name:?}, is missing");
        }
        let dynamic = match files::load(&record) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => ByName::new(),
            read => read.with_context(|| format!("cannot read {}", record.display()))?,
        };
        let default = || Some(config.data_dir.as_ref()?.join("host_volumes"));
        let dir = containers.host_volumes_dir.clone().or_else(default);
        let dir = dir.filter(|_| containers.enabled).map(std::path::absolute).transpose()?;
        let configured = containers.host_volumes.clone();
        Ok(Self { configured, dir, record, dynamic: Mutex::new(dynamic) })
    }

    pub fn attribute(&self) -> Option<(String, String)> {
        let name = format!("plugins.host_volume.{PLUGIN}.version");
        self.dir.is_some().then(|| (name, PLUGIN_VERSION.to_owned()))
    }

    pub fn all(&self) -> ByName {
        self.with_configured(self.dynamic.lock().clone())
    }

    fn with_configured(&self, mut volumes: ByName) -> ByName {
        volumes.extend(self.configured.clone());
        volumes
    }

    /// Gives the volume's path.
    pub fn create(&self, volume: &HostVolume, node: &NodeSender) -> Result<String, Error> {
        if volume.plugin_id != PLUGIN {
            return Err(Error::invalid(format_args!(
                "the built-in worker's only plugin is {PLUGIN}"
            )));
        }
        let (mut mode, mut uid, mut gid) = (0o700, None, None);
        for (key, value) in &volume.parameters {
            let invalid = || Error::invalid(format_args!("{PLUGIN} cannot take {key} = {value:?}"));
            let number = |radix| u32::from_str_radix(value, radix).map_err(|_| invalid());
            match key.as_str() {
                "mode" => mode = number(8)?,
                "uid" => uid = Some(number(10)?),
                "gid" => gid = Some(number(10)?),
                _ => return Err(invalid()),
            }
        }
        let path = self.dir()?.join(volume.id.to_string());
        self.add(volume, &path, node, || {
            // One that is there keeps what its tasks have made of it.
            if path.exists() && volume.parameters.is_empty() {
                return Ok(());
            }
            files::private_dir(&path)?;
            chown(&path, uid, gid)?;
            fs::set_permissions(&path, Permissions::from_mode(mode))
        })?;
        Ok(path.display().to_string())
    }

    pub fn register(&self, volume: &HostVolume, node: &NodeSender) -> Result<(), Error> {
        let path = Path::new(&volume.host_path);
        if self.dir().map(|_| !path.is_absolute())? {
            return Err(Error::invalid("host_path must be an absolute path"));
        }
        self.add(volume, path, node, || path.metadata().map(drop))
    }

    /// Only what `mkdir` made is deleted from the disk.
    pub fn delete(&self, volume: &HostVolume, node: &NodeSender) -> Result<(), Error> {
        let mut kept = self.dynamic.lock();
        if volume.plugin_id == PLUGIN {
            let id = volume.id.to_string();
            let known =
                kept.values().find(|it| it.id == volume.id).map(|it| PathBuf::from(&it.path));
            let path = known.map_or_else(|| self.dir().map(|dir| dir.join(&id)), Ok)?;
            if path.ends_with(&id) {
                tree::remove(&path).map_err(|error| failed(&path, error))?;
            }
        }
        let mut changed = kept.clone();
        changed.retain(|_, it| it.id != volume.id);
        self.commit(&mut kept, changed, node)
    }

    fn dir(&self) -> Result<&Path, Error> {
        let off =
            || Error::invalid("dynamic host volumes need client.containers.enabled, and data_dir");
        self.dir.as_deref().ok_or_else(off)
    }

    fn add(
        &self,
        volume: &HostVolume,
        path: &Path,
        node: &NodeSender,
        provide: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Error> {
        let (mut kept, HostVolume { id, name, .. }) = (self.dynamic.lock(), volume.clone());
        if self.configured.contains_key(&name) || kept.get(&name).is_some_and(|it| it.id != id) {
            return Err(Error::invalid(format_args!("this node already has a volume {name:?}")));
        }
        provide().map_err(|error| failed(path, error))?;
        let (mut changed, path) = (kept.clone(), path.display().to_string());
        changed.insert(name.clone(), NodeVolume { id, name, path, read_only: false });
        self.commit(&mut kept, changed, node)
    }

    fn commit(&self, kept: &mut ByName, changed: ByName, node: &NodeSender) -> Result<(), Error> {
        files::save(&self.record, &changed).map_err(|error| failed(&self.record, error))?;
        *kept = changed.clone();
        node.send_modify(|node| Arc::make_mut(node).host_volumes = self.with_configured(changed));
        Ok(())
    }
}

type NodeSender = watch::Sender<Arc<Node>>;

fn failed(path: &Path, error: io::Error) -> Error {
    Error::failed(files::context(path.display(), error))
}
