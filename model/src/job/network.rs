//! Networks and their ports.

use std::collections::BTreeMap;

use super::{Job, Task};
use crate::schema::Preset::Word;
use crate::schema::{blocks, closed_blocks};

/// The host network of a port that names none.
pub const DEFAULT_HOST_NETWORK: &str = "default";

blocks! {
    /// A network as a job asks for it, a node offers it, or an allocation is given it.
    ///
    /// A node's network is stored as its client wrote it, so the scalars tell zero from absent.
    pub struct Network {
        mode: String as "Mode", hcl("mode"), always, diff_key;
        ip: String as "IP", hcl("ip"), always;
        reserved_ports: Vec<Port> as "ReservedPorts", hcl("reserved_ports"), always,
            item("Static Port");
        dynamic_ports: Vec<Port> as "DynamicPorts", hcl("port"), always, item("Dynamic Port");
        cidr: Option<String> as "CIDR", hcl("cidr"), zero_is_unset;
        cni: Option<Box<CniOptions>> as "CNI", hcl("cni");
        dns: Option<Box<DnsOptions>> as "DNS", hcl("dns");
        device: Option<String> as "Device", hcl("device"), zero_is_unset;
        hostname: Option<String> as "Hostname", hcl("hostname"), zero_is_unset;
        mbits: Option<i64> as "MBits", hcl("mbits"), zero_is_unset, null;
    }

    /// The older place for a network, in a task's resources. Version 1 stored none of its empty
    /// fields, and a server of that version would take a job that has them for another.
    pub struct TaskNetwork {
        mode: String as "Mode", hcl("mode"), diff_key;
        ip: String as "IP", hcl("ip");
        reserved_ports: Vec<Port> as "ReservedPorts", hcl("reserved_ports"), item("Static Port");
        dynamic_ports: Vec<Port> as "DynamicPorts", hcl("port"), item("Dynamic Port");
        cidr: String as "CIDR", hcl("cidr");
        cni: Option<Box<CniOptions>> as "CNI", hcl("cni");
        dns: Option<Box<DnsOptions>> as "DNS", hcl("dns");
        device: String as "Device", hcl("device");
        hostname: String as "Hostname", hcl("hostname");
        mbits: Option<i64> as "MBits", hcl("mbits"), zero_is_unset, null;
    }

    pub struct DnsOptions {
        options: Vec<String> as "Options", hcl("options");
        searches: Vec<String> as "Searches", hcl("searches");
        servers: Vec<String> as "Servers", hcl("servers");
    }

    pub struct CniOptions {
        args: BTreeMap<String, String> as "Args", hcl("args");
    }
}

closed_blocks! {
    pub struct Port {
        label: String as "Label", label, bounded, diff_key;
        value: u16 as "Value", hcl("static");
        /// The port inside the task's network; -1 means the same as `value`.
        to: i32 as "To", hcl("to"), range(-1, 65_535);
        host_network: String as "HostNetwork", hcl("host_network"), bounded,
            or(Word(DEFAULT_HOST_NETWORK));
        ignore_collision: bool as "IgnoreCollision", hcl("ignore_collision");
    }
}

impl Network {
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.reserved_ports.iter().chain(&self.dynamic_ports)
    }
}

impl TaskNetwork {
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.reserved_ports.iter().chain(&self.dynamic_ports)
    }
}

/// What an allocation keeps of a task's network.
impl From<&TaskNetwork> for Network {
    fn from(asked: &TaskNetwork) -> Self {
        Self {
            mode: asked.mode.clone(),
            reserved_ports: asked.reserved_ports.clone(),
            dynamic_ports: asked.dynamic_ports.clone(),
            dns: asked.dns.clone(),
            mbits: asked.mbits,
            ..Self::default()
        }
    }
}

impl Task {
    /// Its network, if that has ports. As in Nomad, only the first one counts.
    pub fn own_network(&self) -> Option<&TaskNetwork> {
        self.resources.networks.first().filter(|network| network.ports().next().is_some())
    }
}

impl Job {
    pub fn has_ports_in_tasks(&self) -> bool {
        self.task_groups.iter().flat_map(|group| &group.tasks).any(|it| it.own_network().is_some())
    }
}
