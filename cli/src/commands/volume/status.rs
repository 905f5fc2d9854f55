//! `drover volume status`

use std::collections::BTreeSet;

use anyhow::Result;
use drover_model::{CsiTopology, CsiVolume};
use drover_rpc::methods::alloc::AllocStub;
use drover_rpc::methods::csi_volume::{self, ExternalVolumes, PluginHealth};
use drover_rpc::methods::host_volume;
use serde::Deserialize;
use ureq::http::StatusCode;

use super::{Found, PLUGIN_TIMEOUT, Type};
use crate::api::{Api, Reply, has_status};
use crate::commands::plugin::share;
use crate::commands::{alloc, node};
use crate::format::Format;
use crate::table::{Table, is_verbose, joined, short, size_if_known};
use crate::terminal;

#[derive(clap::Args)]
pub struct Status {
    /// Its ID, or the start of it
    volume: Option<String>,
    /// Only this kind of volume
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<Type>,
    /// List only those on this node, by its name or ID
    #[arg(long, conflicts_with = "volume")]
    node: Option<String>,
    /// List only the host volumes in this pool
    #[arg(long, value_name = "POOL", conflicts_with = "volume")]
    node_pool: Option<String>,
    /// Leave out all but the volume's own fields
    #[arg(long)]
    short: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Deserialize)]
struct CsiView {
    #[serde(flatten)]
    volume: CsiVolume,
    #[serde(flatten)]
    plugin: PluginHealth,
    #[serde(default, rename = "Allocations")]
    allocations: Vec<AllocStub>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        let kinds = match self.kind.or(self.node_pool.as_ref().map(|_| Type::Host)) {
            Some(kind) => vec![kind],
            None => vec![Type::Host, Type::Csi],
        };
        let Some(prefix) = &self.volume else { return self.list(api, &kinds) };
        let found = Found::among(api, &kinds, prefix)?;
        let reply = found.at(&[]).read()?;
        match found.kind {
            Type::Csi => self.format.show(reply, |view| print_csi(view, self.short)),
            Type::Host => self.format.show(reply, |view| print_host(view, self.short)),
        }
    }

    fn list(&self, api: &Api, kinds: &[Type]) -> Result<()> {
        let node = self.node.as_ref().map(|given| node::find(api, given)).transpose()?;
        let mut lists = Vec::new();
        for &kind in kinds {
            let list = kind.list(api).optional("node_id", node.as_ref());
            match list.optional("node_pool", self.node_pool.as_ref()).read() {
                // The two kinds take different rights, and a token may have one of them.
                Err(error)
                    if has_status(&error, StatusCode::FORBIDDEN)
                        && (Some(&kind) != kinds.last() || !lists.is_empty()) =>
                {
                    terminal::warnings(&format!(
                        "the token may not list {} volumes",
                        kind.as_str()
                    ));
                }
                listed => lists.push((kind, listed?)),
            }
        }
        if self.format.wants_data() {
            let all = lists.iter().filter_map(|(_, list)| list.json.as_array()).flatten();
            return self.format.print(&Vec::from_iter(all));
        }
        for (position, (kind, list)) in lists.into_iter().enumerate() {
            if position > 0 {
                terminal::line("")?;
            }
            print_list(api, kind, list)?;
        }
        Ok(())
    }
}

fn print_list(api: &Api, kind: Type, list: Reply) -> Result<()> {
    if kind == Type::Host {
        let mut table =
            Table::new(["ID", "Name", "Namespace", "Plugin ID", "Node ID", "Node Pool", "State"]);
        for it in list.decode::<Vec<host_volume::VolumeStub>>()? {
            let (id, node) = (short(it.id), short(it.node_id));
            table.row([
                &id,
                &it.name,
                &it.namespace,
                &it.plugin_id,
                &node,
                &it.node_pool,
                &it.state,
            ]);
        }
        return table.print_or("No host volumes");
    }
    let volumes: Vec<csi_volume::VolumeStub> = list.decode()?;
    let mut table =
        Table::new(["ID", "Name", "Namespace", "Plugin ID", "Schedulable", "Access Mode"]);
    for it in &volumes {
        let is_usable = it.plugin.schedulable;
        table.row([&it.id, &it.name, &it.namespace, &it.plugin_id, &is_usable, &it.access_mode]);
    }
    table.print_or("No CSI volumes")?;
    let plugins = BTreeSet::from_iter(volumes.iter().map(|it| &it.plugin_id));
    plugins.into_iter().filter(|_| is_verbose()).try_for_each(|it| print_external(api, it))
}

