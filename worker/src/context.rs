//! What all parts of the worker share: the node, its directories, its drivers and its connection.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use drover_config::{AgentConfig, ClientConfig, TelemetryConfig};
use drover_model::{AllocId, Node, Region, Task, Timestamp};
use drover_rpc::methods::client::NodeMeta;
use drover_rpc::tls::{Role, Tls};
use drover_rpc::{Error, Options};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::alloc_dir::{AllocDir, is_task_name, prepare_root};
use crate::assignment::Assignment;
use crate::connection::{Discovery, Outbox, Servers};
use crate::driver::Drivers;
use crate::env::{Environment, Variables, with_account};
use crate::integrations::Integrations;
use crate::network::Networks;
use crate::process::Cgroup;
use crate::service::ConsulServices;
use crate::store::{DynamicMeta, Store};
use crate::tmpfs;
use crate::volumes::HostVolumes;
use crate::{files, fingerprint, host};

/// The most that operators may add to the node's metadata, in bytes of keys and values.
const MAX_DYNAMIC_META: usize = 64 << 10;

pub struct NodeContext {
    pub config: ClientConfig,
    pub region: Region,
    pub dns_domain: String,
    pub boot_id: String,
    pub store: Store,
    pub alloc_root: PathBuf,
    pub drivers: Drivers,
    pub networks: Networks,
    pub volumes: HostVolumes,
    pub tls: Tls,
    pub servers: Servers,
    pub discovery: Discovery,
    pub integrations: Integrations,
    pub consul_services: ConsulServices,
    pub telemetry: TelemetryConfig,
    pub outbox: Outbox,
    /// Changing it registers the node again.
    pub node: watch::Sender<Arc<Node>>,
    /// While heartbeats fail, this holds the time at which the last good one expires.
    pub disconnected_at: watch::Sender<Option<Timestamp>>,
    /// Notifies when the node reconnects after so long that the servers may have marked it down.
    pub reconnected: watch::Sender<()>,
    /// The agent is shutting down, and will leave its tasks running.
    pub shutting_down: CancellationToken,
    /// Tells all background work to return, and to leave the tasks running.
    pub detach: CancellationToken,
    dynamic_meta: Mutex<DynamicMeta>,
}

impl NodeContext {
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
        let networks = Networks::find(&client.containers);
        let drivers = Drivers::new(client, cgroup.clone(), &networks, &store.image_dir());
        let volumes = HostVolumes::open(config, store.volumes_record())?;
        let mut node = fingerprint::node(
            config,
            store.identity()?,
            &alloc_root,
            cgroup.as_ref(),
            (&drivers, &networks, &volumes),
        )?;
        node.meta = overlay(&client.meta, &dynamic_meta).into();
        node.tls_enabled = tls.secures_http();
        let integrations = Integrations::new(config)?;
        integrations.describe(&mut node, &store);
        let (discovery, servers) = Discovery::new(config)?;
        Ok(Self {
            config: client.clone(),
            region: config.region.clone(),
            dns_domain: config.dns.domain.clone(),
            boot_id: host::boot_id()?,
            store,
            alloc_root,
            drivers,
            networks,
            volumes,
            servers: Servers::new(servers, tls.dialer(Some(&config.region))),
            discovery,
            integrations,
            consul_services: ConsulServices::default(),
            telemetry: config.telemetry.clone(),
            tls,
            outbox: Outbox::default(),
            node: watch::Sender::new(Arc::new(node)),
            disconnected_at: watch::Sender::default(),
            reconnected: watch::Sender::default(),
            shutting_down: CancellationToken::new(),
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

    /// Creates the directories of all tasks, since a prestart task may write into a later one's.
    pub fn build_directories(&self, assignment: &Assignment) -> io::Result<()> {
        let dir = self.alloc_dir(assignment.id);
        let built = assignment.tasks().iter().try_for_each(|task| {
            dir.build(task)?;
            if self.config.secrets_on_disk { Ok(()) } else { tmpfs::mount_secrets(&dir, task) }
        });
        // A container can leave set-ID programs and devices here, and gets its parts as mounts.
        let tasks = assignment.tasks();
        let is_closed = tasks.iter().any(Task::is_contained)
            && tasks.iter().all(|task| task.is_contained() || task.user.is_empty());
        let built = built.and_then(|()| if is_closed { dir.close() } else { Ok(()) });
        built.map_err(|error| {
            files::context(format!("cannot build {}", dir.path().display()), error)
        })
    }

    pub fn unmount_secrets(&self, assignment: &Assignment) {
        let dir = self.alloc_dir(assignment.id);
        let tasks = assignment.tasks().iter().filter(|task| is_task_name(&task.name));
        tasks.for_each(|task| tmpfs::unmount_secrets(&dir, task));
    }

    /// The environment of a task, or of the group if `task` is `None`.
    pub fn environment(
        &self,
        assignment: &Assignment,
        task: Option<&Task>,
        from_hooks: Variables,
    ) -> Environment {
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let inherited = if task.is_some_and(Task::is_contained) {
            Variables::new()
        } else {
            with_account(inherited, task.map_or("", |task| &task.user))
        };
        let env = Environment::new(self.node(), self.region.clone(), inherited);
        env.with_task(assignment, task, &self.alloc_dir(assignment.id), from_hooks)
    }

    /// The options for a call that the node makes with its own secret.
    pub fn options(&self) -> Options {
        let auth_token = self.node().secret.to_string();
        Options { region: self.region.clone(), auth_token, ..Options::default() }
    }

    pub fn meta(&self) -> NodeMeta {
        let (configured, dynamic) = (self.config.meta.clone(), self.dynamic_meta.lock().clone());
        NodeMeta { meta: overlay(&configured, &dynamic), dynamic, configured }
    }

    /// Saves the changes, and registers the node again. It blocks.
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

pub fn load_tls(config: &AgentConfig) -> io::Result<Tls> {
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
