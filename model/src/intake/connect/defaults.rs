//! The defaults of a `connect` block, and one form for what can be written in two.

use serde::de::DeserializeOwned;

use crate::connect::{Connect, Gateway, SidecarProxy, SidecarTask, UpstreamMeshGateway};
use crate::intake::defaults::{fill_empty, restore_integers};
use crate::intake::inherit::DEFAULT_CPU_MHZ;
use crate::{Extra, LogConfig, Resources, Span, from_json};

pub fn fill(connect: &mut Connect) {
    let proxy = connect.sidecar_service.as_mut().and_then(|sidecar| sidecar.proxy.as_mut());
    proxy.into_iter().for_each(fill_proxy);
    connect.gateway.iter_mut().for_each(fill_gateway);
    connect.sidecar_task.iter_mut().for_each(fill_task);
}

fn fill_proxy(proxy: &mut SidecarProxy) {
    rename(&mut proxy.extra, "ExposeConfig", &mut proxy.expose);
    if let Some(expose) = &mut proxy.expose {
        rename(&mut expose.extra, "Path", &mut expose.paths);
    }
    proxy.config.values_mut().for_each(restore_integers);
    for upstream in &mut proxy.upstreams {
        upstream.config.values_mut().for_each(restore_integers);
        // Nomad stores an empty one where the job has none.
        upstream.mesh_gateway.take_if(|gateway| *gateway == UpstreamMeshGateway::default());
    }
}

/// Reads a field that older API clients send under another name.
fn rename<T: DeserializeOwned + Default + PartialEq>(extra: &mut Extra, old: &str, field: &mut T) {
    if let Some(Ok(value)) = extra.get(old).cloned().map(from_json::<T>) {
        extra.remove(old);
        fill_empty(field, value);
    }
}

fn fill_gateway(gateway: &mut Gateway) {
    let proxy = gateway.proxy.get_or_insert_default();
    proxy.connect_timeout.get_or_insert(Span::secs(5));
    proxy.config.values_mut().for_each(restore_integers);
    // The map's key is the name.
    proxy.bind_addresses.values_mut().for_each(|address| address.name.clear());
    for listener in gateway.ingress.iter_mut().flat_map(|ingress| &mut ingress.listeners) {
        fill_empty(&mut listener.protocol, "tcp");
    }
}

/// The block has the defaults of any task, and so they replace those of a proxy.
fn fill_task(task: &mut SidecarTask) {
    task.config.values_mut().for_each(restore_integers);
    task.kill_timeout.get_or_insert(Span::secs(5));
    task.shutdown_delay.get_or_insert(Span::ZERO);
    task.log_config.get_or_insert(LogConfig {
        max_files: 10,
        max_file_size_mb: 10,
        disabled: false,
    });
    let resources =
        task.resources.get_or_insert(Resources { memory_mb: 300, ..Default::default() });
    if resources.cores == 0 {
        fill_empty(&mut resources.cpu_mhz, DEFAULT_CPU_MHZ);
    }
}
