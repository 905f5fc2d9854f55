//! The node, as all of the worker's parts see it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use drover_config::{AgentConfig, ClientConfig};
use drover_model::{AllocId, Node, Region, Timestamp};
use drover_rpc::methods::client::NodeMeta;
use drover_rpc::tls::{Role, Tls};
use drover_rpc::{Error, Options};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::alloc_dir::{AllocDir, prepare_root};
use crate::connection::{Outbox, Servers};
use crate::process::Cgroup;
use crate::store::Store;
use crate::{fingerprint, host};

/// The most that operators may add to the node's metadata, in bytes of keys and values.
const MAX_DYNAMIC_META: usize = 64 << 10;

/// What operators have set at run time. `None` hides a configured key.
pub type DynamicMeta = BTreeMap<String, Option<String>>;

pub struct Site {
    pub config: ClientConfig,
    pub region: Region,
    pub boot_id: String,
    pub store: Store,
    pub alloc_root: PathBuf,
    /// The parent of the tasks' cgroups, where the host allows them.
    pub cgroup: Option<Cgroup>,
    pub tls: Tls,
    pub servers: Servers,
    pub outbox: Outbox,
    /// A change is registered with the servers.
    pub node: watch::Sender<Arc<Node>>,
    /// While heartbeats fail: when the last good one runs out.
    pub cut_off: watch::Sender<Option<Timestamp>>,
    /// Changes when the node is back from an absence, in which the servers may have given it up.
    pub returned: watch::Sender<()>,
    /// The agent is shutting down, and will leave its tasks running.
    pub leaving: CancellationToken,
    /// Tells everything to return, and to leave the tasks as they are.
    pub detach: CancellationToken,
    dynamic_meta: Mutex<DynamicMeta>,
}

impl Site {
    pub fn open(config: &AgentConfig) -> anyhow::Result<Self> {
        let (client, tls) = (&config.client, load_tls(config)?);
        let directory = |given: &Option<_>, name: &str| {
            let path = given.clone().or_else(|| Some(config.data_dir.as_ref()?.join(name)));
            path.context("the worker needs data_dir, or client.state_dir and client.alloc_dir")
        };
        let store = Store::open(&directory(&client.state_dir, "client")?)?;
        let alloc_root = directory(&client.alloc_dir, "alloc")?;
        let alloc_root = prepare_root(&alloc_root)
            .with_context(|| format!("cannot create {}", alloc_root.display()))?;
        let cgroup = Cgroup::parent(Path::new(Cgroup::MOUNT), &client.cgroup_parent)
            .inspect_err(|error| {
                tracing::warn!(%error, "no cgroups, so tasks run without CPU and memory limits");
            })
            .ok();
        let dynamic_meta = store.dynamic_meta();
        let mut node = fingerprint::node(config, store.identity()?, &alloc_root, cgroup.as_ref())?;
        node.meta = overlay(&client.meta, &dynamic_meta).into();
        node.tls_enabled = tls.secures_http();
        let servers = [&client.servers[..], &client.server_join.retry_join].concat();
        Ok(Self {
            config: client.clone(),
            region: config.region.clone(),
            boot_id: host::boot_id()?,
            store,
            alloc_root,
            cgroup,
            servers: Servers::new(servers, tls.dialer(Some(&config.region))),
            tls,
            outbox: Outbox::default(),
            node: watch::Sender::new(Arc::new(node)),
            cut_off: watch::Sender::default(),
            returned: watch::Sender::default(),
            leaving: CancellationToken::new(),
            detach: CancellationToken::new(),
            dynamic_meta: Mutex::new(dynamic_meta),
        })
    }

    pub fn node(&self) -> Arc<Node> {
        self.node.borrow().clone()
    }

    pub fn alloc_dir(&self, id: AllocId) -> AllocDir {
        AllocDir::at(self.alloc_root.join(id.to_string()))
    }

    /// For a call in the node's own name.
    pub fn options(&self) -> Options {
        let auth_token = self.node().secret.to_string();
        Options { region: self.region.clone(), auth_token, ..Options::default() }
    }

    pub fn meta(&self) -> NodeMeta {
        let (configured, dynamic) = (self.config.meta.clone(), self.dynamic_meta.lock().clone());
        NodeMeta { meta: overlay(&configured, &dynamic), dynamic, configured }
    }

    /// Saves the changes, and has the node register again. It waits for the disk.
    pub fn change_meta(&self, changes: DynamicMeta) -> Result<(), Error> {
        if let Some(key) = changes.keys().find(|key| !is_meta_key(key)) {
            return Err(Error::invalid(format_args!(
                "{key:?} is invalid; metadata keys must be valid dotted hcl identifiers"
            )));
        }
        let mut kept = self.dynamic_meta.lock();
        let mut changed = kept.clone();
        changed.extend(changes);
        changed.retain(|key, value| value.is_some() || self.config.meta.contains_key(key));
        let sizes =
            changed.iter().map(|(key, value)| key.len() + value.as_deref().map_or(0, str::len));
        if sizes.sum::<usize>() > MAX_DYNAMIC_META {
            return Err(Error::invalid(format_args!("metadata exceeds {MAX_DYNAMIC_META} bytes")));
        }
        let unsaved = |error| Error::failed(format_args!("cannot save the metadata: {error}"));
        self.store.save_dynamic_meta(&changed).map_err(unsaved)?;
        self.node.send_modify(|node| {
            Arc::make_mut(node).meta = overlay(&self.config.meta, &changed).into()
        });
        *kept = changed;
        Ok(())
    }
}

pub fn load_tls(config: &AgentConfig) -> std::io::Result<Tls> {
    Tls::load(&config.tls, &[Role::Client, Role::Server], &config.region)
}

fn overlay(
    configured: &BTreeMap<String, String>,
    dynamic: &DynamicMeta,
) -> BTreeMap<String, String> {
    let kept = configured.iter().filter(|(key, _)| !dynamic.contains_key(*key));
    let set = dynamic.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    kept.chain(set).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn is_meta_key(key: &str) -> bool {
    key.split('.').all(|part| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
    })
}
