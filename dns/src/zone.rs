//! What each name in the domain stands for, and its records.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::ProtoError;
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::rdata::{A, AAAA, CNAME, SOA, SRV};
use hickory_proto::rr::{Name, RData, Record, RecordType};

use crate::{Instance, Lookup};

/// In seconds, for answers and for their absence. Instances come and go at any moment.
const TTL: u32 = 1;
const SERVICE: &str = "service";
const ADDRESS: &str = "addr";

pub struct Zone {
    domain: Name,
}

pub enum Subject {
    Apex,
    Service(Lookup),
    /// The target of an SRV record. The name spells the address, so it tells nobody anything.
    Address(IpAddr),
    /// It has no records, but names below it may. Denying it would deny those too (RFC 8020).
    Branch,
    Nothing,
}

impl Zone {
    pub fn new(domain: &str) -> Result<Self, ProtoError> {
        Ok(Self { domain: Name::from_labels(domain.split('.').map(str::as_bytes))? })
    }

    /// `None` if the name is outside the domain.
    pub fn subject(&self, name: &Name) -> Option<Subject> {
        let depth = name.iter().len().checked_sub(self.domain.iter().len())?;
        let mut suffix = name.iter().skip(depth).zip(self.domain.iter());
        suffix.all(|(asked, own)| asked.eq_ignore_ascii_case(own)).then_some(())?;
        let labels = name.iter().take(depth).map(String::from_utf8_lossy);
        let labels = Vec::from_iter(labels.map(|label| label.to_ascii_lowercase()));
        Some(match &Vec::from_iter(labels.iter().map(String::as_str))[..] {
            [] => Subject::Apex,
            [name @ .., SERVICE, namespace] if !name.is_empty() => service(name, Some(namespace)),
            [name @ .., SERVICE] if !name.is_empty() => service(name, None),
            [_] | [SERVICE, _] => Subject::Branch,
            [digits, ADDRESS] => address(digits).map_or(Subject::Nothing, Subject::Address),
            _ => Subject::Nothing,
        })
    }

    pub fn soa(&self) -> Record {
        // Nothing copies this zone, so only the last number counts.
        let soa = SOA::new(self.domain.clone(), self.domain.clone(), 1, 3600, 600, 86400, TTL);
        record(&self.domain, RData::SOA(soa))
    }

    /// Adds the records of a service, in the order of its instances.
    pub fn describe(&self, question: &Query, instances: &[Instance], reply: &mut Message) {
        if question.query_type == RecordType::SRV {
            return self.add_locations(&question.name, instances, reply);
        }
        let ips = Vec::from_iter(distinct(instances.iter().filter_map(ip_of)));
        reply.answers.extend(ips.iter().filter_map(|ip| address_record(question, *ip)));
        // An alias cannot stand beside addresses.
        if ips.is_empty() && matches!(question.query_type, RecordType::A | RecordType::AAAA) {
            let alias = instances.iter().find_map(host_of).map(|host| RData::CNAME(CNAME(host)));
            reply.answers.extend(alias.map(|alias| record(&question.name, alias)));
        }
    }

    fn add_locations(&self, name: &Name, instances: &[Instance], reply: &mut Message) {
        let locations = instances.iter().filter_map(|instance| {
            let target = ip_of(instance).map_or_else(|| host_of(instance), |ip| self.name_of(ip));
            Some((target?, instance.port))
        });
        for (target, port) in distinct(locations) {
            reply.answers.push(record(name, RData::SRV(SRV::new(1, 1, port, target))));
        }
        for ip in distinct(instances.iter().filter_map(ip_of)) {
            reply.additionals.extend(self.name_of(ip).map(|name| record(&name, ip_data(ip))));
        }
    }

    fn name_of(&self, ip: IpAddr) -> Option<Name> {
        let digits = match ip {
            IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
            IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
        };
        let labels = [digits.as_bytes(), ADDRESS.as_bytes()].into_iter().chain(self.domain.iter());
        Name::from_labels(labels).ok()
    }
}

/// `None` if the question is for another type.
pub fn address_record(question: &Query, ip: IpAddr) -> Option<Record> {
    let data = ip_data(ip);
    // `ANY` may be answered with one type (RFC 8482).
    let wanted = Some(question.query_type).filter(|it| *it != RecordType::ANY);
    (data.record_type() == wanted.unwrap_or(RecordType::A)).then(|| record(&question.name, data))
}

fn service(labels: &[&str], namespace: Option<&str>) -> Subject {
    // No namespace has such a name, and to the registry `*` would mean all of them.
    if namespace.is_some_and(|it| !it.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')) {
        return Subject::Nothing;
    }
    let name = match labels {
        [name, "_tcp" | "_udp"] => name.strip_prefix('_').map(str::to_owned),
        _ => Some(labels.join(".")),
    };
    name.filter(|name| !name.is_empty()).map_or(Subject::Nothing, |name| {
        Subject::Service(Lookup { service: name.into(), namespace: namespace.map(Into::into) })
    })
}

fn address(digits: &str) -> Option<IpAddr> {
    match digits.len() {
        _ if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => None,
        8 => Some(Ipv4Addr::from_bits(u32::from_str_radix(digits, 16).ok()?).into()),
        32 => Some(Ipv6Addr::from_bits(u128::from_str_radix(digits, 16).ok()?).into()),
        _ => None,
    }
}

fn ip_of(instance: &Instance) -> Option<IpAddr> {
    instance.address.parse().ok()
}

fn host_of(instance: &Instance) -> Option<Name> {
    let mut host = Name::from_ascii(&instance.address).ok().filter(|it| it.iter().len() > 0)?;
    host.set_fqdn(true);
    Some(host)
}

fn ip_data(ip: IpAddr) -> RData {
    match ip {
        IpAddr::V4(ip) => RData::A(A(ip)),
        IpAddr::V6(ip) => RData::AAAA(AAAA(ip)),
    }
}

fn record(name: &Name, data: RData) -> Record {
    Record::from_rdata(name.clone(), TTL, data)
}

/// Instances on one node share an address, and a set of records may hold none twice.
fn distinct<T: Clone + Eq + std::hash::Hash>(
    items: impl Iterator<Item = T>,
) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.filter(move |item| seen.insert(item.clone()))
}
