//! Turns a task into the configuration of an OCI runtime, and refuses what the node does not allow.

use std::collections::BTreeMap;

use drover_fetch::image::Image;
use drover_model::{DnsOptions, TaskResources};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::driver::Runtime;
use super::mounts::{Mounts, device, host_devices};
use super::settings::Settings;
use super::{etc, seccomp};
use crate::driver::TaskConfig;
use crate::network::dns_stub::{DNS_PORT, DnsStub};
use crate::network::{Attachment, PortMapping};
use crate::process::{Bundle, Cgroup, Container, ContainerSpec, parse_signal};

const MASKED: &str = "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys
    /proc/latency_stats /proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats
    /sys/devices/virtual/powercap /sys/firmware";
const READ_ONLY: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";
const CPU_PERIOD_MICROS: u64 = 100_000;
/// The least that the kernel takes.
const MIN_CPU_QUOTA_MICROS: u64 = 1000;

pub struct Plan<'a> {
    pub runtime: &'a Runtime,
    pub id: String,
    /// `None` for the `exec` driver.
    pub image: Option<Image>,
    pub settings: Settings,
    pub task: &'a TaskConfig<'a>,
}

enum NetworkMode {
    Host,
    Group,
    Bridge(Box<Attachment>),
    None,
}

