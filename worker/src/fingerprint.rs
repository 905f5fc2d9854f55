//! Describes this machine to the servers.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, bail};
use drover_config::{AgentConfig, ClientConfig};
use drover_model::{
    DEFAULT_HOST_NETWORK, Disk, Driver, Memory, Network, Node, NodeAddress, NodeCpu, NodeNetwork,
    NodeResources, REPORTS_HEALTH, ReservedCpu, ReservedNetworks, ReservedResources, Time,
    Timestamp, WorkerFeature,
};
use nix::net::if_::InterfaceFlags;
use nix::sys::signal::Signal;
use procfs::{CpuInfo, Current};

use crate::driver::Drivers;
use crate::host;
use crate::network::Networks;
use crate::process::Cgroup;
use crate::store::NodeIdentity;
use crate::volumes::HostVolumes;

/// The optional features that every worker has. Its integrations may add to them.
pub const FEATURES: &[WorkerFeature] = &[
    WorkerFeature::Artifacts,
    WorkerFeature::CommonTemplateFunctions,
    WorkerFeature::HttpsChecks,
    WorkerFeature::Secrets,
    WorkerFeature::TaskPorts,
];
/// The version of Nomad whose clients this one behaves like.
const NOMAD_VERSION: &str = "1.11.3";
/// For machines that do not tell their speed, as is usual on ARM.
const ASSUMED_CORE_MHZ: u64 = 1000;
const ASSUMED_LINK_MBITS: i64 = 1000;
const MIB: u64 = 1 << 20;

#[derive(Default)]
struct Attributes(BTreeMap<String, String>);

impl Attributes {
    fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    fn set_known(&mut self, key: &str, value: Option<impl ToString>) {
        self.0.extend(value.map(|value| (key.to_owned(), value.to_string())));
    }
}

