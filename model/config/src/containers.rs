//! What the built-in worker needs for containers: drivers, networks and host volumes.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use drover_model::{DriverKind, NodeVolume};

use super::AgentConfig;
use super::read::Setting::{Block, Set};
use super::read::{Field, Outcome, Section, Unused};
use super::settings::field;
use crate::hcl1::Value;

/// Linux's capabilities, each at the place of its number.
const CAPABILITIES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid
    setpcap linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner
    sys_module sys_rawio sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource
    sys_time sys_tty_config mknod lease audit_write audit_control setfcap mac_override mac_admin
    syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore";
const USUAL_CAPABILITIES: &str = "audit_write chown dac_override fowner fsetid kill mknod
    net_bind_service setfcap setgid setpcap setuid sys_chroot";

/// A set of Linux capabilities, with the kernel's bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities(pub u64);

impl Capabilities {
    /// Docker's default set without `net_raw`, as in Nomad.
    pub fn usual() -> Self {
        Self::parse(USUAL_CAPABILITIES.split_whitespace()).unwrap_or(Self(0))
    }

    /// Takes names in any case, with or without `cap_`, and `all`.
    pub fn parse<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        names.into_iter().try_fold(Self(0), |set, given| {
            let lower = given.to_ascii_lowercase();
            let name = lower.strip_prefix("cap_").unwrap_or(&lower);
            match CAPABILITIES.split_whitespace().position(|known| known == name) {
                Some(bit) => Ok(Self(set.0 | 1 << bit)),
                None if name == "all" => Ok(Self(u64::MAX)),
                None => Err(format!("names {given:?}, which is no capability")),
            }
        })
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let all = CAPABILITIES.split_whitespace().enumerate();
        all.filter(move |(bit, _)| self.0 & 1 << bit != 0).map(|(_, name)| name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainersConfig {
    /// Nothing else here lets a job reach the host without it.
    pub enabled: bool,
    pub drivers: Vec<DriverKind>,
    /// `None` stands for `crun`, or else `runc`.
    pub runtime: Option<PathBuf>,
    /// Whether containers resolve the names of services.
    pub dns: bool,
    pub docker: DockerConfig,
    pub exec: ExecConfig,
    /// Directories, separated by colons.
    pub cni_path: String,
    pub cni_config_dir: PathBuf,
    pub bridge_network_name: String,
    pub bridge_network_subnet: String,
    pub bridge_network_hairpin_mode: bool,
    pub host_volumes: BTreeMap<String, NodeVolume>,
    /// `None` stands for `host_volumes` under `data_dir`.
    pub host_volumes_dir: Option<PathBuf>,
}

/// It holds for `podman` tasks too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DockerConfig {
    pub allow_privileged: bool,
    pub allow_caps: Capabilities,
    pub allow_host_paths: bool,
    pub auth_config: Option<PathBuf>,
    pub auth_helper: Option<String>,
    pub collect_images: bool,
    pub image_pull_timeout: Duration,
    /// With 0, there is no limit.
    pub pids_limit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExecConfig {
    pub allow_caps: Capabilities,
    pub denied_host_uids: Vec<RangeInclusive<u32>>,
    pub denied_host_gids: Vec<RangeInclusive<u32>>,
    /// Where each of the host's paths appears in a task. If it is empty, the usual ones do.
    pub chroot_env: BTreeMap<String, String>,
}

impl Default for ContainersConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            drivers: vec![DriverKind::Docker, DriverKind::Exec, DriverKind::Podman],
            runtime: None,
            dns: true,
            docker: DockerConfig {
                allow_privileged: false,
                allow_caps: Capabilities::usual(),
                allow_host_paths: false,
                auth_config: None,
                auth_helper: None,
                collect_images: true,
                image_pull_timeout: Duration::from_mins(30),
                pids_limit: 0,
            },
            exec: ExecConfig {
                allow_caps: Capabilities::usual(),
                denied_host_uids: Vec::new(),
                denied_host_gids: Vec::new(),
                chroot_env: BTreeMap::new(),
            },
            cni_path: "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni".to_owned(),
            cni_config_dir: "/opt/cni/config".into(),
            // A stock client's, so that firewall rules and jobs that name them go on working.
            bridge_network_name: "nomad".to_owned(),
            bridge_network_subnet: "172.26.64.0/20".to_owned(),
            bridge_network_hairpin_mode: false,
            host_volumes: BTreeMap::new(),
            host_volumes_dir: None,
        }
    }
}

