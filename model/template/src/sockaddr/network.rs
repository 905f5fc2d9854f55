//! An IP address within its network, and the ranges that are set aside for special uses.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

const RFC_1918: &str = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16";
/// The parts of RFC 6890 that routers do not forward.
const UNFORWARDABLE: &str = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 192.0.0.0/24 192.0.2.0/24 \
    198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/127 ::ffff:0:0/96 2001:10::/28 2001:db8::/32 \
    fe80::/10";
/// The rest of RFC 6890, beside RFC 1918.
const SPECIAL: &str =
    "100.64.0.0/10 192.88.99.0/24 198.18.0.0/15 64:ff9b::/96 100::/64 2001::/23 2002::/16 fc00::/7";
const RFCS: [(&str, &[&str]); 10] = [
    ("1122", &["0.0.0.0/8 127.0.0.0/8"]),
    ("1918", &[RFC_1918]),
    ("2544", &["198.18.0.0/15"]),
    ("3849", &["2001:db8::/32"]),
    ("3927", &["169.254.0.0/16"]),
    ("4193", &["fc00::/7"]),
    ("4291", &["::/127 ::ffff:0:0/96 fe80::/10 fec0::/10 ff00::/8"]),
    ("5737", &["192.0.2.0/24 198.51.100.0/24 203.0.113.0/24"]),
    ("6598", &["100.64.0.0/10"]),
    ("6890", &[RFC_1918, UNFORWARDABLE, SPECIAL]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    pub ip: IpAddr,
    pub prefix: u32,
}

impl Network {
    pub fn width(self) -> u32 {
        if self.ip.is_ipv4() { 32 } else { 128 }
    }

    pub fn bits(self) -> u128 {
        match self.ip {
            IpAddr::V4(ip) => ip.to_bits().into(),
            IpAddr::V6(ip) => ip.to_bits(),
        }
    }

    /// The bits that tell the network's addresses apart.
    pub fn host_mask(self) -> u128 {
        u128::MAX.checked_shr(128 - self.width() + self.prefix).unwrap_or(0)
    }

    pub fn first(self) -> u128 {
        self.bits() & !self.host_mask()
    }

    /// The address of this family that has the low end of `bits`.
    pub fn ip_of(self, bits: u128) -> IpAddr {
        match self.ip {
            IpAddr::V4(_) => Ipv4Addr::from_bits(bits as u32).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(bits).into(),
        }
    }

    /// Whether all of the other network lies in this one.
    pub fn contains(self, other: Self) -> bool {
        self.width() == other.width()
            && self.prefix <= other.prefix
            && other.bits() & !self.host_mask() == self.first()
    }

    fn is_in(self, ranges: &str) -> bool {
        ranges.split_whitespace().flat_map(Self::from_str).any(|range| range.contains(self))
    }

    pub fn is_forwardable(self) -> bool {
        !self.is_in(UNFORWARDABLE)
    }

    pub fn is_private(self) -> bool {
        self.is_in_rfc("6890") == Ok(true)
    }

    pub fn is_in_rfc(self, number: &str) -> Result<bool, String> {
        let unknown =
            || format!("the RFC must be one of {}", RFCS.map(|(known, _)| known).join(", "));
        let (_, ranges) = RFCS.iter().find(|(known, _)| *known == number).ok_or_else(unknown)?;
        Ok(ranges.iter().any(|ranges| self.is_in(ranges)))
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a network such as 10.0.0.0/8");
        let (ip, prefix) = text.split_once('/').map_or((text, None), |(ip, to)| (ip, Some(to)));
        let whole = Self { ip: ip.parse().map_err(|_| invalid())?, prefix: 0 };
        let prefix = prefix.map_or(Some(whole.width()), |prefix| prefix.parse().ok());
        let prefix = prefix.filter(|prefix| *prefix <= whole.width()).ok_or_else(invalid)?;
        Ok(Self { prefix, ..whole })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ip, self.prefix)
    }
}