pub fn node(
    config: &AgentConfig,
    identity: NodeIdentity,
    alloc_root: &Path,
    cgroup: Option<&Cgroup>,
    (drivers, networks, volumes): (&Drivers, &Networks, &HostVolumes),
) -> anyhow::Result<Node> {
    let client = &config.client;
    let mut attributes = Attributes::default();
    let hostname = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    attributes.set("unique.hostname", &hostname);
    system(&mut attributes)?;
    attributes.set_known("os.cgroups.version", cgroup.map(Cgroup::version));

    let memory = match client.memory_total_mb {
        Some(mb) => mb.saturating_mul(MIB),
        None => host::memory()?.total,
    };
    attributes.set("memory.totalbytes", memory);
    let disk = host::disk(alloc_root).context("cannot measure the disk")?;
    attributes.set("unique.storage.volume", &disk.device);
    attributes.set("unique.storage.bytestotal", disk.size);
    attributes.set("unique.storage.bytesfree", disk.available);
    let (device, addresses) = interface(client.network_interface.as_deref())?;
    attributes.set_known("unique.network.ip-address", addresses.first());
    for (name, driver) in drivers.iter().filter(|(_, driver)| driver.fault().is_none()) {
        attributes.set(&format!("driver.{name}"), 1);
        for (key, value) in driver.attributes() {
            attributes.set(&format!("driver.{name}.{key}"), value);
        }
    }
    let isolation = networks.has("none").then_some(WorkerFeature::NetworkIsolation);
    let features = Vec::from_iter(FEATURES.iter().copied().chain(isolation));
    attributes.0.extend(WorkerFeature::attributes(&features));
    attributes.0.extend(networks.attributes().chain(volumes.attribute()));

    let reserved = &client.reserved;
    let mut node = Node {
        id: identity.id,
        secret: identity.secret,
        name: config.name.clone().unwrap_or(hostname),
        datacenter: config.datacenter.clone(),
        node_class: client.node_class.clone(),
        node_pool: client.node_pool.clone(),
        node_max_allocs: client.node_max_allocs,
        drivers: drivers
            .iter()
            .map(|(name, it)| (name.to_owned(), driver(name, it.fault())))
            .collect(),
        node_resources: NodeResources {
            cpu: cpu(client, &mut attributes)?,
            memory: Memory { mb: signed(memory / MIB) },
            disk: Disk { mb: signed(disk.size / MIB) },
            networks: addresses.iter().map(|&address| network(&device, address)).collect(),
            node_networks: vec![node_network(device, &addresses)],
            min_dynamic_port: client.min_dynamic_port,
            max_dynamic_port: client.max_dynamic_port,
            ..NodeResources::default()
        },
        reserved_resources: ReservedResources {
            cpu: ReservedCpu { cpu_shares: signed(reserved.cpu), ..ReservedCpu::default() },
            memory: Memory { mb: signed(reserved.memory) },
            disk: Disk { mb: signed(reserved.disk) },
            networks: ReservedNetworks { reserved_host_ports: reserved.reserved_ports.clone() },
        },
        attributes: attributes.0.into(),
        host_volumes: volumes.all(),
        ..Node::default()
    };
    networks.advertise(&mut node);
    Ok(node)
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn system(attributes: &mut Attributes) -> anyhow::Result<()> {
    attributes.set("nomad.version", NOMAD_VERSION);
    attributes.set("nomad.service_discovery", true);
    attributes.set("drover.version", env!("CARGO_PKG_VERSION"));
    attributes.set(REPORTS_HEALTH, true);
    attributes.set("kernel.name", std::env::consts::OS);
    attributes.set("kernel.arch", std::env::consts::ARCH);
    attributes.set("kernel.version", nix::sys::utsname::uname()?.release().to_string_lossy());
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    for (attribute, key) in [("os.name", "ID="), ("os.version", "VERSION_ID=")] {
        let value = release.lines().find_map(|line| line.trim().strip_prefix(key));
        attributes.set_known(attribute, value.map(|value| value.trim_matches('"')));
    }
    let signals: Vec<_> = Signal::iterator().map(Signal::as_str).collect();
    attributes.set("os.signals", signals.join(","));
    Ok(())
}

fn cpu(client: &ClientConfig, attributes: &mut Attributes) -> anyhow::Result<NodeCpu> {
    let info = CpuInfo::current()?;
    let top_khz = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    let mhz = (top_khz.ok().and_then(|khz| Some(khz.trim().parse::<u64>().ok()? / 1000)))
        .or_else(|| info.get_field(0, "cpu MHz")?.split('.').next()?.parse().ok())
        .filter(|mhz| *mhz > 0);
    let cores = host::cores()?.len().max(1) as u64;
    let total = client.cpu_total_compute.unwrap_or(cores * mhz.unwrap_or(ASSUMED_CORE_MHZ));
    // Constraints use Go's names.
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    attributes.set("cpu.arch", arch);
    attributes.set_known("cpu.modelname", info.model_name(0));
    attributes.set_known("cpu.frequency", mhz);
    attributes.set("cpu.numcores", cores);
    attributes.set("cpu.totalcompute", total);
    attributes.set("cpu.usablecompute", total.saturating_sub(client.reserved.cpu));
    Ok(NodeCpu {
        cpu_shares: signed(total),
        total_cpu_cores: cores.try_into().unwrap_or(u16::MAX),
        reservable_cpu_cores: Vec::new(),
    })
}

fn driver(name: &str, fault: Option<&str>) -> Driver {
    let enabled = fault.is_none();
    let attribute = enabled.then(|| (format!("driver.{name}"), "true".to_owned()));
    Driver {
        attributes: attribute.into_iter().collect(),
        detected: enabled,
        healthy: enabled,
        health_description: fault.unwrap_or("Healthy").to_owned(),
        update_time: Time(Timestamp::now()),
    }
}

/// Each address of each interface that is up, with the interface's name.
pub fn addresses() -> anyhow::Result<Vec<(String, IpAddr)>> {
    let mut found = Vec::new();
    for entry in nix::ifaddrs::getifaddrs().context("cannot list network interfaces")? {
        let address = entry.address.and_then(|address| match address.as_sockaddr_in() {
            Some(v4) => Some(IpAddr::V4(v4.ip())),
            None => Some(address.as_sockaddr_in6()?.ip())
                .filter(|v6| !v6.is_unicast_link_local())
                .map(IpAddr::V6),
        });
        if entry.flags.contains(InterfaceFlags::IFF_UP) {
            found.extend(address.map(|address| (entry.interface_name, address)));
        }
    }
    Ok(found)
}

/// The interface for tasks' ports, with its addresses, IPv4 first. Unless one is named, it is the
/// one with the default route, or else any that is up, with loopback last.
fn interface(named: Option<&str>) -> anyhow::Result<(String, Vec<IpAddr>)> {
    let routes = procfs::net::route().unwrap_or_default();
    let routed = routes.iter().find(|it| it.destination.is_unspecified()).map(|it| &*it.iface);
    let mut found = addresses()?;
    found.retain(|(device, _)| named.is_none_or(|name| name == device));
    found.sort_by_key(|(device, ip)| (Some(&**device) != routed, ip.is_loopback(), ip.is_ipv6()));
    let Some((device, _)) = found.first() else {
        match named {
            Some(name) => bail!("network_interface {name:?} is absent, down or has no address"),
            None => bail!("no network interface is up with an address"),
        }
    };
    let addresses = found.iter().filter(|(name, _)| name == device).map(|(_, ip)| *ip);
    Ok((device.clone(), addresses.collect()))
}

fn network(device: &str, address: IpAddr) -> Network {
    let bits = if address.is_ipv4() { 32 } else { 128 };
    Network {
        mode: "host".to_owned(),
        ip: address.to_string(),
        device: Some(device.to_owned()),
        cidr: Some(format!("{address}/{bits}")),
        mbits: Some(ASSUMED_LINK_MBITS),
        ..Network::default()
    }
}

fn node_network(device: String, addresses: &[IpAddr]) -> NodeNetwork {
    let addresses = addresses.iter().map(|address| NodeAddress {
        address: address.to_string(),
        alias: DEFAULT_HOST_NETWORK.to_owned(),
        family: if address.is_ipv4() { "ipv4" } else { "ipv6" }.to_owned(),
        ..NodeAddress::default()
    });
    NodeNetwork {
        mode: "host".to_owned(),
        device,
        speed: ASSUMED_LINK_MBITS,
        addresses: addresses.collect(),
        ..NodeNetwork::default()
    }
}
