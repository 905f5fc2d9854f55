//! One address of one network interface.

use std::net::IpAddr;

use super::network::Network;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterfaceAddress {
    pub(super) name: String,
    pub(super) network: Network,
    pub(super) flags: Vec<InterfaceFlag>,
    /// Whether the default route leaves by this interface.
    pub(super) is_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterfaceFlag {
    Up,
    Broadcast,
    Loopback,
    PointToPoint,
    Multicast,
    Running,
}

impl InterfaceFlag {
    const NAMES: [(Self, &'static str); 6] = [
        (Self::Up, "up"),
        (Self::Broadcast, "broadcast"),
        (Self::Loopback, "loopback"),
        (Self::PointToPoint, "pointtopoint"),
        (Self::Multicast, "multicast"),
        (Self::Running, "running"),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.replace('-', "");
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|(flag, _)| *flag)
    }
}

impl InterfaceAddress {
    pub fn new(
        name: &str,
        (ip, prefix): (IpAddr, u32),
        flags: Vec<InterfaceFlag>,
        is_default: bool,
    ) -> Self {
        Self { name: name.to_owned(), network: Network { ip, prefix }, flags, is_default }
    }

    fn flag_names(&self) -> String {
        let set = InterfaceFlag::NAMES.iter().filter(|(flag, _)| self.flags.contains(flag));
        Vec::from_iter(set.map(|(_, name)| *name)).join("|")
    }

    pub(super) fn attribute(&self, name: &str) -> Result<String, String> {
        let network = self.network;
        let (first, hosts) = (network.first(), network.host_mask());
        // An IPv4 network keeps its two ends for itself, unless they are all that it has.
        let margin = u128::from(network.ip.is_ipv4() && hosts > 1);
        let ip = |bits| network.ip_of(bits).to_string();
        Ok(match &*name.to_ascii_lowercase() {
            "address" | "host" => network.ip.to_string(),
            "name" => self.name.clone(),
            "flags" => self.flag_names(),
            "string" => network.to_string(),
            "type" => if network.ip.is_ipv4() { "IPv4" } else { "IPv6" }.to_owned(),
            "mask_bits" => network.prefix.to_string(),
            "size" => hosts.saturating_add(1).to_string(),
            "port" => "0".to_owned(),
            "netmask" => ip(!hosts),
            "network" => ip(first),
            "broadcast" => ip(first | hosts),
            "first_usable" => ip(first + margin),
            "last_usable" => ip((first | hosts) - margin),
            _ => return Err(format!("an address has no attribute {name:?}")),
        })
    }
}

impl From<InterfaceAddress> for Value {
    fn from(address: InterfaceAddress) -> Self {
        let fields: [(_, Self); 4] = [
            ("SockAddr", address.network.to_string().into()),
            ("Flags", address.flag_names().into()),
            ("Name", address.name.into()),
            ("IsDefault", address.is_default.into()),
        ];
        Self::record(fields, None)
    }
}

impl TryFrom<&Value> for InterfaceAddress {
    type Error = String;

    fn try_from(value: &Value) -> Result<Self, String> {
        let field = |name| value.field(name, true).map_err(|_| value.is_not("an address"));
        let flags = field("Flags")?.text()?.split('|').filter_map(InterfaceFlag::named).collect();
        let (name, network) = (field("Name")?, field("SockAddr")?);
        Ok(Self {
            name: name.text()?.to_owned(),
            network: network.text()?.parse()?,
            flags,
            is_default: field("IsDefault")?.is_true(),
        })
    }
}
