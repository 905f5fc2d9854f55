//! Hosts on a bridge, each a network namespace, between which packets can be made to vanish.

use std::net::Ipv4Addr;

use crate::Isolation;

/// No host has it, so the sender of a packet to it is told nothing.
const NOBODYS_MAC: &str = "02:00:00:00:00:00";

/// A place for an agent: see [`Config::on`](crate::Config::on).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host(u8);

impl Host {
    /// The bridge itself, where the test runs.
    pub const OF_TEST: Self = Self(1);

    pub fn ip(self) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, 0, self.0)
    }

    fn name(self) -> String {
        format!("host{}", self.0)
    }

    pub(crate) fn namespace(self) -> String {
        format!("/run/netns/{}", self.name())
    }
}

pub struct Network<'a> {
    isolation: &'a Isolation,
    last: Host,
    cuts: Vec<(Host, Host)>,
}

impl<'a> Network<'a> {
    pub fn new(isolation: &'a Isolation) -> Self {
        // `ip` keeps the names of namespaces there.
        isolation.run("mount -t tmpfs tmpfs /run");
        // Without an address of its own, a bridge changes it as hosts join.
        isolation.run("ip link add name hub address 02:00:00:00:00:01 up type bridge");
        isolation.run(&format!("ip address add {}/24 dev hub", Host::OF_TEST.ip()));
        Self { isolation, last: Host::OF_TEST, cuts: Vec::new() }
    }

    pub fn add_host(&mut self) -> Host {
        self.last.0 += 1;
        let (name, ip) = (self.last.name(), self.last.ip());
        for arguments in [
            format!("netns add {name}"),
            format!("link add name {name} up master hub type veth peer name eth0 netns {name}"),
            format!("-n {name} address add {ip}/24 dev eth0"),
            format!("-n {name} link set eth0 up"),
            format!("-n {name} link set lo up"),
        ] {
            self.isolation.run(&format!("ip {arguments}"));
        }
        self.last
    }

    /// Loses every packet in this one direction. `from` must be a host that was added.
    pub fn cut(&mut self, from: Host, to: Host) {
        let (name, ip) = (from.name(), to.ip());
        self.isolation.run(&format!(
            "ip -n {name} neighbour replace {ip} dev eth0 lladdr {NOBODYS_MAC} nud permanent"
        ));
        self.cuts.push((from, to));
    }

    pub fn heal(&mut self) {
        for (from, to) in self.cuts.drain(..) {
            let (name, ip) = (from.name(), to.ip());
            self.isolation.run(&format!("ip -n {name} neighbour delete {ip} dev eth0"));
        }
    }
}
