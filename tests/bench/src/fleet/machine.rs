//! What a node says of itself: all that a stock client sends, for a machine of 16 cores.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use drover_model::{Driver, NodeId, NodeSecret, Time, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

pub const RACKS: usize = 10;
const CORES: u16 = 16;
const CORE_MHZ: u16 = 2000;

const ATTRIBUTES: &str = "\
cpu.arch=amd64 cpu.frequency=2000 cpu.modelname=Generic-x86-64-Server-Processor cpu.numcores=16 \
cpu.reservablecores=16 cpu.totalcompute=32000 cpu.usablecompute=32000 \
driver.docker=1 driver.docker.bridge_ip=172.17.0.1 driver.docker.os_type=linux \
driver.docker.runtimes=io.containerd.runc.v2,runc driver.docker.version=28.2.2 driver.exec=1 \
driver.raw_exec=1 kernel.arch=x86_64 kernel.landlock=v6 kernel.name=linux \
kernel.version=6.12.38-amd64 memory.totalbytes=68719476736 nomad.bridge.hairpin_mode=false \
nomad.revision=0123456789abcdef0123456789abcdef01234567 nomad.service_discovery=true \
nomad.version=1.11.3 numa.node.count=1 numa.node0.cores=0-15 os.cgroups.version=2 os.name=debian \
os.version=13.1 plugins.host_volume.mkdir.version=0.0.1 plugins.secrets.nomad.version=1.0.0 \
plugins.secrets.vault.version=1.0.0 unique.storage.volume=/dev/sda1 \
unique.storage.bytestotal=536870912000 \
os.signals=SIGABRT,SIGALRM,SIGBUS,SIGCONT,SIGFPE,SIGHUP,SIGILL,SIGINT,SIGIO,SIGIOT,SIGKILL,\
SIGNULL,SIGPIPE,SIGPROF,SIGQUIT,SIGSEGV,SIGSTOP,SIGSYS,SIGTERM,SIGTRAP,SIGTSTP,SIGTTIN,SIGTTOU,\
SIGUSR1,SIGUSR2,SIGWINCH,SIGXCPU,SIGXFSZ";
const CNI_PLUGINS: &str = "bandwidth bridge dhcp dummy firewall host-device host-local ipvlan \
loopback macvlan portmap ptp sbr static tap tuning vlan vrf";
const META: &str = "\
connect.gateway_image=registry.example/envoy:stable connect.log_level=info \
connect.proxy_concurrency=1 connect.sidecar_image=registry.example/envoy:stable \
connect.transparent_proxy.default_outbound_port=15001 connect.transparent_proxy.default_uid=101";

pub struct Machine {
    pub number: usize,
    pub id: NodeId,
    pub secret: NodeSecret,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Description {
    /// Apart from the rest, since JSON cannot hold a time as Go writes it.
    drivers: BTreeMap<&'static str, Driver>,
    #[serde(flatten)]
    rest: Value,
}

impl Machine {
    pub fn new(number: usize) -> Self {
        Self { number, id: NodeId::random(), secret: NodeSecret::random() }
    }

    pub fn rack(&self) -> usize {
        self.number % RACKS
    }

    /// Each dials from its own, since servers limit the connections from one address.
    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(Ipv4Addr::new(127, 64, 0, 1).to_bits() + self.number as u32)
    }

    pub fn description(&self) -> Description {
        let (name, ip) = (format!("node-{:05}", self.number), self.address());
        let mut attributes = pairs(ATTRIBUTES);
        let plugin = |name| (format!("plugins.cni.version.{name}"), "v1.8.0".to_owned());
        attributes.extend(CNI_PLUGINS.split(' ').map(plugin));
        attributes.extend(pairs(&format!(
            "unique.hostname={name} unique.network.ip-address={ip} \
             unique.advertise.address={ip}:4646 unique.storage.bytesfree={}",
            400_000_000_000 + self.number * 4096
        )));
        let drivers = ["docker", "exec", "raw_exec"].map(|driver| {
            let its = |(key, _): &(&String, _)| key.starts_with(&format!("driver.{driver}"));
            let attributes = attributes.iter().filter(its).map(|(k, v)| (k.clone(), v.clone()));
            let health = Driver {
                attributes: attributes.collect(),
                detected: true,
                healthy: true,
                health_description: "Healthy".to_owned(),
                update_time: Time(Timestamp::now()),
            };
            (driver, health)
        });
        let rest = json!({
            "ID": self.id, "SecretID": self.secret, "Name": name, "HTTPAddr": format!("{ip}:4646"),
            "Datacenter": "dc1", "NodePool": "default", "NodeClass": "", "ComputedClass": "",
            "Attributes": attributes, "Meta": pairs(&format!("{META} rack=r{}", self.rack())),
            "NodeResources": resources(ip),
            "ReservedResources": {
                "Cpu": {"CpuShares": 0, "ReservedCpuCores": null}, "Disk": {"DiskMB": 0},
                "Memory": {"MemoryMB": 0}, "Networks": {"ReservedHostPorts": ""},
            },
            "Status": "initializing", "StatusDescription": "", "StatusUpdatedAt": 0,
            "SchedulingEligibility": "", "CgroupParent": "nomad.slice", "TLSEnabled": false,
            "CSIControllerPlugins": {}, "CSINodePlugins": {}, "Links": {}, "HostVolumes": null,
            "HostNetworks": null, "Events": null, "DrainStrategy": null, "LastDrain": null,
            "NodeMaxAllocs": 0, "CreateIndex": 0, "ModifyIndex": 0,
        });
        Description { drivers: drivers.into(), rest }
    }
}

fn pairs(text: &str) -> BTreeMap<String, String> {
    let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn resources(ip: Ipv4Addr) -> Value {
    let core = |id| {
        json!({
            "ID": id, "NodeID": 0, "SocketID": 0, "Grade": true, "Disable": false,
            "BaseSpeed": CORE_MHZ, "MaxSpeed": 0, "GuessSpeed": 0,
        })
    };
    let address = json!({
        "Address": ip, "Alias": "default", "Family": "ipv4", "Gateway": "", "ReservedPorts": "",
    });
    json!({
        "Cpu": {
            "CpuShares": CORES * CORE_MHZ, "TotalCpuCores": CORES,
            "ReservableCpuCores": Vec::from_iter(0..CORES),
        },
        "Processors": {"Topology": {
            "Nodes": "\0", "Cores": Vec::from_iter((0..CORES).map(core)), "Distances": null,
            "BusAssociativity": {}, "OverrideTotalCompute": 0, "OverrideWitholdCompute": 0,
        }},
        "Memory": {"MemoryMB": 65_536}, "Disk": {"DiskMB": 400_000}, "Devices": null,
        "MinDynamicPort": 20_000, "MaxDynamicPort": 32_000,
        "Networks": [
            {"Mode": "bridge"},
            {"Mode": "host", "Device": "eth0", "CIDR": format!("{ip}/32"), "IP": ip, "MBits": 1000},
        ],
        "NodeNetworks": [
            {"Mode": "bridge", "Device": "", "MacAddress": "", "Speed": 0, "Addresses": null},
            {"Mode": "host", "Device": "eth0", "MacAddress": "", "Speed": 1000, "Addresses": [address]},
        ],
    })
}