impl Plan<'_> {
    pub fn container(&self, cgroup: &Cgroup) -> Result<ContainerSpec, String> {
        let (settings, bundle) = (&self.settings, Bundle::of(&self.task.run_dir));
        let (is_privileged, network) = (settings.flag("privileged")?, self.network()?);
        if is_privileged {
            self.require_privilege("privileged")?;
        }
        let hostname = self.hostname(&network)?;
        let files = self.files(&network, hostname.as_deref())?;
        let mounts = Mounts::of(self, &bundle, &files, is_privileged)?;
        let capabilities = self.capabilities(is_privileged)?;
        let devices = if is_privileged { host_devices() } else { self.devices()? };
        let labels = settings.pairs("labels")?.into_iter();
        let mut config = json!({
            "ociVersion": "1.0.2",
            "root": {"path": mounts.root, "readonly": settings.flag("readonly_rootfs")?},
            "process": self.process(capabilities, hostname.as_deref())?,
            "mounts": mounts.list,
            // Without the prefix, a label could be an order to the runtime.
            "annotations": Value::from_iter(labels.map(|(key, it)| (format!("label.{key}"), it))),
            "linux": {
                "cgroupsPath": cgroup.name(),
                "namespaces": self.namespaces(&network, &bundle, cgroup)?,
                "resources": self.resources(&devices, is_privileged)?,
                "devices": devices,
                "sysctl": self.sysctl(&network)?,
                "rootfsPropagation": mounts.propagation,
            },
        });
        if let Some(hostname) = &hostname {
            config["hostname"] = json!(hostname);
        }
        if !is_privileged {
            let private = self.image.is_none().then_some("/private");
            config["linux"]["maskedPaths"] = MASKED.split_whitespace().chain(private).collect();
            config["linux"]["readonlyPaths"] = READ_ONLY.split_whitespace().collect();
            config["linux"]["seccomp"] = seccomp::profile(capabilities);
        }
        Ok(ContainerSpec {
            container: Container {
                runtime: self.runtime.program.clone(),
                id: self.id.clone(),
                stop_signal: self.image.as_ref().map(|it| stop_signal(&it.config.stop_signal)),
            },
            config: config.to_string(),
            layers: self.image.as_ref().map(|it| it.layers.clone()).unwrap_or_default(),
            pins: mounts.pins,
            read_only: mounts.read_only,
            files,
            dns: self.dns_stub(&network, &bundle)?,
            network: if let NetworkMode::Bridge(own) = network { Some(*own) } else { None },
            hostname: hostname.unwrap_or_default(),
        })
    }

    pub fn require_privilege(&self, what: &str) -> Result<(), String> {
        if self.runtime.config.docker.allow_privileged {
            return Ok(());
        }
        Err(format!("{what} needs allow_privileged in this node's plugin \"docker\""))
    }

    pub fn require_host_paths(&self, path: &str) -> Result<(), String> {
        if self.runtime.config.docker.allow_host_paths {
            return Ok(());
        }
        Err(format!(
            "the host's path {path:?} needs volumes {{ enabled = true }} in this node's plugin \"docker\""
        ))
    }

    fn shares(&self, key: &str) -> Result<bool, String> {
        let is_shared = self.settings.text(key)?.is_some_and(|mode| mode == "host");
        if is_shared {
            self.require_privilege(&format!("{key} = \"host\""))?;
        }
        Ok(is_shared)
    }

    fn network(&self) -> Result<NetworkMode, String> {
        Ok(match self.settings.text("network_mode")?.as_deref() {
            None if self.task.network.is_some() => NetworkMode::Group,
            None if self.image.is_none() => NetworkMode::Host,
            Some("host") => NetworkMode::Host,
            Some("none") => NetworkMode::None,
            _ => {
                let (networks, id) = (&self.runtime.networks, self.id.clone());
                NetworkMode::Bridge(networks.attachment("bridge", id, self.ports()?)?.into())
            }
        })
    }

    fn ports(&self) -> Result<Vec<PortMapping>, String> {
        let given = &self.task.assignment.allocated_resources;
        let mut ports = BTreeMap::new();
        // Those in the task's own `resources`, the older form, are mapped without being listed.
        for network in given.tasks.get(&self.task.task.name).iter().flat_map(|it| &it.networks) {
            ports.extend(network.ports().map(|port| {
                let (host_ip, outside) = (network.ip.clone(), port.value);
                (port.label.clone(), PortMapping { host_ip, outside, inside: outside })
            }));
        }
        let own = ports.clone();
        let find = |label: &str| {
            let shared = given.shared.ports.iter().find(|port| port.label == label);
            let port = own.get(label).cloned().or(shared.map(PortMapping::from));
            port.ok_or(format!("the group has no port {label:?}"))
        };
        for label in self.settings.list("ports")? {
            ports.insert(label.clone(), find(&label)?);
        }
        for (label, inside) in self.settings.pairs("port_map")? {
            let inside = inside.parse().map_err(|_| "\"port_map\" must hold port numbers")?;
            ports.insert(label.clone(), PortMapping { inside, ..find(&label)? });
        }
        Ok(ports.into_values().collect())
    }

    /// `None` if the container shares the host's.
    fn hostname(&self, network: &NetworkMode) -> Result<Option<String>, String> {
        if self.shares("uts_mode")? {
            return Ok(None);
        }
        let of_group = self.task.assignment.network().and_then(|it| it.hostname.as_deref());
        let given = self.settings.text("hostname")?.or(of_group.map(|it| self.task.env.expand(it)));
        let default = || match network {
            NetworkMode::Host => self.task.node.attributes.get("unique.hostname").cloned(),
            _ => Some(format!("{:.8}", self.id)),
        };
        Ok(given.or_else(default))
    }

    /// What the job says of DNS.
    fn dns_options(&self) -> Result<DnsOptions, String> {
        let of_group = self.task.assignment.network().and_then(|it| it.dns.as_deref());
        let mut dns = of_group.cloned().unwrap_or_default();
        for (list, keys) in [
            (&mut dns.servers, &["dns_servers", "dns"][..]),
            (&mut dns.searches, &["dns_search_domains"]),
            (&mut dns.options, &["dns_options"]),
        ] {
            list.iter_mut().for_each(|entry| *entry = self.task.env.expand(entry));
            for key in keys {
                let own = self.settings.list(key)?;
                if !own.is_empty() {
                    *list = own;
                }
            }
        }
        Ok(dns)
    }

    /// There is none for a job that names its DNS servers, or that may want to listen on their port.
    fn dns_stub(&self, network: &NetworkMode, bundle: &Bundle) -> Result<Option<DnsStub>, String> {
        let assignment = self.task.assignment;
        let is_connected = assignment.own_network().is_some_and(|it| it.mode != "none");
        let (namespace, ports) = match (network, &self.task.network) {
            (NetworkMode::Bridge(own), _) => (bundle.network().path(), own.ports.clone()),
            (NetworkMode::Group, Some((namespace, _))) if is_connected => {
                let ports = assignment.allocated_resources.shared.ports.iter();
                (namespace.path(), ports.map(PortMapping::from).collect())
            }
            _ => return Ok(None),
        };
        let is_wanted =
            self.dns_options()?.servers.is_empty() && ports.iter().all(|it| it.inside != DNS_PORT);
        let stub = self.task.dns.clone().filter(|_| is_wanted);
        Ok(stub.map(|stub| DnsStub { network: namespace, ..stub }))
    }

    /// What appears in `/etc`, by name.
    fn files(
        &self,
        network: &NetworkMode,
        hostname: Option<&str>,
    ) -> Result<BTreeMap<String, String>, String> {
        let (settings, is_hosts) = (&self.settings, matches!(network, NetworkMode::Host));
        let of_group = self.task.assignment.network().and_then(|it| it.dns.as_deref());
        let mut files = BTreeMap::new();
        if self.image.is_some() || !is_hosts || of_group.is_some() {
            files.insert(
                "resolv.conf".to_owned(),
                etc::resolv_conf(&self.dns_options()?, is_hosts)?,
            );
        }
        if self.image.is_some() {
            let mut hosts = etc::hosts(&settings.list("extra_hosts")?, is_hosts)?;
            if let (NetworkMode::Group, Some((_, status)), Some(name)) =
                (network, &self.task.network, hostname)
                && !status.address.is_empty()
            {
                hosts += &format!("{}\t{name}\n", status.address);
            }
            files.insert("hosts".to_owned(), hosts);
            files.extend(hostname.map(|name| ("hostname".to_owned(), format!("{name}\n"))));
        }
        Ok(files)
    }

    fn namespaces(
        &self,
        network: &NetworkMode,
        bundle: &Bundle,
        cgroup: &Cgroup,
    ) -> Result<Vec<Value>, String> {
        let mut own = vec!["mount"];
        for kind in ["pid", "ipc", "uts"] {
            own.extend((!self.shares(&format!("{kind}_mode"))?).then_some(kind));
        }
        // As in Docker. With version 1, a runtime would show the container the root's limits.
        own.extend((cgroup.version() == 2).then_some("cgroup"));
        own.extend(matches!(network, NetworkMode::None).then_some("network"));
        let joined = match network {
            NetworkMode::Group => self.task.network.as_ref().map(|(it, _)| it.path()),
            NetworkMode::Bridge(_) => Some(bundle.network().path()),
            NetworkMode::Host | NetworkMode::None => None,
        };
        let joined = joined.map(|path| json!({"type": "network", "path": path}));
        Ok(own.into_iter().map(|kind| json!({"type": kind})).chain(joined).collect())
    }

    fn sysctl(&self, network: &NetworkMode) -> Result<BTreeMap<String, String>, String> {
        let (mut all, mut own) = (BTreeMap::new(), Vec::new());
        if !matches!(network, NetworkMode::Host) {
            all.insert("net.ipv4.ip_unprivileged_port_start".to_owned(), "0".to_owned());
            all.insert("net.ipv4.ping_group_range".to_owned(), "0 65535".to_owned());
            own.push("net.");
        }
        if !self.shares("ipc_mode")? {
            own.extend(["fs.mqueue.", "kernel.msg", "kernel.sem", "kernel.shm"]);
        }
        for (key, value) in self.settings.pairs("sysctl")? {
            if key.contains('/') || !own.iter().any(|prefix| key.starts_with(prefix)) {
                return Err(format!("the sysctl {key:?} would change the host"));
            }
            all.insert(key, value);
        }
        Ok(all)
    }

    fn devices(&self) -> Result<Vec<Value>, String> {
        let mut wanted = Vec::new();
        // Podman has `HOST[:CONTAINER[:ACCESS]]` in place of each block.
        if let Ok(texts) = self.settings.list("devices") {
            for text in texts {
                let mut parts = text.split(':').map(str::to_owned);
                wanted.push((parts.next().unwrap_or_default(), parts.next(), parts.next()));
            }
        } else {
            for block in self.settings.blocks("devices")? {
                block.only("devices", &["host_path", "container_path", "cgroup_permissions"])?;
                let (inside, access) =
                    (block.text("container_path")?, block.text("cgroup_permissions")?);
                wanted.push((block.required("host_path")?, inside, access));
            }
        }
        let describe = |(path, inside, access): (String, Option<String>, Option<String>)| {
            // A disk's device is as good as any path on it.
            self.require_host_paths(&path).or_else(|_| self.require_privilege("\"devices\""))?;
            let found = device(path.as_ref(), inside.as_deref().unwrap_or(&path).as_ref());
            let mut found = found.ok_or(format!("{path:?} is no device on this node"))?;
            found["access"] = json!(access.as_deref().unwrap_or("rwm"));
            Ok(found)
        };
        wanted.into_iter().map(describe).collect()
    }

    pub fn limits(&self) -> Result<TaskResources, String> {
        let mut limits = self.task.limits().unwrap_or_default();
        if let Some(mb) = self.settings.number("memory_hard_limit")? {
            limits.memory.max_mb = limits.memory.max_mb.max(mb.try_into().unwrap_or(i64::MAX));
        }
        Ok(limits)
    }

    fn resources(&self, devices: &[Value], is_privileged: bool) -> Result<Value, String> {
        let allowed = devices.iter().filter(|_| !is_privileged).map(|it| {
            let (kind, major, minor) = (&it["type"], &it["major"], &it["minor"]);
            json!({"allow": true, "type": kind, "major": major, "minor": minor, "access": it["access"]})
        });
        let rules = [json!({"allow": is_privileged, "access": "rwm"})].into_iter().chain(allowed);
        let mut resources = json!({"devices": Vec::from_iter(rules)});
        // The cgroup has these already, but with version 1 `crun` resets those that it is not given.
        let (reservation, limit) = Cgroup::memory_bytes(&self.limits()?);
        let memory = [("reservation", reservation), ("limit", limit)].into_iter();
        resources["memory"] = memory.filter_map(|(key, bytes)| Some((key, bytes?))).collect();
        let most = Some(self.runtime.config.docker.pids_limit).filter(|most| *most > 0);
        match (self.settings.number("pids_limit")?, most.filter(|_| self.image.is_some())) {
            (Some(own), Some(most)) if own > most => {
                return Err(format!("\"pids_limit\" may be at most {most} on this node"));
            }
            (Some(limit), _) | (None, Some(limit)) => resources["pids"] = json!({"limit": limit}),
            (None, None) => {}
        }
        if self.settings.flag("cpu_hard_limit")? {
            let period = self.settings.number("cpu_cfs_period")?.unwrap_or(CPU_PERIOD_MICROS);
            let node = &self.task.node.node_resources.cpu;
            let share = self.task.limits().unwrap_or_default().cpu.cpu_shares as f64;
            let cores = share / node.cpu_shares.max(1) as f64 * f64::from(node.total_cpu_cores);
            let quota = ((cores * period as f64) as u64).max(MIN_CPU_QUOTA_MICROS);
            resources["cpu"] = json!({"period": period, "quota": quota});
        }
        Ok(resources)
    }
}

fn stop_signal(written: &str) -> i32 {
    let numbered = written.parse::<i32>().ok().and_then(|number| Signal::try_from(number).ok());
    numbered.or(parse_signal(written).ok()).unwrap_or(Signal::SIGTERM) as i32
}