/// What a plugin's storage system has, whether Drover knows of it or not.
fn print_external(api: &Api, plugin: &str) -> Result<()> {
    let list = api.at(&["volumes", "external"]).with("plugin_id", plugin).within(PLUGIN_TIMEOUT);
    let volumes = match list.get() {
        Ok(ExternalVolumes { volumes }) => volumes,
        Err(error) => {
            terminal::warnings(&format!("plugin {plugin:?} does not list its storage: {error}"));
            return Ok(());
        }
    };
    let mut table = Table::new(["External ID", "Capacity", "Abnormal", "Status", "Attached To"]);
    for it in volumes {
        let (size, nodes) = (size_if_known(it.capacity_bytes), joined(&it.attached_to));
        table.row([&it.external_id, &size, &it.is_abnormal, &it.status, &nodes]);
    }
    table.print_under(&format!("Storage of Plugin \"{plugin}\""))
}

fn print_host(view: host_volume::VolumeView, is_short: bool) -> Result<()> {
    let it = &view.volume;
    let modes = it.requested_capabilities.iter();
    Table::fields([
        ("ID", &it.id),
        ("Name", &it.name),
        ("Namespace", &it.namespace),
        ("Plugin ID", &it.plugin_id),
        ("Node ID", &it.node_id),
        ("Node Pool", &it.node_pool),
        ("Capacity", &size_if_known(it.capacity_bytes)),
        (
            "Capabilities",
            &joined(modes.map(|it| format!("{}/{}", it.access_mode, it.attachment_mode))),
        ),
        ("State", &it.state),
        ("Host Path", &it.host_path),
    ])
    .print()?;
    if is_short { Ok(()) } else { print_users(view.allocations) }
}

fn print_csi(CsiView { volume: it, plugin, allocations }: CsiView, is_short: bool) -> Result<()> {
    let modes = it.requested_capabilities.iter();
    let mount = it.mount_options.clone().unwrap_or_default();
    Table::fields([
        ("ID", &it.id),
        ("Name", &it.name),
        ("Namespace", &it.namespace),
        ("External ID", &it.external_id),
        ("Plugin ID", &it.plugin_id),
        ("Provider", &plugin.provider),
        ("Capacity", &size_if_known(it.capacity)),
        (
            "Capabilities",
            &joined(modes.map(|it| format!("{}/{}", it.access_mode, it.attachment_mode))),
        ),
        ("Schedulable", &plugin.schedulable),
        ("Healthy Controllers", &share(plugin.controllers_healthy, plugin.controllers_expected)),
        ("Healthy Nodes", &share(plugin.nodes_healthy, plugin.nodes_expected)),
        ("Access Mode", &it.access_mode),
        ("Attachment Mode", &it.attachment_mode),
        ("File System", &mount.fs_type),
        ("Mount Flags", &joined(&mount.mount_flags)),
    ])
    .print()?;
    if is_short {
        return Ok(());
    }
    let mut topologies = Table::new(["Segments"]);
    for CsiTopology { segments } in &it.topologies {
        topologies.row([&joined(segments.iter().map(|(key, value)| format!("{key}={value}")))]);
    }
    topologies.print_under("Topologies")?;
    print_users(allocations)
}

fn print_users(allocs: Vec<AllocStub>) -> Result<()> {
    terminal::heading("Allocations")?;
    alloc::table(allocs).print_or("No allocations")
}
