//! Functions on networks in CIDR notation.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::{Call, Function, MANY, Outcome};
use crate::number::Number;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    ("cidrhost", 2..=2, cidrhost),
    ("cidrnetmask", 1..=1, |call| Ok(network(call)?.netmask().to_string().into())),
    ("cidrsubnet", 3..=3, |call| {
        let (network, bits, number) = (network(call)?, call.count(1)?, call.count(2)?);
        let spare = spare_bits(network, bits)?;
        let offset = (number as u128).checked_mul(last_offset(spare).saturating_add(1));
        let subnet = offset.and_then(|offset| subnet(network, offset, spare));
        subnet.ok_or_else(|| format!("{bits} more bits do not reach subnet {number}"))
    }),
    ("cidrsubnets", 1..=MANY, cidrsubnets),
];

fn network(call: &Call) -> Result<IpNet, String> {
    let text = call.text(0)?;
    // Unlike `IpNet`, this refuses leading zeros, which some programs take for octal.
    let is_plain = text.split_once('/').is_some_and(|(ip, _)| ip.parse::<IpAddr>().is_ok());
    let parsed = text.parse::<IpNet>().ok().filter(|_| is_plain);
    parsed.map(|it| it.trunc()).ok_or_else(|| call.args[0].mismatch("a network such as 10.0.0.0/8"))
}

/// The bits that are left for hosts once the prefix has grown by `bits`.
fn spare_bits(network: IpNet, bits: usize) -> Result<u8, String> {
    let free = network.max_prefix_len() - network.prefix_len();
    let spare = u8::try_from(bits).ok().and_then(|bits| free.checked_sub(bits));
    spare.ok_or_else(|| format!("the prefix of {network} cannot grow by {bits} bits"))
}

/// The highest number that so many bits hold.
fn last_offset(bits: u8) -> u128 {
    u128::MAX.checked_shr(u128::BITS - u32::from(bits)).unwrap_or(0)
}

/// The address so far into the network, if it has one.
fn address(network: IpNet, offset: u128) -> Option<IpAddr> {
    let address = match network.network() {
        IpAddr::V4(ip) => Ipv4Addr::from(ip.to_bits().checked_add(offset.try_into().ok()?)?).into(),
        IpAddr::V6(ip) => Ipv6Addr::from(ip.to_bits().checked_add(offset)?).into(),
    };
    Some::<IpAddr>(address).filter(|address| network.contains(address))
}

fn subnet(network: IpNet, offset: u128, spare: u8) -> Option<Value> {
    Some(format!("{}/{}", address(network, offset)?, network.max_prefix_len() - spare).into())
}

/// A negative number counts from the end.
fn cidrhost(call: &mut Call) -> Outcome {
    let network = network(call)?;
    let Number::Whole(number) = call.args[1].number()? else {
        return Err(call.args[1].mismatch("a whole number"));
    };
    let from_end = last_offset(spare_bits(network, 0)?).checked_add_signed(number.min(-1) + 1);
    let host = u128::try_from(number).ok().or(from_end).and_then(|at| address(network, at));
    host.map(|ip| ip.to_string().into()).ok_or_else(|| format!("{network} has no host {number}"))
}

/// Each subnet starts at the first multiple of its size after the one before.
fn cidrsubnets(call: &mut Call) -> Outcome {
    let (network, mut next) = (network(call)?, Some(0_u128));
    let place = |position| -> Outcome {
        let bits = Some(call.count(position)?).filter(|bits| *bits > 0);
        let spare = spare_bits(network, bits.ok_or("a prefix must grow by at least one bit")?)?;
        let size = last_offset(spare) + 1;
        let start = next.and_then(|next| next.checked_next_multiple_of(size));
        next = start.and_then(|start| start.checked_add(size));
        let placed = start.and_then(|start| subnet(network, start, spare));
        placed.ok_or_else(|| format!("{network} has no room left for subnet {position}"))
    };
    (1..call.args.len()).map(place).collect()
}