impl Field for Capabilities {
    fn absorb(&mut self, value: &Value) -> Outcome {
        *self = Self::parse(value.texts()?)?;
        Ok(())
    }
}

pub(super) const CONTAINERS: Section = Section {
    honoured: &[
        field!(client.containers / enabled),
        field!(client.containers / drivers, drivers),
        field!(client.containers / runtime),
        field!(client.containers / dns),
    ],
    unused: Unused::Keys(""),
};

pub(super) const DOCKER: Section =
    Section { honoured: &[("config", Block(&DOCKER_CONFIG))], unused: Unused::AllOthers };

const DOCKER_CONFIG: Section = Section {
    honoured: &[
        field!(client.containers.docker / allow_privileged),
        field!(client.containers.docker / allow_caps),
        field!(client.containers.docker / image_pull_timeout),
        field!(client.containers.docker / pids_limit),
        ("auth", Block(&DOCKER_AUTH)),
        ("gc", Block(&DOCKER_GC)),
        ("volumes", Block(&DOCKER_VOLUMES)),
    ],
    unused: Unused::AllOthers,
};

const DOCKER_AUTH: Section = Section {
    honoured: &[
        ("config", Set(|config, value| docker(config).auth_config.absorb(value))),
        ("helper", Set(|config, value| docker(config).auth_helper.absorb(value))),
    ],
    unused: Unused::AllOthers,
};

const DOCKER_GC: Section = Section {
    honoured: &[("image", Set(|config, value| docker(config).collect_images.absorb(value)))],
    unused: Unused::AllOthers,
};

const DOCKER_VOLUMES: Section = Section {
    honoured: &[("enabled", Set(|config, value| docker(config).allow_host_paths.absorb(value)))],
    unused: Unused::AllOthers,
};

pub(super) const EXEC: Section =
    Section { honoured: &[("config", Block(&EXEC_CONFIG))], unused: Unused::AllOthers };

const EXEC_CONFIG: Section = Section {
    honoured: &[
        field!(client.containers.exec / allow_caps),
        field!(client.containers.exec / denied_host_uids, ranges),
        field!(client.containers.exec / denied_host_gids, ranges),
    ],
    unused: Unused::AllOthers,
};

fn docker(config: &mut AgentConfig) -> &mut DockerConfig {
    &mut config.client.containers.docker
}

fn drivers(drivers: &mut Vec<DriverKind>, value: &Value) -> Outcome {
    let read = |name| {
        let kind = DriverKind::named(name).filter(|kind| *kind != DriverKind::RawExec);
        kind.ok_or_else(|| format!("may list docker, exec and podman, not {name:?}"))
    };
    *drivers = value.texts()?.into_iter().map(read).collect::<Result<_, _>>()?;
    Ok(())
}

fn ranges(ranges: &mut Vec<RangeInclusive<u32>>, value: &Value) -> Outcome {
    let read = |part: &str| {
        let (low, high) = part.split_once('-').unwrap_or((part, part));
        Some(low.trim().parse().ok()?..=high.trim().parse().ok()?).filter(|it| !it.is_empty())
    };
    let read: Option<_> = value.text()?.split_terminator(',').map(read).collect();
    *ranges = read.ok_or(r#"must be numbers and ranges, such as "0,10-15""#)?;
    Ok(())
}

pub(super) fn subnet(subnet: &mut String, value: &Value) -> Outcome {
    subnet.absorb(value)?;
    let is_valid = subnet.split_once('/').is_some_and(|(address, bits)| {
        address.parse::<Ipv4Addr>().is_ok() && matches!(bits.parse::<u8>(), Ok(1..=30))
    });
    if is_valid { Ok(()) } else { Err(r#"must be a subnet, such as "172.26.64.0/20""#.to_owned()) }
}

pub(super) fn host_volumes(config: &mut AgentConfig, value: &Value) -> Outcome {
    for block in value.entries()? {
        let name = &block.key;
        let mut volume = NodeVolume { name: name.clone(), ..NodeVolume::default() };
        for entry in block.value.entries()? {
            match &*entry.key {
                "path" => volume.path.absorb(&entry.value)?,
                "read_only" => volume.read_only.absorb(&entry.value)?,
                key => return Err(format!("{name:?} may have path and read_only, not {key:?}")),
            }
        }
        if !volume.path.starts_with('/') {
            return Err(format!("{name:?} needs an absolute path"));
        }
        config.client.containers.host_volumes.insert(name.clone(), volume);
    }
    Ok(())
}
