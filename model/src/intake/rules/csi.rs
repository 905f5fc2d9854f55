//! Rules for CSI volumes and plugins.

use super::{Report, require};
use crate::{
    CsiAccessMode, CsiAttachmentMode, CsiPlugin, CsiPluginType, Span, TaskGroup, VolumeRequest,
};

const MAX_PLUGIN_ID_BYTES: usize = 128;

pub fn check_volume(group: &TaskGroup, volume: &VolumeRequest, report: &mut Report) {
    match volume.attachment_mode.parse::<CsiAttachmentMode>() {
        Ok(mode) => require!(
            report,
            mode == CsiAttachmentMode::FileSystem || volume.mount_options.is_none(),
            "block devices cannot have mount options"
        ),
        Err(_) if volume.attachment_mode.is_empty() => {
            report.problem("CSI volumes must have an attachment mode");
        }
        Err(unknown) => report.warn(format_args!("no node can mount it: {unknown}")),
    }
    let mode: CsiAccessMode = match volume.access_mode.parse() {
        Ok(mode) => mode,
        Err(_) if volume.access_mode.is_empty() => {
            return report.problem("CSI volumes must have an access mode");
        }
        Err(unknown) => return report.warn(format_args!("no node can mount it: {unknown}")),
    };
    require!(report, volume.read_only || !mode.is_read_only(), "{mode} volumes must be read-only");
    let Some(user) = volume.sole_user().filter(|_| !volume.per_alloc) else { return };
    require!(report, group.count <= 1, "volume with {mode} access mode allows only one {user}");
    if !volume.read_only && group.update.is_some_and(|update| update.canary > 0) {
        report.warn("a canary cannot start while the allocation that it replaces has the volume");
    }
}

pub fn check_plugin(plugin: &CsiPlugin, report: &mut Report) {
    let CsiPlugin { id, kind, health_timeout, .. } = plugin;
    require!(report, !id.is_empty(), "CSIPluginConfig must have a non-empty PluginID");
    require!(
        report,
        id.len() <= MAX_PLUGIN_ID_BYTES,
        "CSIPluginConfig PluginID is longer than {MAX_PLUGIN_ID_BYTES} bytes"
    );
    // A client makes a directory of that name.
    require!(
        report,
        !id.split('/').any(|part| part == ".."),
        "CSIPluginConfig PluginID cannot lead out of a directory"
    );
    require!(
        report,
        kind.parse::<CsiPluginType>().is_ok(),
        "CSIPluginConfig PluginType must be one of 'node', 'controller', or 'monolith', got: {kind:?}"
    );
    require!(report, *health_timeout >= Span::ZERO, "health_timeout cannot be negative");
}
